"""How much memory there is, and host buffers that JAX takes over without a copy."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrl_tab.errors import TooLargeError
from jaxrl_tab.precision import float64

_ALIGNMENT = 64  # XLA's CPU client copies a buffer that is aligned less well.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def host_bytes() -> int:
    """The memory of this machine, or of this container if that is less."""
    limits = [2**40]
    if hasattr(os, "sysconf"):
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    texts = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if Path(path).exists()]
    return min(limits + [int(text) for text in texts if text.isdigit()])


def device_bytes() -> int:
    """The memory of the default device."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return int(stats.get("bytes_limit", host_bytes()))


def require_room(nbytes: float, what: str, way_out: str) -> None:
    """Refuse to make `what` if it is larger than memory."""
    if nbytes > host_bytes():
        raise TooLargeError(
            f"{what} needs {nbytes / 1e9:,.1f} GB of memory and this machine has "
            f"{host_bytes() / 1e9:,.1f} GB; {way_out}"
        )


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An uninitialised array that `adopt` can hand to a CPU device as it is."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes].view(dtype).reshape(shape)


def adopt(tree: Any) -> Any:
    """Move arrays that nobody will change again to the default device, keeping float64."""
    with float64():
        return jax.device_put(tree, may_alias=True)
