"""Gauss-Seidel value iteration."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup, state_values


@algorithm
class GaussSeidel(Planner):
    """`v(s) <- (T v)(s)` for `s = 0, 1, ...` in turn, each seeing the values updated before it.

    A sweep shrinks the sup-norm distance to `v*` by the discount at least. In a model with a few
    very wide pairs, the outcomes in their overflow list see the values from before the sweep.
    Source: Puterman (1994), Markov Decision Processes, section 6.3.3.
    """

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """Correct each column of the backup for the changes made so far."""
        transitions, discount = mdp.transitions, mdp.discount
        live = mdp.while_live(jnp.ones_like(backup.v))

        def update(state: Array, change: Array) -> Array:
            q = backup.q[:, state] + discount * transitions.expect_from(state, change)
            value = live[state] * state_values(q, backup.temperature)
            return change.at[state].set(value - backup.v[state])

        return backup.v + lax.fori_loop(0, mdp.num_states, update, jnp.zeros_like(backup.v)), memory
