"""The numbers of an algorithm, which are traced, apart from the rest, which is compiled in."""

from typing import Any

import jax
import numpy as np

from jaxrl_tab.errors import InputError


def split_numbers(algo: Any) -> tuple[list[Any], Any]:
    """The numeric leaves, with `None` for the others; and all else, which is hashable."""
    leaves, structure = jax.tree.flatten(algo)
    numeric = [isinstance(x, jax.Array | np.ndarray | np.generic | int | float) for x in leaves]
    fixed = tuple(None if is_number else x for x, is_number in zip(leaves, numeric, strict=True))
    try:
        hash(fixed)
    except TypeError:
        raise InputError(
            f"{type(algo).__name__} must be a pytree (a NamedTuple, or a registered dataclass)"
        ) from None
    numbers = [x if is_number else None for x, is_number in zip(leaves, numeric, strict=True)]
    return numbers, (structure, fixed)


def with_numbers(rest: Any, numbers: list[Any]) -> Any:
    """The algorithm that `split_numbers` took apart."""
    structure, fixed = rest
    return structure.unflatten([x if y is None else y for x, y in zip(numbers, fixed, strict=True)])
