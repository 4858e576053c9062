"""Conservative policy iteration with exact action values."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import Algorithm, algorithm
from jaxrl_tab.algorithms.conservative.step_rules import guaranteed_step, reward_range
from jaxrl_tab.mdp import MDP, uniform_policy
from jaxrl_tab.mdp.policies import probabilities, single_policy
from jaxrl_tab.ops.backups import best_actions, best_values, q_table
from jaxrl_tab.ops.linear import ChainSystem


class CPIState(NamedTuple):
    """A policy `[s, a]` with its exact values, and the step that led to it."""

    v: Array
    q: Array
    policy: Array
    advantage: Array  # sum_s d_policy(s) max_a A_policy(s, a), which is 0 at a local optimum
    step_size: Array


@algorithm
class CPI(Algorithm):
    """`policy <- (1 - step_size) * policy + step_size * greedy(q_policy)`.

    `step_size` is a number in `[0, 1]`, where 1 is policy iteration, or `"guaranteed"`. For rewards
    in `[0, 1]` that is `(1 - discount)**2 * advantage / (4 * discount)`, which raises the return by
    at least `(1 - discount) * advantage**2 / (8 * discount)`. For other rewards both are divided by
    the width of their range. A step above 1 is cut to 1, and then gains at least
    `advantage / (2 * (1 - discount))`. The guaranteed step is very short: it is for checking the
    theorem. Source: Kakade and Langford (2002), Approximately Optimal Approximate Reinforcement
    Learning.
    """

    step_size: Any = "guaranteed"
    initial_policy: Any = None
    needs_discount = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.step_size, str):
            self._check_choice("step_size", "guaranteed")
        else:
            self._check_number("step_size", 0, 1)

    def init(self, mdp: MDP, key: Array | None = None) -> CPIState:
        """Evaluate `initial_policy`, or the uniform policy."""
        self.tables(mdp)
        given = uniform_policy(mdp) if self.initial_policy is None else self.initial_policy
        policy, check = single_policy(mdp, given, "CPI")
        return _evaluated(mdp, check.spoil(probabilities(mdp, policy), 2), jnp.zeros((), mdp.dtype))

    def step(self, mdp: MDP, state: CPIState, key: Array | None = None) -> CPIState:
        """Move towards the greedy policy, then evaluate."""
        step_size = self.step_size
        if isinstance(step_size, str):
            step_size = guaranteed_step(state.advantage, mdp.discount, reward_range(mdp))
            step_size = jnp.where(state.advantage > 0, jnp.minimum(step_size, 1), 0)
        step_size = jnp.asarray(step_size, mdp.dtype)
        target = probabilities(mdp, best_actions(state.q.T))
        policy = (1 - step_size) * state.policy + step_size * target
        # Over many short steps, rounding would otherwise let the rows drift from 1.
        return _evaluated(mdp, policy / policy.sum(-1, keepdims=True), step_size)


def _evaluated(mdp: MDP, policy: Array, step_size: Array) -> CPIState:
    chain = mdp.under(policy)
    system = ChainSystem.of(chain)
    v = system.solve(chain.reward_table[0])
    q = q_table(mdp, v)
    occupancy = (1 - mdp.discount) * system.solve(mdp.initial, transposed=True)
    return CPIState(v, q.T, policy, (occupancy * (best_values(q) - v)).sum(), step_size)
