"""Empirical models, the metrics, when plans are made, and refusals."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_tab as jt
from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration.criteria import Criterion
from tests.models import numpy_optimal_values, numpy_policy_values, random_arrays

KEY = jax.random.key(0)
RIVER = jt.envs.river_swim()
P, R = random_arrays(3, 5, 3)
MASK = np.arange(15).reshape(5, 3) % 4 != 0
ENDING = jt.MDP.from_dense(
    P, R, 0.9, action_mask=MASK, terminal=np.arange(5) == 4, reward_noise=0.3
)


@pytest.mark.slow
def test_a_log_gives_its_own_frequencies_and_their_exact_solution():
    log = jt.Log.of(jt.simulate(ENDING, jt.uniform_policy(ENDING), KEY, steps=400))
    state = jt.run(jt.CertaintyEquivalence(source=log), ENDING, KEY, steps=400).state
    visits, rewards, counts = np.zeros((5, 3)), np.zeros((5, 3)), np.zeros((5, 3, 5))
    np.add.at(visits, (log.states, log.actions), 1)
    np.add.at(rewards, (log.states, log.actions), log.rewards)
    np.add.at(counts, (log.states, log.actions, log.next_states), ~log.terminated)
    rows, means = counts / visits.clip(1)[..., None], rewards / visits.clip(1)
    means = np.where(MASK, means, -np.inf)
    assert isinstance(state.model, jt.MDP)
    for found, expected in zip(state.model[0].to_dense(), (rows, means), strict=True):
        np.testing.assert_allclose(found[:4], expected[:4], atol=1e-12)
    np.testing.assert_allclose(state.v[0], numpy_optimal_values(rows, means, 0.9), atol=1e-10)
    paid = log.rewards[(log.states == 1) & (log.actions == 0)]
    assert state.counts.reward_scatter[0, 1, 0] == pytest.approx(len(paid) * paid.var())


@pytest.mark.slow
def test_a_log_never_recommends_what_it_has_not_seen():
    costs = jt.MDP.from_dense(np.ones((1, 2, 1)), [[-5.0, -1]], 0.5)
    log = jt.Log.from_table({"state": [0], "action": [1], "reward": [-1.0], "next_state": [0]})
    q = jt.run(jt.CertaintyEquivalence(source=log), costs, KEY, steps=1).state.q
    np.testing.assert_allclose(q[0, 0], [-6, -2])


@pytest.mark.slow
def test_with_a_generative_model_errors_fall_as_the_root_of_the_samples():
    algo, metrics = jt.CertaintyEquivalence(source="generative"), ["q_error", "mean_model_error"]
    out = jt.run(algo, ENDING, KEY, steps=1600, seeds=64, records=16, metrics=metrics)
    for errors in out.metrics.values():
        assert errors[:, 0].mean() / errors[:, -1].mean() == pytest.approx(4, rel=0.2)
    distances = abs(out.state.counts.chances - P @ np.eye(5, 6)[:, [0, 1, 2, 3, 5, 4]]).sum(-1)
    np.testing.assert_allclose(errors[:, -1], distances[:, :4][:, MASK[:4]].mean(-1))


@pytest.mark.slow
def test_certainty_equivalence_finds_total_rewards_and_records_change_nothing():
    cliff, algo = jt.envs.cliff_walking(), jt.CertaintyEquivalence(epsilon=0.5)
    once, often = (jt.run(algo, cliff, KEY, steps=20_000, records=n).state for n in (1, 7))
    assert once.v[0] @ cliff.initial == pytest.approx(-13, abs=1e-5)
    jax.tree.map(np.testing.assert_array_equal, once, often)


@pytest.mark.slow
def test_dyna_learns_from_fewer_steps_than_q_learning_and_is_that_without_planning():
    def error(algo):
        out = jt.run(algo, ENDING, KEY, steps=1000, seeds=32, metrics="q_error")
        return out.metrics["q_error"]

    rates = {"epsilon": 1.0, "step_size": 0.01}
    plain = error(jt.QLearning(**rates))
    np.testing.assert_allclose(error(jt.DynaQ(planning_steps=0, **rates)), plain)
    assert error(jt.DynaQ(planning_steps=100, **rates)).mean() < plain.mean() / 4


@pytest.mark.slow
def test_mistakes_and_regret_equal_a_replay_that_evaluates_every_policy():
    mdp = jt.MDP.from_dense(P, R, 0.9, action_mask=MASK)
    metrics = {"mistakes": "mistakes", "regret": "regret", "realised": "realised_regret"}
    metrics |= {"q": lambda _, state: state.q, "at": lambda _, state: state.episode.position}
    algo = jt.RMax(threshold=4, accuracy=0.5)
    found = jt.run(algo, mdp, KEY, steps=80, seeds=200, records=80, metrics=metrics).metrics
    best = numpy_optimal_values(P, np.where(MASK, R, -np.inf), 0.9)
    for q, at, mistakes in zip(found["q"][:5], found["at"], found["mistakes"], strict=False):
        greedy = q == q.max(-1, keepdims=True)
        policies = greedy / greedy.sum(-1, keepdims=True)
        losses = np.array([best - numpy_policy_values(P, R, 0.9, x) for x in policies])
        np.testing.assert_array_equal(np.diff(mistakes), (losses[np.arange(80), at] > 0.5)[:-1])
        assert 0 < mistakes[-1] < 80
    noise = (found["realised"] - found["regret"])[:, -1]
    assert abs(noise.mean()) < 4 * stats.sem(noise)


@pytest.mark.slow
def test_average_reward_goes_on_across_the_end_of_an_episode(x64):
    # Ending pays 1 in a step. The detour pays 3 in two.
    rows = np.zeros((3, 2, 3))
    rows[..., 2], rows[0, 1] = 1, [0, 1, 0]
    rewards, ends = [[1.0, 0], [3, 3], [0, 0]], np.arange(3) == 2
    mdp = jt.MDP.from_dense(rows, rewards, 0.5, terminal=ends, initial=[1, 0, 0])
    best = jax.jit(lambda mdp: Criterion(average=True).optimum(mdp, False))(mdp)
    assert best.gain == pytest.approx(1.5)
    np.testing.assert_allclose(best.gaps[0, :2], [[0.5, 0], [0, 0]], atol=1e-12)
    out = jt.run(jt.UCRL2(), mdp, KEY, steps=200_000, records=2, metrics="total_reward")
    assert np.diff(out.metrics["total_reward"]) / 100_000 > 1.45


@pytest.mark.slow
def test_side_by_side_runs_plan_only_when_an_episode_ends():
    calls = []

    @algorithm
    class Watched(jt.UCBVI):
        def plan(self, task, counts, v, key):
            jax.debug.callback(calls.append, counts.steps)
            return super().plan(task, counts, v, key)

    with jt.engine.configure(strategy="vmap"):
        jt.run(Watched(horizon=5), RIVER, KEY, steps=22, seeds=3)
    assert set(map(int, calls)) == {1, 5, 10, 15, 20}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (jt.UCBVI, "horizon="),
        (jt.OptimisticQLearning, "horizon="),
        (lambda: jt.RMax(threshold=0), "threshold"),
        (lambda: jt.UCRL2(delta=0), "delta"),
        (lambda: jt.UCRL2(widths="tight"), "widths"),
        (lambda: jt.PSRL(concentration=0), "concentration"),
        (lambda: jt.PSRL(rewards="beta", prior_mean=0), "normal-gamma"),
        (lambda: jt.PSRL(reward_range=(1, 0)), "reward_range"),
        (lambda: jt.RMax(reward_range=(0, 0.5)).init(RIVER, KEY), "outside the reward_range"),
        (lambda: jt.DynaQ().init(RIVER, KEY), "discount below 1"),
        (lambda: jt.PSRL().init(jt.envs.cliff_walking(), KEY), "only costs"),
        (lambda: jt.RMax().init(jt.envs.river_swim(10**6), KEY), "1,000,000 states"),
    ],
)
def test_refusals_name_their_cause(make, cause):
    with pytest.raises((jt.InputError, jt.TooLargeError), match=cause):
        make()
