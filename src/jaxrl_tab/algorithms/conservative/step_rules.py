"""How far conservative policy iteration moves, and what the move is proven to gain."""

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp import MDP


def guaranteed_step(advantage: Array, discount: Array, reward_range: Array | float = 1.0) -> Array:
    """`(1 - discount)**2 * advantage / (4 * discount * reward_range)`, which may exceed 1."""
    return (1 - discount) ** 2 * advantage / (4 * discount * reward_range)


def guaranteed_gain(advantage: Array, discount: Array, reward_range: Array | float = 1.0) -> Array:
    """The least that `guaranteed_step` adds to the return, provided that it is at most 1."""
    return (1 - discount) * advantage**2 / (8 * discount * reward_range)


def reward_range(mdp: MDP) -> Array:
    """The width that the guarantee needs: 1 for rewards in `[0, 1]`, else that of the rewards.

    The 0 that follows the end of an episode counts as a reward.
    """
    table, can_end = mdp.reward_table, mdp.can_end()
    low, high = mdp.restrict(table, jnp.inf).min(), mdp.restrict(table).max()
    low = jnp.where(can_end, jnp.minimum(low, 0), low)
    high = jnp.where(can_end, jnp.maximum(high, 0), high)
    return jnp.where((low >= 0) & (high <= 1) | (high == low), 1, high - low)
