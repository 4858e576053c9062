"""A kernel for members of given types: its results' shapes, its widths and its compiled code."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np

from jaxrl_tab import memory
from jaxrl_tab.engine import one_kernel
from jaxrl_tab.engine.devices import placed, sharded
from jaxrl_tab.engine.kernels import Kernel, entry
from jaxrl_tab.engine.windows import Batch

_GROWTH = 8  # From one width to the next on a CPU, and the most calls that a narrow one makes.
_CHUNK_BYTES = 4e6  # of the results of one call
_PADDED_BYTES = 2e6  # Up to this size, copying a batch costs less than a call for each part would.
_BLOCK_BYTES = 2e5  # A block of members stays in a core's cache.
_BLOCK_MEMBERS = 32
_SPLIT_BYTES = 2e6  # From this size, XLA may split one member's loops among the cores.
_WORKING_COPIES = 6  # What `vmap` may hold at once, in members and their results.


def _int32(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


def _bytes(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


class Job:
    """Everything about a call of the engine but the values of its arguments and its batch's size.

    Choices that alter a member's code read the size of one member, so that it gives the same bits
    in any batch. `types` are those of a batch of one, and then those of the shared leaves.
    """

    def __init__(
        self,
        kernel: Kernel,
        structure: Any,
        types: tuple[Any, ...],
        varying: tuple[bool, ...],
        axes: int,
    ) -> None:
        self.kernel, self._arguments, self._axes = kernel, structure, axes
        self._types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types]
        self._varying = [i for i, varies in enumerate(varying) if varies]
        batched, shared = structure.unflatten(self._types)
        member = jax.tree.map(lambda x: x.update(shape=x.shape[kernel.rank :]), batched)
        self._one = [member] * kernel.lanes, shared, [(_int32(),) * axes] * kernel.lanes
        results = kernel.apply.eval_shape(*self._one)[0]
        self.results = jax.tree.leaves(results)
        self.structure: Any = jax.tree.structure(results)
        self.result_bytes = max(_bytes(results), 1)
        self.footprint = _bytes(member) + self.result_bytes
        self._own_bytes = _bytes([self._types[i] for i in self._varying])
        self._block = kernel.lanes
        if kernel.strategy == "map" and 4 * self.footprint <= _BLOCK_BYTES:
            self._block = 2 ** int(math.log2(min(_BLOCK_BYTES / self.footprint, _BLOCK_MEMBERS)))
        self.compiled = functools.cache(self._compile)

    def jaxpr(self, *, anew: bool) -> Any:
        """The code for one member: as it was traced, or `anew` with today's global variables."""
        kernel = dataclasses.replace(self.kernel) if anew else self.kernel
        return kernel.apply.trace(*self._one).jaxpr

    def program(self, width: int, devices: int = 1) -> tuple[Any, tuple[Any, ...]]:
        """The jitted function for up to `width` members, and the types of its arguments."""
        rank, types = self.kernel.rank, list(self._types)
        for i in self._varying:
            types[i] = types[i].update(shape=(width, *types[i].shape[rank:]))

        def flat(leaves: list[Any], slots: Any, count: Any) -> list[Any]:
            batched, shared = self._arguments.unflatten(leaves)
            own, structure = jax.tree.flatten(batched)
            own = [
                x if i in self._varying else x.reshape(x.shape[rank:]) for i, x in enumerate(own)
            ]

            def take(slot: Any) -> Any:
                if self.kernel.strategy == "vmap":
                    slot, rows = slot
                else:
                    rows = [
                        entry(own[i], slot[self._axes + j]) for j, i in enumerate(self._varying)
                    ]
                taken = dict(enumerate(own)) | dict(zip(self._varying, rows, strict=True))
                return jax.tree.unflatten(structure, taken.values()), tuple(slot[: self._axes])

            if self.kernel.strategy == "vmap":
                slots = slots, [own[i] for i in self._varying]
            return jax.tree.leaves(self.kernel.chunk(take, shared, slots, count, self._block))

        jitted = jax.jit(flat) if devices == 1 else sharded(flat, self._split(), devices)
        return jitted, (types, _int32(width, self._axes + len(self._varying) or 1), _int32())

    def _split(self) -> list[bool]:
        return [i in self._varying for i in range(len(self._types))]

    def _compile(self, width: int, devices: int) -> Any:
        options: dict[str, Any] = {}
        if getattr(self.kernel.function, "fuses_loops", False):
            options = one_kernel.COMPILER_OPTIONS
        elif self.kernel.strategy == "map" and self.footprint < _SPLIT_BYTES:
            options = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
        jitted, types = self.program(width, devices)
        code = one_kernel.equations(self.jaxpr(anew=False).jaxpr)
        if devices == 1 and any("callback" in x.primitive.name for x in code):
            # Compiled ahead, such a program would take a slow path of JAX at every call.
            return jax.jit(jitted, compiler_options=options)
        return jitted.lower(*types).compile(options)

    def width(self, batch: Batch, total: int, asked: int | None, devices: int) -> int:
        """The members of one call, from a short list of sizes that fit in memory."""
        if asked is not None:
            unit = self._block * devices
            return math.ceil(min(asked, math.prod(batch.shape)) / unit) * unit
        if self.kernel.strategy == "vmap":
            most = max(memory.device_bytes() / 4 / _WORKING_COPIES / self.footprint, 1)
            each = math.ceil(total / math.ceil(total / most / devices) / devices)
            grain = 2 ** max(each.bit_length() - 2, 0)  # 1, 2, 3, 4, 6, 8, 12, ...
            return math.ceil(each / grain) * grain * devices
        # Here unused places cost next to nothing, so a part of a batch shares the whole's code.
        width, shares, total = self._block, _GROWTH, math.prod(batch.shape)
        rows = min((rows for rows in batch.rows if rows > 1), default=total)
        while (
            total > width * shares
            and (wider := width * _GROWTH) * self.result_bytes <= _CHUNK_BYTES
        ):
            if wider * self._own_bytes > _PADDED_BYTES and wider * shares > rows:
                break
            width = wider
        return width

    def run(
        self, batch: Batch, shared: list[Any], width: int, devices: int, positions: Any
    ) -> list[Any]:
        """The results for up to `width` positions, followed by padding."""
        leaves, slots = batch.piece(positions, width, self.kernel.strategy == "map")
        leaves += shared
        if devices > 1:
            leaves = placed(leaves, self._split(), devices)
        results: list[Any] = self.compiled(width, devices)(leaves, slots, np.int32(len(positions)))
        return results


# A compiled job holds hundreds of memory maps, and Linux ends a process at about 65,000.
cached_job = functools.lru_cache(maxsize=64)(Job)
