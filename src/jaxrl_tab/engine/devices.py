"""Shares a chunk among the local devices. Each gets the whole batch and some of the positions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_AXIS = "members"


@functools.cache
def _mesh(devices: int) -> Mesh:
    return Mesh(np.array(jax.local_devices()[:devices]), (_AXIS,))


def replicated(leaves: list[Any], devices: int) -> list[Any]:
    """`leaves` with a copy on each of the first `devices` devices."""
    placed: list[Any] = jax.device_put(leaves, NamedSharding(_mesh(devices), PartitionSpec()))
    return placed


def sharded(function: Callable[..., Any], devices: int) -> Any:
    """`jit` of `function(leaves, positions, count)`, with the positions and results split up.

    Under `shard_map` each device runs its own loops to their end. If the compiler split them, the
    devices would have to agree at every iteration on whether to go on.
    """
    mesh, whole, split = _mesh(devices), PartitionSpec(), PartitionSpec(_AXIS)
    specs = whole, split, whole
    mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    return jax.jit(mapped, in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs))
