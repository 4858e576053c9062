import gymnasium as gym
import numpy as np
import pytest

import jaxrl_tab as jt
from tests.models import numpy_optimal_values

START_VALUES = {
    "FrozenLake-v1": 0.5420259320,
    "CliffWalking-v1": -12.2478977001,
    "Taxi-v4": 6.3274643149,
}


@pytest.mark.parametrize("name", START_VALUES)
def test_start_values(name, x64):
    env = gym.make(name)
    mdp = jt.from_gymnasium(env, discount=0.99)
    assert (mdp.num_states, mdp.num_actions) == (env.observation_space.n, env.action_space.n)
    v = numpy_optimal_values(*mdp.to_dense(), 0.99)
    assert v @ np.asarray(mdp.initial) == pytest.approx(START_VALUES[name], abs=1e-9)


def test_a_greedy_action_is_the_action_to_send():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("CliffWalking-v1"))
    P, R = jt.from_gymnasium(env, 0.99).to_dense()
    policy = (R + 0.99 * P @ numpy_optimal_values(P, R, 0.99)).argmax(-1)
    observation, _ = env.reset(seed=0)
    for _ in range(13):
        observation, _, terminated, _, info = env.step(policy[observation])
    assert terminated
    assert info["episode"]["r"] == -13


def test_one_next_state_with_two_rewards():
    env = gym.make("CliffWalking-v1", is_slippery=True)
    expected = [sum(p * r for p, _, r, _ in env.unwrapped.P[36][a]) for a in range(4)]
    np.testing.assert_allclose(jt.from_gymnasium(env, 0.9).to_dense()[1][36], expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle_passenger"),
        (lambda: gym.make("Blackjack-v1"), "Blackjack-v1 has no table of outcomes"),
        (lambda: gym.wrappers.TransformReward(gym.make("Taxi-v4"), abs), "wrapper TransformReward"),
        (lambda: gym.wrappers.FlattenObservation(gym.make("Taxi-v4")), "wrapper Flatten"),
        (lambda: "NoSuchLake-v1", "cannot make 'NoSuchLake-v1'"),
    ],
)
def test_what_p_does_not_describe_is_refused(make, message):
    with pytest.raises(jt.InputError, match=message):
        jt.from_gymnasium(make(), 0.9)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(1.0, 16, 0, False)], r"P\[3\].*leads to 16"),
        ([(1.0, 2, 0)], r"P\[3\] must list"),
        ([(0.5, 2, 0, False)], "state 3, action 1: the probabilities sum to 0.5"),
    ],
)
def test_a_broken_table_is_refused(outcomes, message):
    env = gym.make("FrozenLake-v1")
    env.unwrapped.P[3][1] = outcomes
    with pytest.raises(jt.ModelError, match=message):
        jt.from_gymnasium(env, 0.9)
