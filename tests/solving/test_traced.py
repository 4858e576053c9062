"""`solve` and `evaluate` inside a caller's `jit`, `vmap` and `grad`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxrl_tab as jt
from benchmarks.speed import models
from tests.models import (
    LAYOUTS,
    V_STAR,
    P,
    R,
    build,
    chain,
    model_m,
    numpy_optimal_values,
    numpy_policy_values,
    random_arrays,
)


def slope(function, arguments, directions, step=1e-6):
    """A central difference of a NumPy function."""
    ahead, behind = (
        function(*(x + sign * step * d for x, d in zip(arguments, directions, strict=True)))
        for sign in (1, -1)
    )
    return (ahead - behind) / (2 * step)


def test_jit_and_vmap_work_in_float32():
    solution = jax.jit(jt.solve)(model_m([0.9, 0.99]))
    assert solution.v.dtype == np.float32
    errors = abs(np.asarray(solution.v) - [V_STAR[0.9], V_STAR[0.99]]).max(-1)
    assert (errors <= solution.error_bound).all() and (solution.error_bound < 0.1).all()
    values = jax.vmap(lambda discount: jt.solve(model_m(discount)).v)(jnp.array([0.9, 0.99]))
    np.testing.assert_allclose(values, solution.v, rtol=1e-3)


def test_concrete_arguments_inside_jit_keep_float64():
    seen = []
    jax.jit(lambda x: seen.append(jt.solve(model_m(0.9999)).v) or x)(1.0)
    np.testing.assert_allclose(seen[0], V_STAR[0.9999], rtol=1e-8)


@pytest.mark.slow
def test_an_uncertified_member_is_nan_unless_asked_for():
    def solve(mdp, throw):
        return jt.solve(mdp, tol=1e-3, throw=throw)

    strict, lenient = (
        jax.jit(solve, static_argnums=1)(model_m([0.9, 0.9999]), x) for x in (True, False)
    )
    assert strict.converged.tolist() == [True, False]
    assert np.isnan(strict.v).tolist() == [[False, False], [True, True]]
    assert np.isfinite(lenient.v).all()


def test_invalid_traced_input_gives_nan():
    values = jax.jit(lambda P, R, discount: jt.solve(jt.MDP.from_dense(P, R, discount)).v)
    for arguments in [(P * 1.5, R, 0.9), (P, R * np.nan, 0.9), (P, R, 1.5), (P, R, 1.0)]:
        assert np.isnan(values(*arguments)).all()
    evaluate = jax.jit(lambda policy: jt.evaluate(model_m(), policy).v)
    assert np.isnan(evaluate(np.array([0, 2]))).all()
    np.testing.assert_allclose(evaluate(np.array([0, 1])), V_STAR[0.9], rtol=1e-4)


def test_the_reward_gradient_is_the_occupancy_with_x64_off():
    gradient = jax.grad(lambda R: jt.solve(jt.MDP.from_dense(P, R, 0.9)).v[0])(jnp.asarray(R))
    np.testing.assert_allclose(gradient, [[200 / 29, 0], [0, 90 / 29]], rtol=1e-5)


@pytest.mark.slow_except("<lambda>-successors")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("values", [lambda mdp: jt.solve(mdp).v, jt.ops.optimal_values])
def test_gradients_of_optimal_values(x64, layout, values):
    P, R = random_arrays(0, 5, 3)
    rng = np.random.default_rng(1)
    point, directions = (P, R, 0.9), (rng.normal(size=P.shape), rng.normal(size=R.shape), 0.3)
    gradients = jax.grad(lambda *x: values(build(layout, *x)).sum(), (0, 1, 2))(*point)
    found = sum(np.vdot(g, d) for g, d in zip(gradients, directions, strict=True))
    assert found == pytest.approx(slope(numpy_optimal_values, point, directions).sum(), rel=1e-6)


@pytest.mark.slow_except("policy_values")
@pytest.mark.parametrize("values", [lambda *x: jt.evaluate(*x).v, jt.ops.policy_values])
def test_the_policy_gradient_theorem(x64, values):
    P, R = random_arrays(2, 5, 3)
    mdp, logits = jt.MDP.from_dense(P, R, 0.9), np.random.default_rng(3).normal(size=(5, 3))
    gradient = jax.grad(lambda x: values(mdp, jax.nn.softmax(x)).mean())(logits)
    policy = special.softmax(logits, axis=1)
    v = numpy_policy_values(P, R, 0.9, policy)
    visits = np.linalg.solve((np.eye(5) - 0.9 * chain(P, R, policy)[0]).T, np.full(5, 0.2))
    expected = visits[:, None] * policy * (R + 0.9 * P @ v - v[:, None])
    np.testing.assert_allclose(gradient, expected, atol=1e-10)


@pytest.mark.slow
def test_the_second_derivative_in_the_discount(x64):
    def value(discount):
        return jt.solve(jt.MDP.from_dense(np.ones((1, 1, 1)), [[1.0]], discount)).v[0]

    assert jax.hessian(value)(0.5) == pytest.approx(2 / 0.5**3)


@pytest.mark.slow
def test_gradients_of_a_soft_policy(x64):
    P, R = random_arrays(4, 4, 3)
    mask = R > 0.1

    def reference(R, temperature):
        v = np.zeros(4)
        for _ in range(400):
            logits = np.where(mask, R + 0.9 * P @ v, -np.inf) / temperature
            v = temperature * special.logsumexp(logits, axis=1)
        return special.softmax(logits, axis=1)[0, 0] + v[1]

    def ours(R, temperature):
        solution = jt.solve(jt.MDP.from_dense(P, R, 0.9, action_mask=mask), temperature=temperature)
        return solution.policy[0, 0] + solution.v[1]

    directions = (np.random.default_rng(5).normal(size=R.shape), 0.5)
    by_reward, by_temperature = jax.grad(ours, (0, 1))(R, 0.4)
    found = np.vdot(by_reward, directions[0]) + 0.5 * by_temperature
    assert found == pytest.approx(slope(reference, (R, 0.4), directions), rel=1e-6)


@pytest.mark.slow
def test_gradients_of_a_batch_of_large_slow_chains(x64):
    to, probs, R = models.ring(np.random.default_rng(0), 2, 300)
    total = jax.grad(lambda R: jt.solve(jt.MDP.from_successors(to, probs, R, 0.9999)).v[:, 0].sum())
    np.testing.assert_allclose(total(R).sum((1, 2)), 1e4, rtol=1e-8)
