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
    """`function` on members whose arrays lead with `rank` batch axes. It knows no batch's size.

    A function with `lanes` above 1 gets that many members at a time, in its method `together`.
    """

    function: MemberFunction
    rank: int
    strategy: str

    @property
    def lanes(self) -> int:
        """The members that one call of `apply` takes."""
        return getattr(self.function, "lanes", 1)

    @functools.cached_property
    def apply(self) -> Any:
        """`(members, shared, indices) -> results`, as lists, traced once for shapes and code."""

        def alone(members: list[Any], shared: Any, indices: list[Any]) -> list[Any]:
            return [self.function(members[0], shared, indices[0])]

        return jax.jit(alone if self.lanes == 1 else self.function.together)  # type: ignore[attr-defined]

    def chunk(
        self, take: Callable[[Any], Any], shared: Any, slots: Any, count: Array, block: int
    ) -> Any:
        """Results for the first `count` of `slots`; the entries after those mean nothing.

        `take(slot)` gives a member and its index. Small members are first gathered `block` at a
        time: XLA makes one kernel of a loop only if its arrays are small, and a loop of a fixed
        size rounds alike in any batch.
        """

        def apply(taken: list[Any]) -> list[Any]:
            members, indices = map(list, zip(*taken, strict=True))
            results: list[Any] = self.apply(members, shared, indices)
            return results

        if self.strategy == "vmap":
            return jax.vmap(lambda slot: apply([take(slot)])[0])(slots)
        if block == self.lanes:
            return _each(lambda group: apply(list(map(take, group))), slots, count, self.lanes)

        def run_block(inputs: list[Any]) -> list[Any]:
            own, left = inputs[0]
            return [
                _each(
                    lambda x: apply([y[0] for y in x]), (jax.vmap(take)(own), own), left, self.lanes
                )
            ]

        blocks = slots.reshape(-1, block, slots.shape[1])
        left = jnp.minimum(count - block * jnp.arange(len(blocks), dtype=count.dtype), block)
        results = _each(run_block, (blocks, left), (count + block - 1) // block, 1)
        return jax.tree.map(lambda x: x.reshape(len(slots), *x.shape[2:]), results)

    def whole(self, shape: tuple[int, ...], batched: Any, shared: Any) -> Any:
        """Results for a whole batch, differentiable, for use inside a caller's trace."""
        if not shape:
            return self.function(batched, shared, ())

        def member(index: tuple[Array, ...]) -> Any:
            taken = jax.tree.map(lambda leaf: entry(leaf, *index[: self.rank]), batched)
            return self.function(taken, shared, index)

        indices = tuple(jnp.indices(shape, jnp.int32).reshape(len(shape), math.prod(shape)))
        flat = jax.vmap(member)(indices) if self.strategy == "vmap" else lax.map(member, indices)
        return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), flat)


def entry(array: Array, *index: Array) -> Array:
    """`array[index]`. A slice is clamped to its array, so an axis of size 1 serves every index."""
    within = array.shape[len(index) :]
    if math.prod(array.shape[: len(index)]) == 1:
        return array.reshape(within)
    start = (*index, *[jnp.int32(0)] * len(within))
    sizes = (1,) * len(index) + within
    return lax.dynamic_slice(array, start, sizes, allow_negative_indices=False).reshape(within)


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
