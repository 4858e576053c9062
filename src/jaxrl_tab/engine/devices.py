"""Shares a chunk among the local devices. Each gets some of its members."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_AXIS = "members"
_WHOLE, _SPLIT = PartitionSpec(), PartitionSpec(_AXIS)


@functools.cache
def _mesh(devices: int) -> Mesh:
    return Mesh(np.array(jax.local_devices()[:devices]), (_AXIS,))


def _specs(split: list[bool]) -> list[PartitionSpec]:
    return [_SPLIT if is_split else _WHOLE for is_split in split]


def _shardings(specs: Any, devices: int) -> Any:
    return jax.tree.map(functools.partial(NamedSharding, _mesh(devices)), specs)


def placed(leaves: list[Any], split: list[bool], devices: int) -> list[Any]:
    """`leaves` on the first `devices` devices: in parts if `split`, and else a copy on each."""
    moved: list[Any] = jax.device_put(leaves, _shardings(_specs(split), devices))
    return moved


def sharded(function: Callable[..., Any], split: list[bool], devices: int) -> Any:
    """`jit` of `function(leaves, slots, count)`, with the members and their results split up.

    Under `shard_map` each device runs its own loops to their end. If the compiler split them, the
    devices would have to agree at every iteration on whether to go on.
    """
    mesh, specs = _mesh(devices), (_specs(split), _SPLIT, _WHOLE)
    mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False)
    return jax.jit(mapped, in_shardings=_shardings(specs, devices))
