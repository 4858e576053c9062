"""Rank-one value iteration."""

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup


@algorithm
class RankOneValueIteration(Planner):
    """`v <- T v + discount / (1 - discount) * <d, T v - v>`, after `d <- d P_pi` for greedy `pi`.

    This is policy iteration with the chain replaced by its stationary distribution `d`. Iterates
    differ from those of value iteration by a constant, and the sup-norm error falls as fast as the
    span does. Where an episode can end, a constant is no eigenvector and the step is plain `T v`.
    Source: Kolarijani and others (2025), Rank-One Modified Value Iteration.
    """

    needs_discount = True

    def remember(self, mdp: MDP, v: Array) -> Array:
        """The uniform distribution."""
        return jnp.full_like(v, 1 / mdp.num_states)

    def propose(self, mdp: MDP, backup: Backup, memory: Array) -> tuple[Array, Array]:
        """One step of the power method, then the corrected backup."""
        can_end = mdp.can_end()
        weights = jnp.where(
            can_end, memory, mdp.under(backup.policy).transitions.push(memory[None])
        )
        weights /= weights.sum()
        shift = mdp.discount / (1 - mdp.discount) * (weights * backup.residual).sum()
        return backup.improved + jnp.where(can_end, 0, shift), weights
