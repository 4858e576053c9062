"""The Bellman operators."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxrl_tab import ops
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, at_most, equal
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategies import policies, values
from jaxrl_tab.mdp import MDP


def _sup_norm(x: Array) -> Array:
    return abs(x).max(-1)


def _span(x: Array) -> Array:
    return jnp.ptp(x, -1)


def _euclidean_norm(x: Array) -> Array:
    return jnp.sqrt((x * x).sum(-1))


def _contraction(
    mdp: MDP, policy: Array, u: Array, v: Array, *norms: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The distance after a backup and the discounted distance before, `[norm, (T, T_pi)]`."""
    optimal = ops.bellman(mdp, u) - ops.bellman(mdp, v)
    followed = ops.bellman_policy(mdp, policy, u) - ops.bellman_policy(mdp, policy, v)
    after = jnp.stack([norm(jnp.stack([optimal, followed])) for norm in norms])
    return after, mdp.discount * jnp.stack([norm(u - v) for norm in norms])[:, None]


@given(mdp=mdps(), policy=policies(), u=values(), v=values())
def bellman_contraction(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """|T u - T v| <= discount * |u - v|, for T and T_pi, in sup norm and in span.

    In sup norm, `u = v + c` attains the bound in every MDP.
    """
    return at_most(*_contraction(mdp, policy, u, v, _sup_norm, _span))


@bellman_contraction.control
def with_equality(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """The sup norm shrinks by exactly the discount."""
    return equal(*_contraction(mdp, policy, u, v, _sup_norm))


@bellman_contraction.control
def in_euclidean_norm(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """The Euclidean norm shrinks by the discount too."""
    return at_most(*_contraction(mdp, policy, u, v, _euclidean_norm))


# Both states lead to state 0, so a difference there spreads and one in state 1 vanishes.
for _difference in ([0, 1], [1, 0], [1, 1]):
    bellman_contraction.example(
        mdp=MDP.from_dense([[[1, 0]] * 2] * 2, [[0, 1], [1, 0]], 0.9, initial=[1, 0]),
        policy=[[0.5, 0.5]] * 2,
        u=_difference,
        v=[0, 0],
    )
