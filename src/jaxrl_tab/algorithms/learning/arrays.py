"""Changes in place, in forms that XLA compiles into the loop around them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax


def put(table: Array, index: Any, value: Any) -> Array:
    """`table.at[index].set(value)` without a scatter, which would split a loop's kernel.

    `index` is one whole number or a tuple of them, each from 0 to below the size of its axis.
    """
    index = index if isinstance(index, tuple) else (index,)
    within = table.shape[len(index) :]
    start = [jnp.uint32(i) for i in (*index, *[0] * len(within))]
    entry = jnp.broadcast_to(jnp.asarray(value, table.dtype), (1,) * len(index) + within)
    return lax.dynamic_update_slice(table, entry, start, allow_negative_indices=False)


def repeat[T](count: Any, change: Callable[[Array, T], T], value: T) -> T:
    """`change(i, value)` for `i` below `count`, which may be a flag.

    Unlike `cond`, it copies no table, and `vmap` skips it when no member needs it.
    """
    return lax.fori_loop(jnp.int32(0), jnp.int32(count), change, value)


def when[T](flag: Any, change: Callable[..., T], value: T, *inputs: Any) -> T:
    """`change(value, *inputs)` if `flag`, and else `value`, with none of the work done for nothing.

    XLA moves out of a `repeat` all that does not depend on its counter, so it would run whatever
    the flag. The barrier ties `value` and `inputs` to that counter.
    """
    return repeat(flag, lambda i, x: change(*lax.optimization_barrier((i, x, *inputs))[1:]), value)
