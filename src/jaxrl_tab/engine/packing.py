"""A member's small results as one row of numbers, since each array of a call costs some 10 µs."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_MOST_NUMBERS = 512
_EXACT_IN_FLOAT64 = {np.dtype(x) for x in (bool, np.int32, np.float32, np.float64)}


def can_pack(types: list[Any]) -> bool:
    """Whether results of these types gain by it, and come back unchanged."""
    is_small = len(types) > 1 and sum(x.size for x in types) <= _MOST_NUMBERS
    return is_small and {x.dtype for x in types} <= _EXACT_IN_FLOAT64


def packed(results: Any) -> jax.Array:
    """The row. The barrier keeps the results rounding as they do unpacked."""
    leaves = jax.lax.optimization_barrier(jax.tree.leaves(results))
    return jnp.concatenate([x.ravel() for x in leaves], dtype=np.float64)


def columns(types: list[Any]) -> list[slice]:
    """Where each result lies in the row."""
    ends = itertools.accumulate((x.size for x in types), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))
