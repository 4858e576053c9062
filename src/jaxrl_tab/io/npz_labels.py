"""Labels as JSON that keeps their types."""

import dataclasses
import json
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxrl_tab.errors import ModelError
from jaxrl_tab.mdp import Labels


def encode(labels: Labels) -> tuple[dict[str, Any], list[str]]:
    """The JSON value of `labels`, and the types that it could keep only as text."""
    lost: set[str] = set()

    def value(label: Any) -> Any:
        if isinstance(label, np.number | np.bool_ | np.str_):
            label = label.item()
        if label is None or type(label) in (str, int, float, bool):
            return label
        if isinstance(label, tuple):
            return [value(part) for part in label]
        if isinstance(label, frozenset):
            return {"frozenset": [value(part) for part in label]}
        if isinstance(label, range):
            return {"range": [label.start, label.stop, label.step]}
        if isinstance(label, bytes):
            return {"bytes": label.hex()}
        lost.add(type(label).__name__)
        return int(label) if isinstance(label, int) else str(label)

    encoded = {axis.name: value(getattr(labels, axis.name)) for axis in dataclasses.fields(labels)}
    return encoded, [f"the type of the {name} labels" for name in sorted(lost)]


def decode(stored: Any) -> Labels:
    """The labels in an array of JSON bytes."""
    if stored is None:
        return Labels()
    try:
        return Labels(**{axis: _label(x) for axis, x in json.loads(stored.tobytes()).items()})
    except (ValueError, TypeError, AttributeError, RecursionError) as cause:
        raise ModelError(f"the labels cannot be read: {cause}") from None


def _label(value: Any) -> Any:
    match value:
        case list():
            return tuple(map(_label, value))
        case {"frozenset": parts}:
            return frozenset(map(_label, parts))
        case {"range": bounds}:
            return range(*bounds)
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case Hashable():
            return value
    raise ValueError(f"{value!r} is no label")
