"""A job on a CPU: members run one by one, each in the cache of its core, and stop by themselves."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.engine import one_kernel, packing
from jaxrl_tab.engine.jobs import Job, Runner
from jaxrl_tab.engine.kernels import entry
from jaxrl_tab.engine.windows import Batch, Positions, host_rows, host_window
from jaxrl_tab.engine.workers import BRIEF_WORK
from jaxrl_tab.hardware import core_count

_GROWTH = 8  # From one width to the next, and the most calls that a narrow one makes.
_CHUNK_BYTES = 4e6  # of the results of one call
_PADDED_BYTES = 2e6  # Up to this size, copying a batch costs less than a call for each part would.
_BLOCK_BYTES = 2e5  # A block of members stays in a core's cache.
_BLOCK_MEMBERS = 32
_SPLIT_BYTES = 2e6  # From this size, XLA may split one member's loops among the cores.
_CALL_WORK = 4e6  # Below this, a call's own cost shows.
_INLINE_WORK = 1e6  # Below this, waking a thread takes longer than the job.
_CHUNKS_PER_CORE = 4  # Members differ in cost, so spare chunks even the load.


class CoreJob(Job):
    """Each call loops over some members, and each core takes calls in turn."""

    @functools.cached_property
    def _block(self) -> int:
        """Small members are gathered this many at a time before they run.

        XLA makes one kernel of a loop only if its arrays are small, and a loop of a fixed size
        rounds alike in any batch.
        """
        if 4 * self.footprint > _BLOCK_BYTES:
            return self.kernel.lanes
        return 1 << int(math.log2(min(_BLOCK_BYTES / self.footprint, _BLOCK_MEMBERS)))

    def width(self, batch: Batch, total: int, asked: int | None) -> int:
        """Unused places cost next to nothing, so a part of a batch shares the whole's code."""
        width = self._block
        if asked is not None:
            return math.ceil(min(asked, batch.size) / width) * width
        while batch.size > width * _GROWTH:
            wider = width * _GROWTH
            is_copied = wider * _GROWTH > batch.fewest_rows
            if wider * self.result_bytes > _CHUNK_BYTES or (
                is_copied and wider * self.varying_bytes > _PADDED_BYTES
            ):
                break
            width = wider
        return width

    def schedule(self, width: int, total: int, work: float) -> tuple[int, int]:
        """The compiled loop takes any count up to its width, so a longer job needs no new code."""
        if total == 1 or total * work < _INLINE_WORK:
            return width, 1
        cores = core_count()
        share = max(total / _CHUNKS_PER_CORE / cores, _CALL_WORK / work)
        most = max(min(share, total / cores, BRIEF_WORK / work), self.kernel.lanes)
        return min(width, 2 ** math.ceil(math.log2(most))), cores

    def runner(self, batch: Batch, leaves: list[Any], width: int) -> Runner:
        """Each call gets a view of its members where it can, and else a copy."""
        compiled = self.compiled(width)
        ready = batch.with_shared_moved(leaves)
        for i in batch.varying:
            ready[i] = host_rows(ready[i], batch.rank)

        def run(positions: Positions) -> list[Array]:
            piece, own = batch.piece(positions, width, in_order=False), ready.copy()
            for i, rows in zip(batch.varying, piece.rows, strict=True):
                own[i] = host_window(own[i], rows, width)
            return compiled(own, piece.slots, piece.size)  # type: ignore[no-any-return]

        return run

    def unpacked(self, chunk: list[Array], count: int) -> list[Any]:
        """The narrowest calls may have packed their results."""
        if len(chunk) == len(self.results):
            return super().unpacked(chunk, count)
        rows = np.asarray(chunk[0])
        return [rows[:count, columns] for columns in self._columns]

    @functools.cached_property
    def _columns(self) -> list[slice]:
        return packing.columns(self.results)

    def _jitted(self) -> Any:
        whole = functools.partial(one_kernel.call, self._chunk)
        return jax.jit(whole if self.kernel.fused else self._chunk)

    def _options(self) -> dict[str, Any]:
        if self.kernel.fused or getattr(self.kernel.function, "fuses_loops", False):
            return one_kernel.COMPILER_OPTIONS
        if self.footprint < _SPLIT_BYTES:
            return {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
        return {}

    def _chunk(self, leaves: list[Any], slots: Any, count: Any) -> list[Any]:
        axes, lanes, block = self.signature.axes, self.kernel.lanes, self._block
        packs = self.kernel.fused and len(slots) == block and packing.can_pack(self.results)

        def take(slot: Array) -> tuple[Any, tuple[Array, ...]]:
            rows = [entry(x, slot[axes + i]) for i, x in enumerate(self._varying(leaves))]
            return self._member(leaves, rows), tuple(slot[:axes])

        def apply(taken: list[Any]) -> list[Any]:
            members, indices = map(list, zip(*taken, strict=True))
            results: list[Any] = self.kernel.apply(members, self._shared(leaves), indices)
            return list(map(packing.packed, results)) if packs else results

        if block == lanes:
            results = _each(lambda group: apply(list(map(take, group))), slots, count, lanes)
            return jax.tree.leaves(results)

        def run_block(inputs: list[Any]) -> list[Any]:
            ((own, left),) = inputs
            gathered = jax.vmap(take)(own), own  # `own` gives a length even if nothing is taken.
            return [_each(lambda group: apply([x for x, _ in group]), gathered, left, lanes)]

        if len(slots) == block:
            return jax.tree.leaves(run_block([(slots, count)]))
        blocks = slots.reshape(-1, block, slots.shape[1])
        left = jnp.minimum(count - block * jnp.arange(len(blocks), dtype=count.dtype), block)
        results = _each(run_block, (blocks, left), (count + block - 1) // block, 1)
        return [x.reshape(len(slots), *x.shape[2:]) for x in jax.tree.leaves(results)]


def _each(function: Callable[[list[Any]], list[Any]], inputs: Any, count: Array, lanes: int) -> Any:
    """`lax.map` over `lanes` entries at a time, which stops after `count` entries."""

    @jax.jit
    def results(first: Array) -> list[Any]:
        return function(
            [jax.tree.map(lambda x, i=i: entry(x, first + i), inputs) for i in range(lanes)]
        )

    def store(group: Array, stored: Any) -> Any:
        put = functools.partial(
            lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False
        )
        for i, result in enumerate(results(lanes * group)):
            stored = jax.tree.map(functools.partial(put, index=lanes * group + i), stored, result)
        return stored

    length = len(jax.tree.leaves(inputs)[0])
    shapes = results.eval_shape(count)[0]
    empty = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), shapes)
    return lax.fori_loop(jnp.int32(0), (count + lanes - 1) // lanes, store, empty)
