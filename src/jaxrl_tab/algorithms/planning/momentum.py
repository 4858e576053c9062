"""Value iteration with momentum."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner
from jaxrl_tab.algorithms.planning.safeguard import no_envelope, safeguarded
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup


@algorithm
class MomentumValueIteration(Planner):
    """`v <- v + step_size * (T v - v) + momentum * (v - previous v)`, safeguarded.

    With `c = sqrt(1 - discount**2)` the defaults are `2 / (1 + c)` and `(1 - c) / (1 + c)`, which
    on a reversible chain give the rate `discount / (1 + c)`. Elsewhere momentum can diverge, so a
    safeguard keeps `|T v - v|` within `discount**k` of its start, at a second backup a step.
    Source: Goyal and Grand-Clement (2023), A First-Order Approach to Accelerated Value Iteration.
    """

    step_size: Any = None
    momentum: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("step_size", 0, 2)
        self._check_number("momentum", 0, 1)

    def remember(self, mdp: MDP, v: Array) -> tuple[Array, Array]:
        """The previous values and the safeguard's envelope."""
        return v, no_envelope(mdp)

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """The heavy-ball step."""
        previous, envelope = memory
        root = jnp.sqrt(1 - mdp.discount**2)
        step_size = 2 / (1 + root) if self.step_size is None else self.step_size
        momentum = (1 - root) / (1 + root) if self.momentum is None else self.momentum
        candidate = backup.v + step_size * backup.residual + momentum * (backup.v - previous)
        v, envelope = safeguarded(mdp, backup, candidate, envelope)
        return v, (backup.v, envelope)
