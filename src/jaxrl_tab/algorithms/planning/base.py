"""A planner is a rule for the next values, given a backup. `run` and `solve` both drive it."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import Algorithm, algorithm
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.policies import single_table
from jaxrl_tab.ops.backups import Backup, greedy


class PlanState(NamedTuple):
    """The values so far, with the lookahead `q[s, a]` and the policy that led to them."""

    v: Array
    q: Array
    policy: Array
    memory: Any = ()


def starting_values(algo: Any, mdp: MDP) -> Array:
    """The `initial_v` of `algo`, or 0."""
    mdp.require_single(type(algo).__name__)
    tables = algo.tables(mdp)
    if algo.initial_v is None:
        return jnp.zeros(mdp.num_states, mdp.dtype)
    return single_table(mdp, "initial_v", tables["initial_v"][0], 1, type(algo).__name__)


def empty_q(mdp: MDP) -> Array:
    """A table `[s, a]` of 0, with -inf for the actions that are not allowed."""
    return mdp.restrict(jnp.zeros_like(mdp.reward_table)).T


@algorithm
class Planner(Algorithm):
    """Subclasses give `propose`, and `remember` if they carry something between steps."""

    initial_v: Any = None

    def remember(self, mdp: MDP, v: Array) -> Any:
        """The memory at the starting values `v`."""
        return ()

    def propose(self, mdp: MDP, backup: Backup, memory: Any) -> tuple[Array, Any]:
        """The next values and memory."""
        raise NotImplementedError

    def init(self, mdp: MDP, key: Array | None = None) -> PlanState:
        """Start from `initial_v`, or from 0."""
        v, q = starting_values(self, mdp), empty_q(mdp)
        return PlanState(v, q, greedy(mdp, q), self.remember(mdp, v))

    def step(self, mdp: MDP, state: PlanState, key: Array | None = None) -> PlanState:
        """One iteration. Planning draws nothing, so `key` is not used."""
        backup = Backup.of(mdp, state.v)
        v, memory = self.propose(mdp, backup, state.memory)
        return PlanState(v.astype(state.v.dtype), backup.q.T, backup.policy, memory)
