"""Value iteration, on states and on pairs."""

from typing import Any

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner, PlanState
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.policies import single_table
from jaxrl_tab.ops.backups import Backup, best_values, greedy


@algorithm
class ValueIteration(Planner):
    """`v <- T v`.

    The distance to `v*` shrinks by the discount at every step, in sup norm and, where no episode
    ends, in span. Source: Puterman (1994), Markov Decision Processes, section 6.3.
    """

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """`T v`."""
        return backup.improved, memory


@algorithm
class QValueIteration(ValueIteration):
    """`q <- r + discount * P max_a q`, from `initial_q`.

    This is value iteration on `v = max_a q`, so the sup-norm distance to `q*` shrinks by the
    discount at every step. Source: Szepesvari (2010), Algorithms for Reinforcement Learning.
    """

    initial_q: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.initial_q is not None and self.initial_v is not None:
            raise InputError("QValueIteration starts from initial_q or from initial_v, not both")

    def init(self, mdp: MDP, key: Array | None = None) -> PlanState:
        """Start from `initial_q`, or from 0."""
        state = super().init(mdp, key)
        if self.initial_q is None:
            return state
        table = mdp.restrict(single_table(mdp, "initial_q", self.initial_q, 2, "QValueIteration").T)
        return PlanState(best_values(table), table.T, greedy(mdp, table.T))
