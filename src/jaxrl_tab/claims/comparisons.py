"""What a claim returns: two sides, and the precondition under which they are compared."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.errors import InputError


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """`left <= right`, or `left == right` where `identity`, in the elements where `where`.

    The arrays have one shape. `part` says which of the `parts` of `all_of` an element is from.
    """

    left: Array
    right: Array
    where: Array
    identity: Array
    part: Array
    parts: int = dataclasses.field(default=1, metadata={"static": True})

    def __bool__(self) -> bool:
        # `first and second` would check only one of the two.
        raise InputError(
            "a comparison has no truth value; read its .left and .right, "
            "or join several with claims.all_of"
        )


def at_most(left: Any, right: Any, *, where: Any = True) -> Comparison:
    """The claim `left <= right`, element by element. A lower bound is `at_most(bound, gain)`."""
    return _compare(left, right, where, identity=False)


def equal(left: Any, right: Any, *, where: Any = True) -> Comparison:
    """The claim `left == right`, element by element."""
    return _compare(left, right, where, identity=True)


def all_of(*comparisons: Comparison) -> Comparison:
    """The claim that every one of these holds. Their elements are laid end to end."""
    if not comparisons or not all(isinstance(x, Comparison) for x in comparisons):
        raise InputError("all_of takes one or more results of claims.at_most or claims.equal")
    *firsts, parts = itertools.accumulate((x.parts for x in comparisons), initial=0)
    numbered = (
        dataclasses.replace(x, part=x.part + first, parts=parts)
        for x, first in zip(comparisons, firsts, strict=True)
    )
    joined: Comparison = jax.tree.map(lambda *x: jnp.concatenate(x, axis=None), *numbered)
    return joined


def _compare(left: Any, right: Any, where: Any, *, identity: bool) -> Comparison:
    left, right, where = (jnp.asarray(x) for x in (left, right, where))
    if where.dtype != bool:
        raise InputError(f"where must be true or false, not {where.dtype}")
    if jnp.iscomplexobj(left) or jnp.iscomplexobj(right):
        raise InputError("the sides of a claim must be real; compare real and imaginary parts")
    shapes = f"left {left.shape}, right {right.shape} and where {where.shape}"
    try:
        left, right, where = jnp.broadcast_arrays(left, right, where)
    except ValueError:
        raise InputError(f"the shapes of a claim do not match: {shapes}") from None
    identities, part = jnp.full(left.shape, identity), jnp.zeros(left.shape, jnp.int32)
    return Comparison(left.astype(float), right.astype(float), where, identities, part)
