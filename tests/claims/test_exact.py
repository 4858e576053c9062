"""The exact interpreter against JAX's own floats, and against fractions worked by hand."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxrl_tab as jt
from jaxrl_tab import ops
from jaxrl_tab.claims.exact import Program, UndecidedError, arithmetic, numbers

pytestmark = pytest.mark.usefixtures("x64")

TABLE = np.array([[7, -2, 3], [1, 9, -4], [5, 3, 8]]) * Fraction(1, 10)


def exactly(function, x=TABLE):
    x = np.asarray(x, object)
    return Program(function, x.astype(float))(x)


def fractions(array):
    return [Fraction(str(x)) for x in array.flat]


def model(x):
    P = jax.nn.one_hot(jnp.array([[0, 1], [1, 2], [2, 0]]), 3) * 0.75 + 0.25 / 3
    return jt.MDP.from_dense(P, x[:, :2], x[0, 0])


def moved(x):
    order = jnp.argsort(x[1])
    return (
        x[order].T[::-1, 1:],
        jnp.take(x[0], order + 1, mode="fill", fill_value=0.5),
        x.at[order[:2], 0].set(x[2, 2]).at[jnp.array([1, 1, 7])].add(x).at[0].max(x[2]),
        jnp.pad(jnp.roll(x, 1), 1, constant_values=0.25) + jnp.tile(jnp.diag(x)[:1], 5),
        jnp.stack(jnp.split(jnp.tril(x), 3)) + jnp.unstack(x)[1],
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (order[0], 9), (2, 2)), (9, 0)),
    )


def ordered(x):
    return (
        (jnp.sort(x, 0, descending=True), jnp.median(x), lax.top_k(x, 2), x.argmin(0)),
        (jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True), x.prod(0), jnp.ptp(x), x.var()),
        (jnp.round(x * 5 + 0.01), jnp.ceil(x), jnp.sign(x), (x * 3).astype(int), x % 0.37),
        (jnp.einsum("ab,cb,ca->c", x, x, x), jnp.clip(x, 0, 0.5), jnp.searchsorted(x[0], 0.5)),
    )


def irrational(x):
    return (
        (jax.nn.softmax(x), jax.nn.logsumexp(x), jnp.tanh(x), jax.nn.sigmoid(x), jnp.log2(abs(x))),
        (jnp.linalg.norm(x), abs(x) ** x, jnp.log(x), jax.scipy.special.rel_entr(x, x.T)),
        (jnp.expm1(x), jnp.sin(x), jax.nn.softplus(x), x[0, 0] ** x.argmax(), 1 / (x - x)),
    )


def linear(x):
    square = x @ x.T
    return (
        (jnp.linalg.solve(x[::-1], x[0]), jnp.linalg.inv(x), jnp.linalg.slogdet(x[::-1])),
        (jnp.linalg.norm(x, 2), jnp.linalg.eigvalsh(square), abs(jnp.linalg.eigvals(x)).max()),
        jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(square), x[0]),
        jax.scipy.linalg.lu_solve(jax.scipy.linalg.lu_factor(x), x[0], trans=1),
    )


def least_squares(x):
    deficient = jnp.stack([x[0], 2 * x[0], x[1], 0 * x[2]])
    return (
        [jnp.linalg.pinv(y) for y in (x, deficient, deficient.T, 0 * x, jnp.exp(x[:2]))],
        (jnp.linalg.lstsq(x[:, :2], x[0])[:2], jnp.linalg.lstsq(deficient.T, x)[0]),
    )


def loops(x):
    halvings = jax.vmap(lambda y: lax.while_loop(lambda c: c > 0.01, lambda c: c / 2, y))
    return (
        lax.scan(lambda c, row: (c * row + 1, c.sum()), x[0], x, reverse=True),
        (halvings(x[1]), lax.cond(x[0, 1] > 0, jnp.sin, jnp.square, x)),
        jax.random.uniform(jax.random.fold_in(jax.random.key(0), x.argmax()), (2,)),
    )


def library(x):
    def objective(logits):
        return ops.policy_values(model(x), jax.nn.softmax(logits)).sum()

    planner = jt.PolicyIteration()
    return (
        (ops.optimal_values(model(x)), jt.solve(model(x), tol=1e-12).v),
        (jax.grad(objective)(x[:, 1:]), ops.occupancy(model(x), x[:, :2].argmax(1))),
        planner.step(model(x), planner.init(model(x))).v,
    )


@pytest.mark.slow_except("linear", "moved", "loops")
@pytest.mark.parametrize(
    "function", [moved, ordered, irrational, linear, least_squares, loops, library]
)
def test_it_agrees_with_floats(function):
    expected = jax.jit(function)(TABLE.astype(float))
    for found, wanted in zip(*map(jax.tree.leaves, (exactly(function), expected)), strict=True):
        if found.dtype == object:
            found = arithmetic.each(numbers.approximate, found).astype(float)
        np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-13, strict=True)


def test_stay_or_switch_has_its_closed_form():
    def values(p):
        return ops.optimal_values(jt.envs.stay_switch(p, p, p))

    assert fractions(exactly(values, Fraction(9, 10))) == [10, Fraction(760, 91)]


def test_the_optimum_sees_a_gap_far_below_rounding():
    def values(gap):
        P = jnp.eye(2)[jnp.array([[0, 1], [1, 1]])]
        return ops.optimal_values(jt.MDP.from_dense(P, jnp.array([[1, 0], [2 + gap, 0]]), 0.5))

    gap = Fraction(1, 10**40)
    assert fractions(exactly(values, gap)) == [2 + gap, 4 + 2 * gap]


def test_constants_mean_what_was_written():
    single = np.float32(0.1)
    found = exactly(
        lambda x: jnp.stack([x * 0.1, x * (1 / 3), x * single, jnp.sqrt(x)]), Fraction(9)
    )
    assert fractions(found) == [Fraction(9, 10), 3, Fraction(9, 10), 3]
    with pytest.raises(UndecidedError, match="tie"):
        exactly(lambda x: jnp.log(x) > np.log(9), Fraction(9))


def test_numbers_that_grow_without_end_become_intervals():
    last = exactly(lambda x: lax.fori_loop(0, 100, lambda _, y: (y + 2 / y) / 2, x), Fraction(1))
    assert numbers.approximate(last[()]) == pytest.approx(2**0.5, rel=1e-15)


def test_what_has_no_exact_version_matters_only_if_it_is_used():
    assert fractions(exactly(lambda x: (jnp.linalg.qr(x), x[0, 0])[1])) == [Fraction(7, 10)]
    with pytest.raises(UndecidedError, match="qr"):
        exactly(jnp.linalg.qr)
