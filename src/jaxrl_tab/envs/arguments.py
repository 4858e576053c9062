"""Checks on the numbers that describe an MDP."""

from typing import Any

import numpy as np

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp.checks import Checker, entry
from jaxrl_tab.memory import require_room

_BYTES_TO_BUILD = 48  # For one outcome: the arrays given to a constructor, and the model itself.


def numbers(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> Any:
    """`value` as an array of finite floats in `[low, high]`. Traced numbers pass unchecked."""
    check = Checker(value, error=InputError)
    array = check.array(name, value).astype(check.dtype)
    limits = f" in [{low:g}, {high:g}]" if np.isfinite([low, high]).any() else ""
    check.refuse(
        ~((array >= low) & (array <= high) & check.xp.isfinite(array)),
        0,
        lambda at: (
            f"{check.place(at)}{name} must be a finite number{limits}, not {entry(array, at)}"
        ),
    )
    return array


def number(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> Any:
    """`numbers`, for an argument that takes only one."""
    array = numbers(name, value, low, high)
    if array.ndim:
        raise InputError(f"{name} must be one number, but has shape {array.shape}")
    return array


def require_outcomes(count: int) -> None:
    """Refuse a model of `count` outcomes that could not be built in memory."""
    require_room(_BYTES_TO_BUILD * count, f"an MDP with {count:,} outcomes", "choose smaller sizes")
