"""Loops and branches in forms that suit `vmap` and an accelerator."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax


def once[T](needed: Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if it is needed. Unlike `cond`, `vmap` skips it when no member needs it."""

    def run(carry: tuple[Array, T]) -> tuple[Array, T]:
        # Without the `cond`, XLA would move the work out of the loop, where it always runs.
        return jnp.array(False), lax.cond(carry[0], compute, lambda: carry[1])

    return lax.while_loop(lambda carry: carry[0], run, (jnp.asarray(needed), otherwise))[1]


def on_accelerator() -> bool:
    """Whether each test of a loop's condition makes the device wait for the host."""
    return jax.default_backend() != "cpu"


def while_in_bursts[T](
    going: Callable[[T], Array], step: Callable[[T], T], start: T, burst: int
) -> T:
    """`lax.while_loop`, which on an accelerator waits for its condition once in `burst` steps.

    The steps after the last are discarded, so the result is the same.
    """
    if burst == 1 or not on_accelerator():
        return lax.while_loop(going, step, start)

    def if_going(_: Array, now: T) -> T:
        wanted = going(now)
        return jax.tree.map(lambda x, y: jnp.where(wanted, x, y), step(now), now)  # type: ignore[no-any-return]

    return lax.while_loop(going, lambda now: lax.fori_loop(0, burst, if_going, now), start)
