"""The threads that keep every core busy. XLA releases the GIL while it runs."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent import futures

from jaxrl_tab.engine.progress import Progress
from jaxrl_tab.precision import float64

_POLL_SECONDS = 0.1


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(_process: int) -> futures.ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return futures.ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="jaxrl_tab")


def share_out(
    work: Callable[[int, int], None], total: int, chunk: int, workers: int, progress: Progress
) -> None:
    """Call `work(start, stop)` on chunks that cover `range(total)`, each on a free worker.

    After an error or Ctrl-C no new chunk starts.
    """
    starts, lock, cancelled = iter(range(0, total, chunk)), threading.Lock(), threading.Event()
    done = 0

    def drain() -> None:
        nonlocal done
        with float64():
            while not cancelled.is_set():
                with lock:
                    start = next(starts, None)
                if start is None:
                    return
                stop = min(start + chunk, total)
                work(start, stop)
                with lock:
                    done += stop - start

    pending = {_pool(os.getpid()).submit(drain) for _ in range(workers)}
    try:
        while pending:
            finished, pending = futures.wait(pending, _POLL_SECONDS, futures.FIRST_EXCEPTION)
            for future in finished:
                future.result()
            progress.update(done)
    finally:
        cancelled.set()
        progress.close()
