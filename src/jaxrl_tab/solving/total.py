"""`solve` and `evaluate` for total reward."""

from typing import Any

from jaxrl_tab.solving.request import Request
from jaxrl_tab.solving.results import Solution


def solve(request: Request) -> Solution:
    """An optimal policy and its values."""
    raise NotImplementedError


def evaluate(request: Request, policy: Any) -> Solution:
    """The values of `policy`, which is as the caller gave it."""
    raise NotImplementedError
