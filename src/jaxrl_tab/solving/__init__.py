"""The front door for exact answers."""

from jaxrl_tab.solving.front import evaluate, solve
from jaxrl_tab.solving.results import ConvergenceError, Solution

__all__ = ["ConvergenceError", "Solution", "evaluate", "solve"]
