"""The checked arguments that the front door hands to a criterion."""

import dataclasses
from typing import Any

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.policies import checked_table

_OPTIONS = ("method", "initial_v", "temperature", "terminal_values", "time_varying", "per_state")


@dataclasses.dataclass(frozen=True)
class Request:
    """One call of `solve` or `evaluate`. Rewards are always to be maximised here."""

    mdp: MDP
    tol: Any  # 0.0 asks for the default
    max_iterations: Any
    traced: bool
    method: Any = None
    initial_v: Any = None
    temperature: Any = None
    horizon: int | None = None
    terminal_values: Any = None
    time_varying: bool = False
    per_state: bool = False
    throw: bool = True

    def start(self) -> Any:
        """`initial_v`, checked against the model."""
        v = self.initial_v
        return None if v is None else checked_table(self.mdp, "initial_v", v, 1)

    def supports(self, criterion: str, *options: str) -> None:
        """Refuse any option that was given and is not among `options`."""
        for name in _OPTIONS:
            value = getattr(self, name)
            if name not in options and value is not None and value is not False:
                raise InputError(f"{name}= does not apply to {criterion}")
