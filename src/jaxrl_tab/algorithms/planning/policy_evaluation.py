"""Iterative policy evaluation."""

from typing import Any

from jax import Array

from jaxrl_tab.algorithms.base import Algorithm, algorithm
from jaxrl_tab.algorithms.planning.base import PlanState, empty_q, starting_values
from jaxrl_tab.mdp import MDP, uniform_policy
from jaxrl_tab.mdp.layouts import pick
from jaxrl_tab.mdp.policies import single_policy
from jaxrl_tab.ops.backups import q_table


@algorithm
class PolicyEvaluation(Algorithm):
    """`v <- T_pi v` for a fixed `policy`, uniform by default.

    The sup-norm distance to `v_pi` shrinks by the discount at every step.
    Source: Sutton and Barto (2018), Reinforcement Learning: An Introduction, section 4.1.
    """

    policy: Any = None
    initial_v: Any = None

    def init(self, mdp: MDP, key: Array | None = None) -> PlanState:
        """Start from `initial_v`, or from 0."""
        v = starting_values(self, mdp)
        if self.policy is None:
            return PlanState(v, empty_q(mdp), uniform_policy(mdp))
        policy, check = single_policy(mdp, self.policy, "PolicyEvaluation")
        return PlanState(check.spoil(v, 1), empty_q(mdp), policy)

    def target_policy(self, mdp: MDP) -> Array:
        """The policy under evaluation."""
        return uniform_policy(mdp) if self.policy is None else self.policy

    def step(self, mdp: MDP, state: PlanState, key: Array | None = None) -> PlanState:
        """One sweep."""
        q = q_table(mdp, state.v)
        return PlanState(pick(mdp.restrict(q, 0), state.policy), q.T, state.policy)
