"""Euclidean steps that keep a policy on the simplex."""

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.gradient.objective import surprise
from jaxrl_tab.mdp import MDP


def projected_step(mdp: MDP, policy: Array, change: Array, stiffness: Array) -> Array:
    """The policy nearest to `policy + change`.

    `change` may include `stiffness[s] * -log policy`, from the gradient of an entropy. That is
    unbounded at the edge of the simplex, where an explicit step never settles, so this term is
    taken at the new policy instead: a proximal step.
    """
    stiffness = jnp.broadcast_to(stiffness, policy.shape[:1])[:, None]
    table = mdp.restrict((policy + change - stiffness * surprise(policy)).T).T
    table = table - table.max(-1, keepdims=True)
    moved: Array = lax.cond((stiffness > 0).any(), _proximal, _nearest, table, stiffness)
    moved = mdp.restrict(moved.T, 0).T
    return moved / moved.sum(-1, keepdims=True)


def _nearest(table: Array, _: Array) -> Array:
    # The amount to subtract is the largest of (the sum of the k greatest entries - 1) / k.
    sums = jnp.sort(jnp.maximum(table, -1), descending=True).cumsum(-1)
    cuts = (sums - 1) / jnp.arange(1, table.shape[-1] + 1, dtype=table.dtype)
    return jnp.maximum(table - cuts.max(-1, keepdims=True), 0)


def _proximal(table: Array, stiffness: Array) -> Array:
    """The rows `p` that sum to 1 and have `p + stiffness * log p = table - cut`."""
    info = jnp.finfo(table.dtype)
    stiffness = jnp.maximum(stiffness, info.eps**2)

    def entries(cut: Array) -> Array:
        # With p = stiffness * exp(u) this is exp(u) + u = t, which Newton solves from above.
        t = jnp.maximum((table - cut) / stiffness - jnp.log(stiffness), info.minexp)
        u = jnp.where(t < 1, t, jnp.log(jnp.maximum(t, 1)))
        u = lax.fori_loop(0, 6, lambda _, u: u - (jnp.exp(u) + u - t) / (jnp.exp(u) + 1), u)
        return stiffness * jnp.exp(u)

    def tighten(_: int, cut: Array) -> Array:
        # The sum is convex and falls with the cut, so Newton's method does not overshoot.
        p = entries(cut)
        return cut + (p.sum(-1, keepdims=True) - 1) / (p / (p + stiffness)).sum(-1, keepdims=True)

    rounds = 8 + 2 * table.shape[-1].bit_length()
    return entries(lax.fori_loop(0, rounds, tighten, jnp.full_like(stiffness, -1)))
