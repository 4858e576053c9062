"""The two ways to run a function of one member over a chunk of a batch, as pure JAX."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

# (one member of the batched arguments, the shared arguments, its index on each axis) -> pytree
MemberFunction = Callable[[Any, Any, tuple[Array, ...]], Any]


@dataclasses.dataclass(frozen=True)
class Kernel:
    """`function` on the members of a batch whose arrays have its first `rank` axes."""

    function: MemberFunction
    shape: tuple[int, ...]
    rank: int
    strategy: str

    def _index(self, position: Array) -> tuple[Array, ...]:
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return tuple(
            lax.rem(lax.div(position, jnp.int32(stride)), jnp.int32(size))
            for stride, size in zip(strides, self.shape, strict=True)
        )

    def take(self, batched: Any, position: Array) -> Any:
        """The member at one position of the flattened batch."""
        index = self._index(position)[: self.rank]

        def take_leaf(leaf: Array) -> Array:
            if all(size == 1 for size in leaf.shape[: self.rank]):
                return leaf.reshape(leaf.shape[self.rank :])
            return _entry(leaf, *index)

        return jax.tree.map(take_leaf, batched)

    @functools.cached_property
    def apply(self) -> Any:
        """`(member, shared, position) -> result`, traced once for its shapes and for its code."""
        return jax.jit(lambda member, shared, at: self.function(member, shared, self._index(at)))

    def member(self, batched: Any, shared: Any, position: Array) -> Any:
        """The result at one position of the flattened batch."""
        return self.apply(self.take(batched, position), shared, position)

    def chunk(self, batched: Any, shared: Any, positions: Array, count: Array, block: int) -> Any:
        """Results for `positions[:count]`; the entries after those mean nothing.

        The whole batch comes in and members are read in place, because a slice is a copy. Small
        members are first gathered `block` at a time: XLA makes one kernel of a loop only if its
        arrays are small, and a loop of a fixed size rounds alike in any batch.
        """
        if self.strategy == "vmap":
            return jax.vmap(self.member, (None, None, 0))(batched, shared, positions)
        if block == 1:
            return _each(lambda at: self.member(batched, shared, at), positions, count)

        def run_block(inputs: tuple[Array, Array]) -> Any:
            at, left = inputs
            members = jax.vmap(self.take, (None, 0))(batched, at)
            return _each(lambda x: self.apply(x[0], shared, x[1]), (members, at), left)

        blocks = positions.reshape(-1, block)
        left = jnp.minimum(count - block * jnp.arange(len(blocks), dtype=count.dtype), block)
        results = _each(run_block, (blocks, left), (count + block - 1) // block)
        return jax.tree.map(lambda x: x.reshape(len(positions), *x.shape[2:]), results)

    def whole(self, batched: Any, shared: Any) -> Any:
        """Results for the whole batch, differentiable, for use inside a caller's trace."""
        if not self.shape:
            return self.function(batched, shared, ())
        positions = jnp.arange(math.prod(self.shape), dtype=jnp.int32)
        member = functools.partial(self.member, batched, shared)
        side_by_side = self.strategy == "vmap"
        flat = jax.vmap(member)(positions) if side_by_side else lax.map(member, positions)
        return jax.tree.map(lambda x: x.reshape(*self.shape, *x.shape[1:]), flat)


def _entry(array: Array, *index: Array) -> Array:
    """`array[index]`. A slice is clamped to its array, so an axis of size 1 serves every index."""
    within = array.shape[len(index) :]
    start = (*index, *[jnp.int32(0)] * len(within))
    sizes = (1,) * len(index) + within
    return lax.dynamic_slice(array, start, sizes, allow_negative_indices=False).reshape(within)


def _each(function: Callable[[Any], Any], inputs: Any, count: Array) -> Any:
    """`lax.map` that stops after `count` entries."""

    @jax.jit
    def result(slot: Array) -> Any:
        return function(jax.tree.map(lambda x: _entry(x, slot), inputs))

    def store(slot: Array, results: Any) -> Any:
        put = functools.partial(lax.dynamic_update_index_in_dim, allow_negative_indices=False)
        return jax.tree.map(lambda all_, one: put(all_, one, slot, 0), results, result(slot))

    length = len(jax.tree.leaves(inputs)[0])
    shapes = result.eval_shape(count)
    empty = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), shapes)
    return lax.fori_loop(jnp.int32(0), count, store, empty)
