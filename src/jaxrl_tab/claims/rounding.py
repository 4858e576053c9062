"""Runs a function with its arithmetic disturbed, to measure what rounding can do to its result.

No fixed tolerance suits every claim: one side may be a difference of values near 1e9, and a real
violation may be of size 1e-20. Monte Carlo arithmetic measures the noise instead. Each operation
that rounds has its operands multiplied by random factors close to 1, so the result moves as far
as cancellation and conditioning let rounding move it, whatever its scale.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

_FACTORS = 1021  # A prime, so that operations of equal size do not fall into step.
_TURN = 389
_EPS = float(np.finfo(np.float64).eps)

# Operations that only move or compare numbers stay exact, so `x == x.max()` still finds a maximum.
_CANCELLING = frozenset({"add", "add_any", "sub"})
_SCALING = frozenset(
    {"mul", "div", "integer_pow", "pow", "square", "sqrt", "rsqrt", "cbrt", "log", "log1p"}
    | {"sin", "cos", "tan", "lgamma", "digamma"}
)
_APPROXIMATE = frozenset({"exp", "exp2", "expm1", "tanh", "logistic", "erf", "erfc", "erf_inv"})
# A `while` is disturbed from outside only: from inside, it might never meet its tolerance.
_ACCUMULATING = frozenset(
    {"reduce_sum", "reduce_prod", "cumsum", "cumprod", "dot_general", "scatter-add", "while"}
    | {"custom_linear_solve", "triangular_solve", "lu", "qr", "svd", "eig", "eigh", "cholesky"}
)
_CALLS = frozenset({"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"})


def factors(trial: int, ulps: float) -> Any:
    """The factors of one trial, within `ulps` units in the last place of 1."""
    return 1 + ulps * _EPS * np.random.default_rng(trial).uniform(-1, 1, _FACTORS)


def disturbed(function: Callable[[Any], Any], argument: Any, factors: Array) -> Any:
    """`function(argument)` with its arithmetic disturbed. With factors of 1 it is undisturbed."""
    jaxpr, shapes = jax.make_jaxpr(lambda x: function(x), return_shape=True)(argument)
    results = _Interpreter(factors).run(jaxpr, *jax.tree.leaves(argument))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


class _Interpreter:
    """Evaluates a jaxpr, giving each use of a number factors of its own."""

    def __init__(self, factors: Array) -> None:
        self._factors, self._used = factors, 0

    def run(self, closed: Any, *arguments: Any) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        inputs = [*getattr(closed, "consts", ()), *arguments]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

        def read(atom: Any) -> Any:
            return atom.val if isinstance(atom, core.Literal) else known[atom]

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(atom) for atom in equation.invars])
            known.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, equation: Any, operands: list[Any]) -> Sequence[Any]:
        primitive, params, name = equation.primitive, equation.params, equation.primitive.name
        if name in _CALLS:
            return self.run(params["jaxpr" if "jaxpr" in params else "call_jaxpr"], *operands)
        if name == "scan":
            return self._scan(equation, operands)
        if name == "cond":
            branches = [lambda *x, b=branch: self.run(b, *x) for branch in params["branches"]]
            chosen: list[Any] = lax.switch(operands[0], branches, *operands[1:])
            return chosen
        if name in _CANCELLING | _ACCUMULATING:
            operands = [self._disturb(x) for x in operands]
        elif name in _SCALING:
            operands = [self._disturb(operands[0]), *operands[1:]]
        with equation.ctx.manager:
            results = primitive.bind(*operands, **primitive.get_bind_params(params))
        results = results if primitive.multiple_results else [results]
        narrowed = name == "convert_element_type" and params["new_dtype"] != np.float64
        if narrowed or name in _APPROXIMATE | _ACCUMULATING:
            return [self._disturb(x) for x in results]
        return list(results)

    def _scan(self, equation: Any, operands: list[Any]) -> list[Any]:
        params, body = equation.params, equation.params["jaxpr"]

        def unstacked(outer: Any, inner: Any) -> int:
            return sum(x.aval.shape == y.shape for x, y in zip(outer, inner, strict=True))

        # JAX's versions record these counts in different ways, but the shapes always tell.
        carried = unstacked(equation.outvars, body.out_avals)
        whole = unstacked(equation.invars, body.in_avals)
        constants, start = operands[: whole - carried], operands[whole - carried : whole]

        def step(carry: tuple[Array, list[Any]], slices: list[Any]) -> tuple[Any, list[Any]]:
            factors, state = carry
            results = _Interpreter(factors).run(body, *constants, *state, *slices)
            # With the same factors in every step, the noise would cancel between two steps.
            return (self._fresh(factors, _TURN), results[:carried]), results[carried:]

        self._used += _TURN
        first = self._fresh(self._factors, self._used), start
        length, reverse = params["length"], params["reverse"]
        (_, last), stacked = lax.scan(step, first, operands[whole:], length, reverse)
        return [*last, *stacked]

    @staticmethod
    def _fresh(factors: Array, turn: int) -> Array:
        return lax.concatenate([factors[turn % _FACTORS :], factors[: turn % _FACTORS]], 0)

    def _disturb(self, x: Any) -> Any:
        kind = jax.typeof(x)
        if not jnp.issubdtype(kind.dtype, jnp.floating) or not (size := math.prod(kind.shape)):
            return x
        start = self._used % max(_FACTORS - size, 1)
        self._used += size
        if size <= _FACTORS:
            own = lax.reshape(lax.slice(self._factors, (start,), (start + size,)), kind.shape)
        else:
            own = jnp.resize(self._fresh(self._factors, self._used), kind.shape)
        if kind.dtype != np.float64:
            own = (1 + (own - 1) * (float(jnp.finfo(kind.dtype).eps) / _EPS)).astype(kind.dtype)
        return lax.mul(x, own)
