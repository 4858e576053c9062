"""Cuts a batch into pieces of a few fixed widths, so that a new batch size needs no new code."""

import math
from typing import Any

import jax
import numpy as np

from jaxrl_tab import memory


class Batch:
    """The leaves of a batch, each of which leads with the first `rank` axes of `shape`.

    A leaf is `varying` unless all of those axes have size 1.
    """

    def __init__(self, leaves: list[Any], shape: tuple[int, ...], rank: int) -> None:
        self.shape, self._rank, self._leaves = shape, rank, leaves
        self.rows = [math.prod(np.shape(leaf)[:rank]) for leaf in leaves]
        self.varying = tuple(rows > 1 for rows in self.rows)
        if math.prod(shape) > 1:
            pairs = zip(leaves, self.varying, strict=True)
            self._leaves = [leaf if varies else moved_once(leaf) for leaf, varies in pairs]

    def types(self) -> tuple[Any, ...]:
        """The type of each leaf as if the batch had one member."""
        ones = (1,) * self._rank
        return tuple(
            own.update(shape=ones + own.shape[self._rank :], weak_type=False) if varying else own
            for own, varying in zip(map(jax.typeof, self._leaves), self.varying, strict=True)
        )

    def piece(self, positions: Any, width: int, on_host: bool) -> tuple[list[Any], Any]:
        """The leaves with `width` rows for each that varies, and a slot for each position.

        A slot has the position's index on each axis, and then its row in each varying leaf. On the
        host the rows are a view where they can be; otherwise they are gathered in order.
        """
        padded = np.full(width, positions[0], np.int32)
        padded[: len(positions)] = positions
        index = np.unravel_index(padded, self.shape) if self.shape else ()
        leaves, columns, known = list(self._leaves), list(index), dict[Any, Any]()
        for i in np.flatnonzero(self.varying):
            sizes = leaves[i].shape[: self._rank]
            if sizes not in known:
                known[sizes] = np.ravel_multi_index(index[: self._rank], sizes, mode="clip")
            is_plain = not jax.dtypes.issubdtype(leaves[i].dtype, jax.dtypes.extended)
            cut = _window if on_host and is_plain else _gathered
            leaves[i], rows = cut(leaves[i], self._rank, known[sizes])
            columns.append(rows)
        return leaves, np.array(columns if columns else padded[None], np.int32).T


def moved_once(leaf: Any) -> Any:
    """A leaf that all members share. Each call would copy a NumPy array to the device again."""
    return jax.device_put(leaf) if isinstance(leaf, np.ndarray) and leaf.size > 64 else leaf


def _window(leaf: Any, rank: int, rows: Any) -> tuple[Any, Any]:
    whole, width = np.asarray(leaf), len(rows)
    whole, low, high = whole.reshape(-1, *whole.shape[rank:]), rows.min(), rows.max() + 1
    if high - low <= width <= len(whole):
        # XLA copies a view that starts at an odd address, which a multiple of the width never does.
        start = min(
            low - low % width if low % width + high - low <= width else low, len(whole) - width
        )
        return whole[start : start + width], rows - start
    wanted, rows = np.unique(rows, return_inverse=True)
    window = memory.aligned_empty((width, *whole.shape[1:]), whole.dtype)
    np.take(whole, wanted, 0, window[: len(wanted)], mode="clip")
    return window, rows


def _gathered(leaf: Any, rank: int, rows: Any) -> tuple[Any, Any]:
    in_order = np.arange(len(rows))
    if rank == 1 and len(leaf) == len(rows) and (rows == in_order).all():
        return leaf, in_order
    return _take(leaf, np.int32(rows), rank), in_order


@jax.jit(static_argnums=2)
def _take(leaf: jax.Array, rows: jax.Array, rank: int) -> jax.Array:
    return leaf.reshape(-1, *leaf.shape[rank:]).at[rows].get(mode="promise_in_bounds")
