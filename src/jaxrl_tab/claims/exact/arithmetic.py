"""JAX's arithmetic primitives, on NumPy arrays. Reals are exact numbers in arrays of objects."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from flint import acb, arb, fmpq

from jaxrl_tab.claims.exact import numbers as n
from jaxrl_tab.claims.exact.numbers import ONE, ZERO, UndecidedError

Rule = Callable[..., Any]


def each(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function` on every element, as an array of objects."""
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def is_real(dtype: Any) -> bool:
    """Whether arrays of this dtype hold exact numbers here."""
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def _elementwise(real: Rule, whole: Rule | None = None) -> Rule:
    def rule(*arrays: Any, **_: Any) -> Any:
        if any(x.dtype == object for x in arrays):
            return each(real, *arrays)
        return NotImplemented if whole is None else whole(*arrays)

    return rule


def _log_add_exp(x: Any, y: Any) -> Any:
    return n.log(n.add(n.exp(x), n.exp(y)))


def _remainder(x: Any, y: Any) -> Any:
    return n.sub(x, n.mul(y, n.truncate(n.div(x, y))))


_ELEMENTWISE: dict[str, tuple[Any, ...]] = {
    "add": (n.add, np.add),
    "add_any": (n.add, np.add),
    "sub": (n.sub, np.subtract),
    "mul": (n.mul, np.multiply),
    "div": (n.div,),
    "rem": (_remainder,),
    "neg": (operator.neg, np.negative),
    "abs": (abs, np.abs),
    "sign": (lambda x: n.constant(np.float64(n.sign(x))), np.sign),
    "max": (n.maximum, np.maximum),
    "min": (n.minimum, np.minimum),
    "clamp": (lambda low, x, high: n.minimum(n.maximum(x, low), high),),
    "and": (None, np.bitwise_and),
    "or": (None, np.bitwise_or),
    "xor": (None, np.bitwise_xor),
    "not": (None, np.invert),
    "floor": (n.floor,),
    "ceil": (lambda x: -n.floor(-x),),
    "is_finite": (lambda x: type(x) is not float,),
    "real": (lambda x: x.real if type(x) is acb else x,),
    "imag": (lambda x: x.imag if type(x) is acb else ZERO,),
    "square": (lambda x: n.mul(x, x), np.square),
    "pow": (lambda x, y: n.power(x, fmpq(y) if isinstance(y, int) else y),),
    "sqrt": (n.sqrt,),
    "rsqrt": (lambda x: n.div(ONE, n.sqrt(x)),),
    "cbrt": (lambda x: n.mul(fmpq(int(n.sign(x))), n.power(abs(x), fmpq(1, 3))),),
    "exp": (n.exp,),
    "exp2": (lambda x: n.power(fmpq(2), x),),
    "expm1": (n.smooth("expm1", ZERO, -ONE, math.inf),),
    "log": (n.log,),
    "log2": (lambda x: n.div(n.log(x), n.log(fmpq(2))),),
    "log1p": (lambda x: n.log(n.add(ONE, x)),),
    "logistic": (lambda x: n.div(ONE, n.add(ONE, n.exp(-x))),),
    "tanh": (n.smooth("tanh", ZERO, -ONE, ONE),),
    "sinh": (n.smooth("sinh", ZERO, -math.inf, math.inf),),
    "cosh": (n.smooth("cosh", ONE, math.inf, math.inf),),
    "erf": (n.smooth("erf", ZERO, -ONE, ONE),),
    "erfc": (n.smooth("erfc", ONE, fmpq(2), ZERO),),
    "erf_inv": (n.smooth("erfinv", ZERO, math.nan, math.nan),),
    "cos": (n.smooth("cos", ONE, math.nan, math.nan),),
    "lgamma": (n.smooth("lgamma", math.inf, math.inf, math.inf),),
    "digamma": (n.smooth("digamma", None, math.nan, math.inf),),
    **{x: (n.smooth(x, ZERO, math.nan, math.nan),) for x in ("sin", "tan", "asin", "atan")},
    **{
        name: (n.compare(getattr(operator, name)), getattr(operator, name))
        for name in ("lt", "le", "gt", "ge", "eq", "ne")
    },
}

_FOLDS: dict[str, tuple[Any, Any, Any]] = {
    "sum": (n.add, np.add, ZERO),
    "prod": (n.mul, np.multiply, ONE),
    "max": (n.maximum, np.maximum, -math.inf),
    "min": (n.minimum, np.minimum, math.inf),
    "or": (None, np.bitwise_or, None),
    "and": (None, np.bitwise_and, None),
    "logsumexp": (_log_add_exp, None, None),
}


def _last(x: Any, axes: Any) -> Any:
    """`x` with `axes` merged into one last axis."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    merged = math.prod(x.shape[axis] for axis in axes)
    return x.transpose([*kept, *axes]).reshape([*(x.shape[axis] for axis in kept), merged])


def _reduce(fold: str, x: Any, *, axes: Any, **_: Any) -> Any:
    real, whole, identity = _FOLDS[fold]
    if x.dtype != object:
        return whole.reduce(x, tuple(axes))
    function: Any = np.frompyfunc(real, 2, 1)
    return function.reduce(_last(x, axes), -1, initial=identity)


def _accumulate(fold: str, x: Any, *, axis: int, reverse: bool) -> Any:
    real, whole, _ = _FOLDS[fold]
    function: Any = np.frompyfunc(real, 2, 1) if x.dtype == object else whole
    flip = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    return flip(function.accumulate(flip(x), axis))


def _precedes(x: Any, y: Any) -> int:
    """The order of a sort, in which NaN comes last."""
    if isinstance(x, int | np.generic):
        return int(x > y) - int(x < y)
    if n.is_nan(x) or n.is_nan(y):
        return n.is_nan(x) - n.is_nan(y)
    return n.less(y, x) - n.less(x, y)


def _in_order(relation: Callable[[int, int], bool], x: Any, y: Any) -> Any:
    return each(lambda x, y: relation(_precedes(x, y), 0), x, y)


def _order(*keys: Any, descending: bool = False) -> Any:
    """The stable order along the last axis, by each of the `keys` in turn."""
    order = np.empty(keys[0].shape, int)
    for row in np.ndindex(order.shape[:-1]):
        ranks = [[functools.cmp_to_key(_precedes)(x) for x in key[row]] for key in keys]
        entries = list(zip(*ranks, strict=True))
        order[row] = sorted(range(len(entries)), key=entries.__getitem__, reverse=descending)
    return order


def _sort(*arrays: Any, dimension: int, num_keys: int, **_: Any) -> Any:
    moved = [np.moveaxis(x, dimension, -1) for x in arrays]
    order = _order(*moved[:num_keys])
    return [np.moveaxis(np.take_along_axis(x, order, -1), -1, dimension) for x in moved]


def _top_k(x: Any, *, k: int, axis: int = -1, **_: Any) -> Any:
    order = np.moveaxis(_order(np.moveaxis(x, axis, -1), descending=True)[..., :k], -1, axis)
    return [np.take_along_axis(x, order, axis), order]


def _position(name: str, x: Any, *, axes: Any, **_: Any) -> Any:
    if x.dtype == object:
        # Losers may tie among themselves, so only the winner is compared with each.
        x = _last(x, axes)
        best = np.asarray(_reduce(name, x, axes=[x.ndim - 1]), object)[..., None]
        return each(lambda x, y: _precedes(x, y) == 0, x, best).astype(bool).argmax(-1)
    return getattr(x, f"arg{name}")(axes[0])


def dot(left: Any, right: Any, *, dimension_numbers: Any, **_: Any) -> Any:
    """`lax.dot_general`."""
    if left.dtype != object and right.dtype != object:
        return NotImplemented
    summed, batch = dimension_numbers
    shapes, tables = [], []
    for x, own, shared in zip((left, right), summed, batch, strict=True):
        x = _last(np.moveaxis(_to_real(x), [*shared, *own], _ends(shared, own)), _tail(x, own))
        shapes.append(x.shape[len(shared) : -1])
        tables.append(x)
    rank = len(batch[0])
    first = np.expand_dims(tables[0], tuple(range(-1 - len(shapes[1]), -1)))
    second = np.expand_dims(tables[1], tuple(range(rank, rank + len(shapes[0]))))
    products = each(n.mul, first, second)
    return _reduce("sum", products, axes=[products.ndim - 1])


def _ends(first: Any, last: Any) -> list[int]:
    return [*range(len(first)), *range(-len(last), 0)]


def _tail(x: Any, axes: Any) -> list[int]:
    return list(range(x.ndim - len(axes), x.ndim))


def _to_real(x: Any) -> Any:
    return x if x.dtype == object else each(lambda x: fmpq(int(x)), x)


def _to_whole(x: Any, dtype: Any) -> int:
    limits = np.iinfo(dtype)
    if type(x) is float or not limits.min - 1 < n.approximate(x) < limits.max + 1:
        raise UndecidedError("a number is too large for the integer that it is cast to")
    return int(n.truncate(x))


def _convert(x: Any, *, new_dtype: Any, **_: Any) -> Any:
    if is_real(new_dtype):
        return _to_real(x)
    if x.dtype != object:
        return x
    return each(lambda x: n.sign(x) != 0 if new_dtype == np.bool_ else _to_whole(x, new_dtype), x)


def _bitcast(x: Any, *, new_dtype: Any) -> Any:
    if x.dtype == object:
        raise UndecidedError("the claim reads the bits of a float")
    if np.dtype(new_dtype).itemsize != x.dtype.itemsize or not is_real(new_dtype):
        return NotImplemented
    floats = x.view(new_dtype)
    return each(lambda x: fmpq(*x.as_integer_ratio()) if math.isfinite(x) else x, floats)


def _integer_power(x: Any, *, y: int) -> Any:
    return each(lambda x: n.power(x, fmpq(y)), x) if x.dtype == object else NotImplemented


def _round(x: Any, *, rounding_method: Any) -> Any:
    return each(lambda x: n.nearest(x, to_even=bool(rounding_method)), x)


def _next_after(x: Any, y: Any) -> Any:
    return each(lambda x: x if type(x) is float else arb(x) * arb(1, 2.0**-50), x)


RULES: dict[str, Rule] = {
    **{name: _elementwise(*functions) for name, functions in _ELEMENTWISE.items()},
    **{f"reduce_{fold}": functools.partial(_reduce, fold) for fold in _FOLDS},
    **{f"cum{fold}": functools.partial(_accumulate, fold) for fold in _FOLDS},
    **{f"arg{name}": functools.partial(_position, name) for name in ("max", "min")},
    **{f"{x}_to": functools.partial(_in_order, getattr(operator, x)) for x in ("eq", "le", "lt")},
    "bitcast_convert_type": _bitcast,
    "convert_element_type": _convert,
    "dot_general": dot,
    "integer_pow": _integer_power,
    "nextafter": _next_after,
    "round": _round,
    "sort": _sort,
    "top_k": _top_k,
}
