"""Work that is done only where it is needed."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax


def once[T](needed: Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if it is needed. Unlike `cond`, `vmap` skips it when no member needs it."""

    def run(carry: tuple[Array, T]) -> tuple[Array, T]:
        # Without the `cond`, XLA would move the work out of the loop, where it always runs.
        return jnp.array(False), lax.cond(carry[0], compute, lambda: carry[1])

    return lax.while_loop(lambda carry: carry[0], run, (jnp.asarray(needed), otherwise))[1]
