"""`Component`: an algorithm or a part of one, and the checks of its hyper-parameters."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np

from jaxrl_tab.engine import count
from jaxrl_tab.errors import InputError
from jaxrl_tab.precision import is_traced

LARGEST = 1e30  # Stands for "finite", in float32 too.


def static(default: Any) -> Any:
    """A field that fixes a shape or chooses code, so that each value compiles anew."""
    return dataclasses.field(default=default, metadata={"static": True})


class Component:
    """Subclasses are decorated with `algorithm`, and check their fields in `__post_init__`.

    A check passes a field that is left at a default of `None`, and a number that is traced.
    """

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (list, tuple, np.ndarray) and not is_traced(value):
                vars(self)[name] = np.array(value)

    def with_fields(self, fields: dict[str, Any]) -> Self:
        """A copy with other values in some fields, which are not checked again."""
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    def _refusal(self, message: str) -> InputError:
        return InputError(f"{type(self).__name__}: {message}")

    def _is_left_out(self, name: str) -> bool:
        return getattr(self, name) is None and getattr(type(self), name, ...) is None

    def _check_number(self, name: str, low: float = 0, high: float = LARGEST) -> None:
        """Refuse a number outside `[low, high]`, and make it a float, so that all trace alike."""
        if self._is_left_out(name) or is_traced(value := getattr(self, name)):
            return
        real = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
        if not (real and low <= value <= high):
            raise self._refusal(f"{name} must be a number from {low} to {high}, not {value!r}")
        vars(self)[name] = float(value)

    def _check_positive(self, name: str, high: float = LARGEST) -> None:
        self._check_number(name, 1e-30, high)

    def _check_count(self, name: str, least: int = 1, most: int = 2**31 - 1) -> None:
        if not (self._is_left_out(name) or is_traced(value := getattr(self, name))):
            vars(self)[name] = count(f"{type(self).__name__}: {name}", value, least, most)

    def _check_choice(self, name: str, *choices: Any) -> None:
        if not self._is_left_out(name) and (value := getattr(self, name)) not in choices:
            raise self._refusal(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
