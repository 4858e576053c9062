"""The counts, the planner, the confidence sets and the posterior, each against plain SciPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import jaxrl_tab as jt
from jaxrl_tab.algorithms.exploration import confidence, planning, posterior
from jaxrl_tab.algorithms.exploration.counts import Counts
from jaxrl_tab.algorithms.exploration.ranges import RewardRange
from tests.models import numpy_optimal_values, random_arrays

KEY = jax.random.key(0)
best_in = jax.jit(lambda rows, values: rows.best(values))
settle = jax.jit(planning.settle)


def row_and_values(seed, outcomes):
    """With empty outcomes and tied values."""
    rng = np.random.default_rng(seed)
    return rng.multinomial(9, rng.dirichlet(np.ones(outcomes))) / 9, rng.integers(
        -3, 4, outcomes
    ) / 3


@settings(max_examples=40)
@given(st.integers(0, 2**16), st.sampled_from([4, 11]), st.floats(0, 2.5))
def test_the_best_row_of_a_ball_is_that_of_a_linear_program(seed, outcomes, radius):
    centre, values = row_and_values(seed, outcomes)
    ones = np.ones(outcomes)
    # The variables are what each outcome gains, and what it loses.
    program = optimize.linprog(
        np.r_[-values, values],
        A_ub=[np.r_[ones, ones]],
        b_ub=[radius],
        A_eq=[np.r_[ones, -ones]],
        b_eq=[0],
        bounds=[(0, None)] * outcomes + [(0, x) for x in centre],
    )
    with jax.enable_x64(True):
        found = best_in(confidence.Ball(centre, np.float64(radius)), values)
    assert float(found) == pytest.approx(centre @ values - program.fun, abs=1e-6)


@settings(max_examples=40)
@given(st.integers(0, 2**16), st.sampled_from([4, 11]), st.floats(0, 1))
def test_the_best_row_of_a_box_is_that_of_a_linear_program(seed, outcomes, scale):
    centre, values = row_and_values(seed, outcomes)
    widths = scale * np.random.default_rng(seed).random(outcomes)
    bounds = np.c_[(centre - widths).clip(0), centre + widths]
    program = optimize.linprog(-values, A_eq=[np.ones(outcomes)], b_eq=[1], bounds=bounds)
    with jax.enable_x64(True):
        found = best_in(confidence.Box.around(centre, widths), values)
    assert float(found) == pytest.approx(-program.fun, abs=1e-6)


@pytest.mark.slow
def test_gamma_numbers_have_the_right_distribution_and_are_independent():
    shapes = np.array([0.002, 1 / 6, 0.5, 1, 1.2, 7.5, 3e5])
    logs = jax.jit(posterior.log_gammas)(KEY, np.tile(shapes, 50_001))
    logs = np.asarray(logs, float).reshape(-1, len(shapes))
    for shape, drawn in zip(shapes, logs.T, strict=True):
        assert stats.kstest(drawn, stats.loggamma(shape).cdf).pvalue > 1e-3
    ranks = stats.rankdata(logs, axis=0).ravel()
    for lag in (1, 2, 7, len(ranks) // 4, len(ranks) // 4 + 1):
        assert abs(np.corrcoef(ranks[lag:], ranks[:-lag])[0, 1]) < 4 / np.sqrt(len(ranks) - lag)


def assert_moments(drawn, mean, variance):
    for values, expected in ((drawn, mean), ((drawn - mean) ** 2, variance)):
        assert (abs(values.mean(0) - expected) < 4 * stats.sem(values)).all()


@pytest.mark.slow_except("beta")
@pytest.mark.parametrize("rewards", ["normal-gamma", "beta"])
def test_posterior_samples_have_the_right_moments(rewards, x64):
    paid, reached = np.array([1.0, 0, 0, 1, 1, 0, 1, 1, 1, 0, 1]), [0] * 8 + [2] * 3
    algo, mdp = jt.PSRL(rewards=rewards), jt.envs.river_swim(3)
    task = algo.task(mdp)
    counts, add = Counts.empty(task), jax.jit(Counts.add)
    for reward, there in zip(paid, reached, strict=True):
        counts = add(counts, jt.Transition(1, 0, reward, there))
    sample = jax.jit(jax.vmap(functools.partial(algo.sample, task, counts)))
    models = sample(jax.random.split(KEY, 40_000))
    P, R = np.asarray(models.transitions.probs), np.asarray(models.rewards)
    for row, seen in ((P[:, 0, 1], [8, 0, 3]), (P[:, 1, 2], [0, 0, 0])):
        exact = stats.dirichlet(np.array(seen) + 1 / 3)
        assert_moments(row, exact.mean(), exact.var())
    n, mean = len(paid), (1 + paid.sum()) / (1 + len(paid))
    rate = (2 + (paid**2).sum() - (1 + n) * mean**2) / 2
    tried, untried = stats.t(1 + n, mean, np.sqrt(2 * rate) / (1 + n)), stats.cauchy(1)
    if rewards == "beta":
        tried, untried = stats.beta(1 + paid.sum(), 1 + n - paid.sum()), stats.uniform()
    assert_moments(R[:, 1, 0], tried.mean(), tried.var())
    assert stats.kstest(R[:, 2, 1], untried.cdf).pvalue > 1e-3


@settings(max_examples=20)
@given(st.integers(0, 2**16), st.sampled_from([0, 0.5, 0.99, 0.9999]), st.floats(-100, 100))
def test_the_planner_is_exact_from_any_start(seed, discount, start):
    P, R = random_arrays(seed, 7, 2, concentration=0.05)
    with jax.enable_x64(True):
        q = settle(jt.MDP.from_dense(P, R, discount), start * R[:, 0])
    np.testing.assert_allclose(
        q, R + discount * P @ numpy_optimal_values(P, R, discount), rtol=1e-8
    )


def test_the_planner_finds_the_bias_of_a_periodic_chain(x64):
    lock = jt.MDP.from_dense(*jt.envs.combination_lock(7).to_dense(), 1)
    v = np.asarray(settle(lock, jnp.zeros(7))).max(-1)
    np.testing.assert_allclose(v, np.arange(-6, 1) / 7, atol=1e-6)


def test_the_reward_range_covers_what_can_be_paid():
    def told(mdp):
        return tuple(np.round(np.array(RewardRange.of(mdp), float), 6))

    P, R = np.full((2, 2, 2), 0.5), np.array([[2.0, 9], [3, 5]])
    assert told(jt.MDP.from_dense(P, R, 0.9, action_mask=R < 9, reward_noise=0.5)) == (2, 5, 0.5)
    assert told(jt.MDP.from_dense(P, R / 10, 0.9, reward_noise="bernoulli")) == (0, 1, 0)
    assert told(jt.MDP.from_dense(P, R, 0.9, terminal=[False, True])) == (0, 9, 0)
    assert told(jt.MDP.from_dense(P, R[..., None] * [-1, 1], 0.9)) == (-9, 9, 0)
