"""Keys that depend on an index and on nothing else, so a larger study extends a smaller one."""

import enum
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tab.errors import InputError


class Stream(enum.IntEnum):
    """Tags that keep the uses of one key independent. Their values fix every seeded result."""

    FAMILY = 1
    RUN = 2
    CLAIM = 3
    SIMULATION = 4


def checked_key(key: Any) -> Array:
    """One typed key, from `jax.random.key` or `jax.random.PRNGKey`."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    if dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key) and shape == ():
        typed: Array = key
        return typed
    if dtype == np.uint32 and np.ndim(key) == 1:
        return jax.random.wrap_key_data(key)
    found = repr(key) if shape is None else f"an array of {dtype} with shape {shape}"
    raise InputError(f"key must be one key, such as jax.random.key(0), not {found}")


def derive(key: Array, stream: Stream, *indices: Any) -> Array:
    """The key of one member or run of `stream`."""
    for data in (int(stream), *indices):
        key = jax.random.fold_in(key, data)
    return key


def run_key(key: Array, member: Any = 0, seed: Any = 0) -> Array:
    """The key of one run: step `t = 0, 1, ...` gets `fold_in(it, t)`.

    `member` is the MDP's position in the flattened batch.
    """
    return derive(key, Stream.RUN, member, seed)


def init_key(key: Array) -> Array:
    """The key for the `init` of the run with this key, as if it were step -1.

    `split(key)[t]` is `fold_in(key, t)`, so an `init` that split the run's own key would share its
    randomness with the first steps.
    """
    return jax.random.fold_in(key, np.uint32(2**32 - 1))


def strides(batch: tuple[int, ...]) -> list[np.int32]:
    """What `position` needs of a batch, as numbers that can be traced."""
    return [np.int32(math.prod(batch[axis + 1 :])) for axis in range(len(batch))]


def position(index: tuple[Array, ...], strides: list[Any]) -> Any:
    """A member's position in its flattened batch. Further axes of `index` do not count."""
    return sum(i * stride for i, stride in zip(index, strides, strict=False))
