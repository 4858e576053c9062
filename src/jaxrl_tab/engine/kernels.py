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

    def member(self, batched: Any, shared: Any, position: Array) -> Any:
        """The result at one position of the flattened batch."""
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        index = tuple(
            lax.rem(lax.div(position, jnp.int32(stride)), jnp.int32(size))
            for stride, size in zip(strides, self.shape, strict=True)
        )

        def take(leaf: Array) -> Array:
            if not self.rank:
                return leaf
            own = tuple(
                i if n > 1 else 0 for i, n in zip(index[: self.rank], leaf.shape, strict=False)
            )
            return leaf.at[own].get(mode="promise_in_bounds", wrap_negative_indices=False)

        return self.function(jax.tree.map(take, batched), shared, index)

    @functools.cached_property
    def traced_member(self) -> Any:
        """`member` under `jit`, so that asking for its shapes and compiling it share one trace."""
        return jax.jit(lambda *arguments: self.member(*arguments))

    def __call__(self, batched: Any, shared: Any, positions: Array, count: Array) -> Any:
        """Results for `positions[:count]`; the entries after those mean nothing.

        The whole batch comes in and each member is read in place, because a slice is a copy.
        """
        member = self.traced_member
        if self.strategy == "vmap":
            return jax.vmap(member, (None, None, 0))(batched, shared, positions)

        def store(slot: Array, results: Any) -> Any:
            result = member(batched, shared, lax.dynamic_index_in_dim(positions, slot, 0, False))
            return jax.tree.map(
                lambda all_, one: lax.dynamic_update_index_in_dim(all_, one, slot, 0),
                results,
                result,
            )

        shapes = jax.eval_shape(member, batched, shared, positions[0])
        empty = jax.tree.map(lambda x: jnp.zeros((len(positions), *x.shape), x.dtype), shapes)
        return lax.fori_loop(0, count, store, empty)

    def whole(self, batched: Any, shared: Any) -> Any:
        """Results for the whole batch, differentiable, for use inside a caller's trace."""
        if not self.shape:
            return self.function(batched, shared, ())
        positions = jnp.arange(math.prod(self.shape), dtype=jnp.int32)

        def member(position: Array) -> Any:
            return self.member(batched, shared, position)

        flat = (
            jax.vmap(member)(positions) if self.strategy == "vmap" else lax.map(member, positions)
        )
        return jax.tree.map(lambda x: x.reshape(*self.shape, *x.shape[1:]), flat)
