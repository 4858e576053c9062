import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import jaxrl_tab as jt
from tests.models import P, R, model_m, numpy_optimal_values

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


@pytest.mark.parametrize(
    "options",
    [{}, {"action_mask": [[0, 1], [1, 0]]}, {"terminal": [0, 1]}, {"reward_noise": 1.0}],
)
def test_an_mdp_passes_gymnasiums_checker_and_comes_back(options):
    mdp = model_m(**options)
    env = jt.to_gymnasium(mdp)
    check_env(env)
    for found, expected in zip(jt.from_gymnasium(env, 0.9).to_dense(), mdp.to_dense(), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_p_of_the_environment_is_the_model():
    source = gym.make("FrozenLake-v1").unwrapped
    env = jt.to_gymnasium(jt.from_gymnasium(source, 0.9))
    np.testing.assert_array_equal(env.initial_state_distrib, source.initial_state_distrib)
    for state, action in np.ndindex(16, 4):
        np.testing.assert_allclose(env.P[state][action], source.P[state][action], rtol=1e-15)


@pytest.mark.parametrize(("noise", "variance"), [(0.5, 0.25), ("bernoulli", 2 / 9)])
def test_steps_follow_the_model(noise, variance):
    env = jt.to_gymnasium(jt.MDP.from_dense(P, R / 3, 0.9, initial=[0, 1], reward_noise=noise))
    env.reset(seed=0)
    count, steps = 4000, []
    for _ in range(count):
        assert env.reset()[0] == 1
        steps.append(env.step(0)[:2])
    states, rewards = np.transpose(steps)
    assert abs(states.mean() - 0.75) < 4 * np.sqrt(0.75 * 0.25 / count)
    assert abs(rewards.mean() - 2 / 3) < 4 * np.sqrt(variance / count)
    assert abs(rewards.var() - variance) < 4 * variance * np.sqrt(2 / count)


def test_masks_ends_and_time_limits():
    mdp = model_m(action_mask=[[0, 1], [1, 1]], initial=[1, 0], terminated=P * [[[0]], [[1]]] == 1)
    env = jt.to_gymnasium(mdp, max_episode_steps=2)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [0, 1]
    *step, info = env.step(0)
    assert (step, info["action"], info["action_mask"].tolist()) == ([1, 0, False, False], 1, [1, 1])
    assert env.step(1)[:4] == (0, 3, True, True)
    for action in (-1, 2, 0.5):
        with pytest.raises(jt.InputError, match="not in Discrete"):
            env.step(action)
    with pytest.raises(jt.InputError, match="one MDP"):
        jt.to_gymnasium(model_m([0.5, 0.9]))
