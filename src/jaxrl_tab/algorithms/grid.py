"""`grid`: several values for one hyper-parameter, which `sweep` tries in turn."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl_tab.errors import InputError

# For the path to each grid, the label of the value that was taken from it.
Choices = dict[tuple[str, ...], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Values to try, each with the label that it gets among a study's coordinates."""

    values: tuple[Any, ...]
    labels: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"grid({', '.join(map(repr, self.labels))})"


def grid(*values: Any, **named: Any) -> Any:
    """Values for `sweep` to try in one field: `QLearning(step_size=grid(0.05, 0.1))`.

    A single list, range or vector is unpacked. A number or a string is its own label; give anything
    else a name, as in `grid(slow=schedule, fast=other)`. Several grids make every combination.
    """
    if len(values) == 1 and (isinstance(values[0], list | tuple | range) or _is_vector(values[0])):
        values = values if hasattr(values[0], "_fields") else tuple(values[0])
    if not values and not named:
        raise InputError("a grid needs at least one value")
    values = tuple(_as_typed(x) if _is_array(x) and x.ndim == 0 else x for x in values)
    kinds = [label(x) for x in values]
    numbered = [
        f"{kind} {i}" if not is_plain(x) and kinds.count(kind) > 1 else kind
        for i, (x, kind) in enumerate(zip(values, kinds, strict=True))
    ]
    labels = (*numbered, *named)
    if len(set(labels)) < len(labels):
        twice = next(x for x in labels if labels.count(x) > 1)
        raise InputError(f"a grid has {twice!r} twice")
    return Grid((*values, *named.values()), labels)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | jax.Array)


def _is_vector(value: Any) -> bool:
    return _is_array(value) and value.ndim == 1


def is_plain(value: Any) -> bool:
    """Whether `value` can stand for itself in a coordinate."""
    return isinstance(value, bool | int | float | str)


def label(value: Any) -> Any:
    """`value` if it is a number or a string, and otherwise the name of its kind."""
    if is_plain(value):
        return value
    return "None" if value is None else getattr(value, "__name__", type(value).__name__)


def parts(value: Any) -> dict[str, Any]:
    """The fields of a dataclass or NamedTuple, or the entries of a container, by name."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Grid):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    if isinstance(value, tuple | list):
        names = getattr(value, "_fields", None) or map(str, range(len(value)))
        return dict(zip(names, value, strict=True))
    return {str(name): x for name, x in value.items()} if isinstance(value, dict) else {}


def _with_parts(value: Any, new: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return dict(zip(value, new.values(), strict=True))
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(new.values())
    return dataclasses.replace(value, **new)


def holds_grid(value: Any) -> bool:
    """Whether `value` is a grid or has one in it, at any depth."""
    return isinstance(value, Grid) or any(map(holds_grid, parts(value).values()))


def expand(value: Any, path: tuple[str, ...] = ()) -> list[tuple[Choices, Any]]:
    """Every way to put one value in place of each grid. Constructors check each result."""
    if isinstance(value, Grid):
        return [
            ({path: name} | choices, option)
            for name, given in zip(value.labels, value.values, strict=True)
            for choices, option in expand(given, path)
        ]
    if not holds_grid(value):
        return [({}, value)]
    options = {name: expand(part, (*path, name)) for name, part in parts(value).items()}
    return [
        (
            {at: name for choices, _ in combination for at, name in choices.items()},
            _with_parts(value, dict(zip(options, (x for _, x in combination), strict=True))),
        )
        for combination in itertools.product(*options.values())
    ]


def unless_swept(check: Callable[[Any], None]) -> Callable[[Any], None]:
    """A `__post_init__` that waits until `expand` has replaced every grid."""

    @functools.wraps(check)
    def wrapped(self: Any) -> None:
        if not holds_grid(self):
            check(self)

    return wrapped


def _as_typed(number: Any) -> Any:
    """A Python number. A float32 becomes the decimal that was typed, which `sel` can then find."""
    scalar = np.asarray(number)[()]
    return float(str(scalar)) if scalar.dtype.kind == "f" else scalar.item()
