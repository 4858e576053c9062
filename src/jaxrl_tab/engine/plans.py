"""All that a call of the engine works out from shapes alone, remembered from call to call.

With a small model, working it out takes several times as long as the compiled code does.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tab import memory
from jaxrl_tab.engine.cores import CoreJob
from jaxrl_tab.engine.devices import DeviceJob
from jaxrl_tab.engine.jobs import Job
from jaxrl_tab.engine.kernels import Kernel
from jaxrl_tab.engine.progress import Progress
from jaxrl_tab.engine.windows import Batch, Positions, Signature, host_rows, host_window
from jaxrl_tab.engine.workers import BRIEF_WORK, share_out
from jaxrl_tab.errors import TooLargeError
from jaxrl_tab.precision import float64


class Order(NamedTuple):
    """What is asked of the engine, beside the kernel and its arguments."""

    shape: tuple[int, ...]
    chosen: int | None  # how many members run, if not all
    work: float
    chunk_size: int | None
    on_device: bool


class Plan:
    """A job, and how to cut a batch for it. Its methods give the leaves of the results."""

    def __init__(
        self, kernel: Kernel, structure: Any, types: tuple[Any, ...], order: Order
    ) -> None:
        shape, chosen, work, chunk_size, on_device = order
        if math.prod(shape) >= 2**31:
            raise TooLargeError(
                f"a batch of shape {shape} has 2**31 members or more; run it in parts"
            )
        self._batch = Batch(structure, types, shape, kernel.rank)
        leading = shape if chosen is None else (chosen,)
        self._total = total = math.prod(leading)
        # The cores of a CPU are shared by threads, and a result on a device must be on one.
        is_shared = kernel.strategy == "vmap" and not on_device
        devices = min(jax.local_device_count(), total) if is_shared else 1
        self.job = _cached_job(kernel, self._batch.signature, devices)
        memory.require_room(
            total * self.job.result_bytes,
            f"the result for a batch of shape {shape}",
            "ask for fewer members, seeds or records at a time",
        )
        self._width = self.job.width(self._batch, total, chunk_size)
        self._step, self._workers = self.job.schedule(self._width, total, work)
        self._is_brief = total * work < BRIEF_WORK
        self._shapes = [leading + x.shape for x in self.job.results]
        self._dtypes = [x.dtype for x in self.job.results]

    def zeros(self) -> list[Any]:
        """Results without running anything."""
        return list(map(np.zeros, self._shapes, self._dtypes))

    def on_host(self, leaves: list[Any], positions: Positions, label: str | None) -> list[Any]:
        """Fill NumPy arrays chunk by chunk, so that the device never holds more than a few."""
        total, run = self._total, self.job.runner(self._batch, leaves, self._width)
        if self._is_brief and total <= self._step:
            return self._copied(run(positions))
        results = [memory.aligned_empty((total, *x.shape), x.dtype) for x in self.job.results]

        def fill(start: int, stop: int) -> None:
            parts = self.job.unpacked(run(positions[start:stop]), stop - start)
            for result, part in zip(results, parts, strict=True):
                result[start:stop] = part.reshape(len(part), *result.shape[1:])

        progress = None if self._is_brief else Progress(label, total)
        share_out(fill, total, self._step, self._workers, progress)
        return list(map(np.reshape, results, self._shapes))

    def on_device(self, leaves: list[Any], positions: Positions) -> list[Any]:
        """Join the chunks where they are."""
        total, width = self._total, self._width
        run = self.job.runner(self._batch, leaves, width)
        chunks = [run(positions[start : start + width]) for start in range(0, total, width)]
        parts = zip(zip(*chunks, strict=True), self._shapes, strict=True)
        return [jax.numpy.concatenate(x)[:total].reshape(shape) for x, shape in parts]

    def repeated(self, shared: list[Any], label: str | None) -> Callable[[list[Any]], Any]:
        """The results for the whole batch, as a function of the batched leaves."""
        unflatten, members = self.job.structure.unflatten, range(self._total)

        def in_chunks(leaves: list[Any]) -> Any:
            with float64():
                return unflatten(self.on_host(leaves + shared, members, label))

        if not (self._is_brief and self._total <= self._step):
            return in_chunks
        compiled, batch = self.job.compiled(self._width), self._batch
        rows, *piece = batch.piece(members, self._width, in_order=False)
        windows = list(zip(batch.varying, rows, strict=True))

        def at_once(leaves: list[Any]) -> Any:
            leaves = leaves + shared
            for i, own in windows:
                leaves[i] = host_window(host_rows(leaves[i], batch.rank), own, self._width)
            with float64():
                return unflatten(self._copied(compiled(leaves, *piece)))

        return at_once

    def _copied(self, chunk: list[Any]) -> list[Any]:
        parts = zip(self.job.unpacked(chunk, self._total), self._dtypes, self._shapes, strict=True)
        return [x.astype(dtype, "C").reshape(shape) for x, dtype, shape in parts]


cached_plan = functools.lru_cache(maxsize=16)(Plan)


# A compiled job holds hundreds of memory maps, and Linux ends a process at about 65,000.
@functools.lru_cache(maxsize=64)
def _cached_job(kernel: Kernel, signature: Signature, devices: int) -> Job:
    if kernel.strategy == "map":
        return CoreJob(kernel, signature)
    return DeviceJob(kernel, signature, devices)


def forget() -> None:
    """Drop every plan and all compiled code, so that the next call is traced anew."""
    cached_plan.cache_clear()
    _cached_job.cache_clear()
