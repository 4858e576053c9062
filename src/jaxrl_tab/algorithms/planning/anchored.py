"""Anchored (Halpern) value iteration."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup


@algorithm
class AnchoredValueIteration(Planner):
    """`v_k = w_k v_0 + (1 - w_k) T v_(k-1)`, with `1 / w_k = sum_(i=0..k) discount**(-2 i)`.

    If `v_0 <= T v_0`, the residual `|T v_k - v_k|` falls like `|v_0 - v*| / (k + 1)` for a discount
    near 1, where value iteration promises next to nothing.
    Source: Lee and Ryu (2023), Accelerating Value Iteration with Anchoring.
    """

    def remember(self, mdp: MDP, v: Array) -> tuple[Array, Array]:
        """The anchor and its weight."""
        return v, jnp.ones((), v.dtype)

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """`T v`, pulled towards the anchor."""
        anchor, weight = memory
        shrunk = mdp.discount**2 * weight
        weight = shrunk / (1 + shrunk)
        return backup.improved + weight * (anchor - backup.improved), (anchor, weight)
