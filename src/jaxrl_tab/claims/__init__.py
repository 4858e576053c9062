"""Property-based testing for theorems. A claim is a pure function of one case."""

from jaxrl_tab.claims.checking import check
from jaxrl_tab.claims.claim import Claim, given
from jaxrl_tab.claims.comparisons import Comparison, at_most, equal
from jaxrl_tab.claims.lookup import known
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.report import Report
from jaxrl_tab.claims.strategies import (
    distributions,
    floats,
    integers,
    policies,
    q_values,
    values,
)

__all__ = [
    "Claim",
    "Comparison",
    "Report",
    "at_most",
    "check",
    "distributions",
    "equal",
    "floats",
    "given",
    "integers",
    "known",
    "mdps",
    "policies",
    "q_values",
    "values",
]
