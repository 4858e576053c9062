"""The parts of approximate and conservative policy iteration."""

from jaxrl_tab.algorithms.conservative import step_rules
from jaxrl_tab.algorithms.conservative.estimators import Exact, Sampled
from jaxrl_tab.algorithms.conservative.labels import bellman_labels, roll_in, roll_out
from jaxrl_tab.algorithms.conservative.regression import LeastSquares, Table, Trained

__all__ = [
    "Exact",
    "LeastSquares",
    "Sampled",
    "Table",
    "Trained",
    "bellman_labels",
    "roll_in",
    "roll_out",
    "step_rules",
]
