"""Property-based testing for theorems. A claim is a pure function of one case."""

from jaxrl_tab.claims.budget import QUICK, THOROUGH, Budget
from jaxrl_tab.claims.checking import assert_holds, check
from jaxrl_tab.claims.claim import Claim, given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most, equal
from jaxrl_tab.claims.lookup import known
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.report import Report
from jaxrl_tab.claims.strategy import floats, integers, keys, samples
from jaxrl_tab.claims.tables import distributions, policies, q_values, values

__all__ = [
    "QUICK",
    "THOROUGH",
    "Budget",
    "Claim",
    "Comparison",
    "Report",
    "all_of",
    "assert_holds",
    "at_most",
    "check",
    "distributions",
    "equal",
    "floats",
    "given",
    "integers",
    "keys",
    "known",
    "mdps",
    "policies",
    "q_values",
    "samples",
    "values",
]
