"""Models with one successor for each pair, which the default method treats apart."""

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from tests.models import numpy_optimal_values

SHAPE = (60, 37, 3)


def test_cycles_masks_and_ends_at_every_discount():
    rng = np.random.default_rng(0)
    to, rewards = rng.integers(SHAPE[1], size=SHAPE), rng.integers(-3, 4, SHAPE).astype(float)
    rewards[..., 1:][rng.random((*SHAPE[:2], 2)) < 0.3] = -np.inf
    ends = rng.random(SHAPE) < rng.choice([0, 0.1], (SHAPE[0], 1, 1))
    discounts = np.resize([0, 0.5, 0.99, 0.9999], SHAPE[0])
    mdps = jt.MDP.from_successors(
        to[..., None], np.ones((*SHAPE, 1)), rewards, discounts, terminated=ends[..., None]
    )
    moves = np.eye(SHAPE[1])[to] * ~ends[..., None]
    best = np.array(list(map(numpy_optimal_values, moves, rewards, discounts)))
    found = jt.solve(mdps, tol=1e-6)
    assert (abs(found.v - best).max(-1) <= found.error_bound + 1e-12 * abs(best).max(-1)).all()
    np.testing.assert_allclose(jt.evaluate(mdps, found.policy).v, best, rtol=0, atol=2e-6)
    with pytest.raises(jt.ConvergenceError, match="ran out of iterations"):
        jt.solve(mdps, max_iterations=2)


def test_the_gradient_counts_the_visits_of_a_cycle():
    def start_value(rewards):
        to = np.array([[0, 1], [0, 1]])[..., None]
        return jt.solve(jt.MDP.from_successors(to, np.ones(to.shape), rewards, 0.5)).v[0]

    visits = jax.grad(start_value)(np.array([[0.0, 1], [1, 0]]))
    np.testing.assert_allclose(visits, [[0, 4 / 3], [2 / 3, 0]], atol=1e-6)
