"""Where a policy spends its time, and how hard an MDP is: each for one model or a batch."""

from jaxrl_tab.analysis.distributions import mismatch_coefficient, stationary_distribution
from jaxrl_tab.analysis.gaps import action_gaps, bias_span
from jaxrl_tab.analysis.travel import diameter

__all__ = [
    "action_gaps",
    "bias_span",
    "diameter",
    "mismatch_coefficient",
    "stationary_distribution",
]
