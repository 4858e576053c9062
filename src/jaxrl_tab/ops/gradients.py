"""Derivatives of a fixed point that come from its equation, not from the search that found it."""

from collections.abc import Callable
from typing import Any

import jax


def with_gradient_of[T](value: T, exact: Callable[..., T], *arguments: Any) -> T:
    """`value`, differentiated as `exact(*arguments)`, which runs only if a derivative is taken.

    `exact` must get every traced array that it reads through `arguments`.
    """

    @jax.custom_jvp
    def attach(value: T, arguments: tuple[Any, ...]) -> T:
        return value

    @attach.defjvp
    def tangent(primals: Any, tangents: Any) -> tuple[T, T]:
        return attach(*primals), jax.jvp(exact, primals[1], tangents[1])[1]

    return attach(jax.lax.stop_gradient(value), arguments)
