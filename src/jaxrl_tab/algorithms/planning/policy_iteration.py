"""Howard's policy iteration."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.planning.base import Planner, PlanState, starting_values
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP, uniform_policy
from jaxrl_tab.mdp.layouts import is_deterministic, pick
from jaxrl_tab.mdp.policies import single_policy
from jaxrl_tab.ops.backups import Backup, greedy, q_table
from jaxrl_tab.ops.evaluation import change_chain, exact_change


@algorithm
class PolicyIteration(Planner):
    """`policy <- greedy(q_policy)`, keeping the current action on a tie; then evaluate it.

    Values rise in every state, their distance to `v*` shrinks by the discount at least, and the
    policy is optimal after finitely many steps. After each step `v` and `q` are those of `policy`.
    It starts from the uniform policy, from `initial_policy`, or greedily from `initial_v`.

    `evaluation="krylov"` solves by BiCGSTAB, which only multiplies by the chain, and factorises
    only if that stalls. Source: Puterman (1994), Markov Decision Processes, section 6.4.
    """

    initial_policy: Any = None
    evaluation: str = "auto"
    needs_discount = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("evaluation", "auto", "krylov")
        if self.initial_policy is not None and self.initial_v is not None:
            raise InputError("PolicyIteration starts from initial_policy or initial_v, not both")

    def _evaluate(self, mdp: MDP, policy: Array, v: Array, residual: Array) -> Array:
        chain = change_chain(mdp, policy, residual)
        return v + exact_change(chain, krylov=self.evaluation == "krylov", on_device=True)

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """The value of the greedy policy. A solve ends on its bound, so ties need no care."""
        return self._evaluate(mdp, backup.policy, backup.v, backup.residual), memory

    def init(self, mdp: MDP, key: Array | None = None) -> PlanState:
        """Evaluate the starting policy. If it is random, `policy` holds its likeliest actions."""
        v = starting_values(self, mdp)
        if self.initial_v is not None:
            backup = Backup.of(mdp, v)
            return PlanState(v, backup.q.T, backup.policy)
        given = uniform_policy(mdp) if self.initial_policy is None else self.initial_policy
        policy, check = single_policy(mdp, given, "PolicyIteration")
        v = check.spoil(self._evaluate(mdp, policy, v, pick(mdp.reward_table, policy)), 1)
        actions = policy if is_deterministic(policy) else greedy(mdp, policy)
        return PlanState(v, q_table(mdp, v).T, actions)

    def step(self, mdp: MDP, state: PlanState, key: Array | None = None) -> PlanState:
        """Improve, then evaluate."""
        centred = state.v - jnp.where(mdp.can_end(), 0, state.v[0])
        backup = Backup.of(mdp, centred)
        policy = backup.keeping(state.policy, _tie_tolerance(mdp, state.v, centred))
        v = self._evaluate(mdp, policy, centred, pick(backup.q, policy) - centred)
        return PlanState(v, q_table(mdp, v).T, policy)


def _tie_tolerance(mdp: MDP, v: Array, centred: Array) -> Array:
    """How far rounding can part two equal actions: a solve magnifies it by up to the horizon."""
    eps = float(jnp.finfo(mdp.dtype).eps)
    horizon = jnp.minimum(1 / (1 - mdp.discount), eps ** (-1 / 3))
    return eps * (4 * abs(v).max() + (8 + 2 * horizon) * abs(centred).max())
