"""Modified policy iteration."""

from typing import Any

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup
from jaxrl_tab.ops.evaluation import change_chain, sweeps


@algorithm
class ModifiedPolicyIteration(Planner):
    """`v <- (T_pi)^sweeps v` with `pi` greedy in `v`; one sweep is value iteration.

    It converges to `v*` from any start. If `T v >= v` at the start, values rise and are never
    behind those of value iteration. Source: Puterman (1994), Markov Decision Processes, 6.5.
    """

    sweeps: Any = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count("sweeps", 1, 10**9)

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """The backup itself is the first sweep."""
        chain = change_chain(mdp, backup.policy, backup.residual)
        return backup.v + sweeps(chain, backup.residual, self.sweeps - 1), memory
