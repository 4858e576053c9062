"""The exploring agents on RiverSwim and other hard tasks, against published figures."""

import functools

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_tab as jt

KEY = jax.random.key(0)
RIVER = jt.envs.river_swim()
BEST_RETURN, BEST_GAIN, ALWAYS_LEFT = 3.39726396, 7203 / 16805, 1648.6


@functools.cache
def psrl_on_the_river():
    metrics = ["regret", "realised_regret", "total_reward", "mistakes"]
    return jt.run(
        jt.PSRL(horizon=20), RIVER, KEY, steps=10_000, seeds=100, records=10, metrics=metrics
    )


@pytest.mark.slow
def test_psrl_has_the_published_regret():
    regret = psrl_on_the_river().metrics["regret"][:, -1]
    assert 40 < regret.mean() < 100
    assert abs(regret.mean() - 56.1) < 3 * np.hypot(stats.sem(regret), 0.5)


@pytest.mark.slow
def test_realised_regret_is_the_best_return_less_the_rewards_and_has_the_same_mean():
    out = psrl_on_the_river()
    found = out.metrics
    owed = out.steps / 20 * BEST_RETURN
    np.testing.assert_allclose(found["realised_regret"], owed - found["total_reward"], atol=1e-5)
    noise = (found["realised_regret"] - found["regret"])[:, -1]
    assert abs(noise.mean()) < 4 * stats.sem(noise)
    assert (out.state.plans == 500).all()
    assert np.diff(found["mistakes"].mean(0))[-1] < found["mistakes"][:, 0].mean() / 50


@pytest.mark.slow
def test_ucrl2_has_the_published_regret():
    algo = jt.UCRL2(horizon=20, widths="released")
    regret = jt.run(algo, RIVER, KEY, steps=10_000, seeds=100, metrics="regret").metrics["regret"]
    assert abs(regret.mean() - 1238) < 3 * np.hypot(stats.sem(regret[:, 0]), 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "steps"), [(jt.PSRL(), 100_000), (jt.UCRL2(), 2_000_000)], ids=["PSRL", "UCRL2"]
)
def test_without_a_horizon_they_earn_the_optimal_gain(algo, steps):
    out = jt.run(algo, RIVER, KEY, steps=steps, seeds=4, records=10, metrics="total_reward")
    earned = np.diff(out.metrics["total_reward"])[:, -1] / (steps / 10)
    assert earned.mean() == pytest.approx(BEST_GAIN, rel=0.05)
    most = 12 * np.log2(8 * steps / 12)
    most = most if isinstance(algo, jt.UCRL2) else np.sqrt(2 * 12 * steps * np.log(steps))
    assert (out.state.plans > 12).all() and (out.state.plans < most).all()


@pytest.mark.slow
@pytest.mark.parametrize("widths", ["textbook", pytest.param("bernstein", marks=pytest.mark.slow)])
def test_confidence_sets_cover_as_promised_and_narrow_ones_do_not(widths):
    mdps = jt.envs.garnet(KEY, num_states=5, num_actions=2, branching=3, batch=200)
    mdps = mdps.replace(reward_noise="bernoulli")

    def always_covered(scale):
        algo = jt.UCRL2(widths=widths, scale=scale)
        out = jt.run(algo, mdps, KEY, steps=2000, records=100, metrics="covered")
        return out.metrics["covered"].all(-1).mean()

    assert always_covered(1.0) >= 0.95
    assert always_covered(0.05) < 0.5


@pytest.mark.slow_except("model-free")
@pytest.mark.parametrize(
    ("make", "scale"),
    [
        pytest.param(functools.partial(jt.UCBVI, bonus="hoeffding"), 0.1, marks=pytest.mark.slow),
        (jt.UCBVI, 0.02),
        (jt.OptimisticQLearning, 0.002),
    ],
    ids=["hoeffding", "bernstein", "model-free"],
)
def test_a_bonus_is_optimistic_and_learns(make, scale):
    def measure(scale, steps):
        algo, metrics = make(horizon=20, scale=scale), ["regret", "optimistic"]
        return jt.run(algo, RIVER, KEY, steps=steps, seeds=8, records=10, metrics=metrics).metrics

    assert measure(1.0, 20_000)["optimistic"].all()
    assert not measure(0.0, 20_000)["optimistic"].all()
    last_tenth = np.diff(measure(scale, 300_000)["regret"])[:, -1].mean()
    assert last_tenth < 3 * ALWAYS_LEFT / 10


@pytest.mark.slow
def test_rmax_opens_a_lock_that_epsilon_greedy_does_not():
    lock = jt.envs.combination_lock(24)
    run = functools.partial(
        jt.run, mdp=lock, key=KEY, steps=20_000, seeds=8, metrics="total_reward"
    )
    out = run(jt.RMax(threshold=2))
    assert out.metrics["total_reward"].min() > 0.9 * 20_000 / 24
    np.testing.assert_allclose(
        out.state.q, np.broadcast_to(jt.solve(lock).q, (8, 24, 2)), rtol=1e-7
    )
    assert (out.state.counts.visits == 2).all() and (out.state.plans == 48).all()
    assert run(jt.QLearning(epsilon=0.1)).metrics["total_reward"].mean() < 1


@pytest.mark.slow
def test_rmax_gives_an_unknown_pair_the_optimistic_value():
    bandit = jt.MDP.from_dense(np.ones((1, 2, 1)), [[0.6, 0.7]], 0.9)
    algo = jt.RMax(threshold=1, reward_range=(0, 1))
    first = jt.run(algo, bandit, KEY, steps=1, seeds=16).state.q[:, 0]
    assert {tuple(row) for row in first.round(9)} == {(9.6, 10), (10, 9.7)}


@pytest.mark.slow
def test_psrl_finds_the_treasure_of_a_deep_sea():
    sea = jt.envs.deep_sea(6)
    for algo in (jt.PSRL(horizon=6), jt.PSRL()):
        out = jt.run(algo, sea, KEY, episodes=2000, seeds=2, records=4, metrics="return")
        # In most late episodes, where dithering finds it in one of 64.
        assert out.metrics["return"][:, -1].min() > 0.5
