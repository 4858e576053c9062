"""Pure operators for one MDP, safe under `jit`, `vmap`, `scan` and `grad`.

A policy is integers `[s]` or probabilities `[s, a]`. Results are in the caller's precision.
"""

from jaxrl_tab.ops.backups import bellman, bellman_policy, greedy, q_values
from jaxrl_tab.ops.values import (
    advantages,
    occupancy,
    optimal_values,
    policy_values,
    state_action_occupancy,
)

__all__ = [
    "advantages",
    "bellman",
    "bellman_policy",
    "greedy",
    "occupancy",
    "optimal_values",
    "policy_values",
    "q_values",
    "state_action_occupancy",
]
