"""A kernel for arguments of given types: its results' shapes, its chunks and its compiled code."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from jaxrl_tab import memory
from jaxrl_tab.engine import one_kernel
from jaxrl_tab.engine.devices import sharded
from jaxrl_tab.engine.kernels import Kernel
from jaxrl_tab.engine.workers import core_count

_CHUNKS_PER_CORE = 4  # Members differ in cost, so spare chunks even the load.
_CHUNK_BYTES = 4e6
_BLOCK_BYTES = 2e5  # A block of members stays in a core's cache.
_BLOCK_MEMBERS = 32
_SPLIT_BYTES = 2e6  # From this size, XLA may split one member's loops among the cores.
_WORKING_COPIES = 6  # What `vmap` may hold at once, in members and their results.
_INLINE_WORK = 2e5  # Below this, waking a thread takes longer than the job.


def _int32(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


def _bytes(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


class Job:
    """Everything about a call of the engine that the values of its arguments do not change.

    Choices that alter the compiled code read the size of one member and never that of the batch,
    so that a member gives the same bits in any batch.
    """

    def __init__(
        self, kernel: Kernel, structure: Any, types: tuple[Any, ...], devices: int
    ) -> None:
        self.kernel, self.devices = kernel, devices
        self._arguments: Any = structure
        self._types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types]
        batched, shared = structure.unflatten(self._types)
        member = jax.eval_shape(kernel.take, batched, _int32())
        self._one = member, shared, _int32()
        results = kernel.apply.eval_shape(*self._one)
        self.results = jax.tree.leaves(results)
        self.structure: Any = jax.tree.structure(results)
        self.result_bytes = max(_bytes(results), 1)
        self.footprint = _bytes(member) + self.result_bytes
        self._block = 1
        if kernel.strategy == "map" and 4 * self.footprint <= _BLOCK_BYTES:
            self._block = min(int(_BLOCK_BYTES / self.footprint), _BLOCK_MEMBERS)
        self.compiled = functools.cache(self._compile)

    def jaxpr(self, *, anew: bool) -> Any:
        """The code for one member: as it was traced, or `anew` with today's global variables."""
        kernel = dataclasses.replace(self.kernel) if anew else self.kernel
        return kernel.apply.trace(*self._one).jaxpr

    def _padded(self, chunk: int) -> int:
        unit = self._block * self.devices
        return math.ceil(chunk / unit) * unit

    def lower(self, chunk: int) -> Any:
        """The program for up to `chunk` members."""

        def flat(leaves: list[Any], positions: Any, count: Any) -> list[Any]:
            batched, shared = self._arguments.unflatten(leaves)
            results = self.kernel.chunk(batched, shared, positions, count, self._block)
            return jax.tree.leaves(results)

        jitted = jax.jit(flat) if self.devices == 1 else sharded(flat, self.devices)
        return jitted.lower(self._types, _int32(self._padded(chunk)), _int32())

    def _compile(self, chunk: int) -> Any:
        options: dict[str, Any] = {}
        if getattr(self.kernel.function, "fuses_loops", False):
            options = one_kernel.COMPILER_OPTIONS
        elif self.kernel.strategy == "map" and self.footprint < _SPLIT_BYTES:
            options = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
        return self.lower(chunk).compile(options)

    def chunk_size(self, work: float) -> int:
        """The members of one call: few enough to fit in memory and to be shared among the cores."""
        total = math.prod(self.kernel.shape)
        if self.kernel.strategy == "vmap":
            most = max(int(memory.device_bytes() / 4 / _WORKING_COPIES / self.footprint), 1)
            return math.ceil(total / math.ceil(total / most / self.devices))
        shares = 1 if total * work < _INLINE_WORK else _CHUNKS_PER_CORE * core_count()
        return max(min(math.ceil(total / shares), int(_CHUNK_BYTES / self.result_bytes)), 1)

    def run(self, leaves: list[Any], chunk: int, positions: Any) -> list[Any]:
        """The results for up to `chunk` positions, followed by padding."""
        padded = np.full(self._padded(chunk), positions[0], np.int32)
        padded[: len(positions)] = positions
        results: list[Any] = self.compiled(chunk)(leaves, padded, np.int32(len(positions)))
        return results


# A compiled job holds hundreds of memory maps, and Linux ends a process at about 65,000.
cached_job = functools.lru_cache(maxsize=64)(Job)
