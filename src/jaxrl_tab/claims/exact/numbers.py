"""Real numbers without rounding.

A number is a fraction (`fmpq`), an interval that is sure to contain it (`arb`), or a Python float
if it is infinite or NaN. A comparison that the intervals leave open raises `UndecidedError`.
"""

import contextlib
import functools
import math
import operator
import threading
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq

_PRECISION = 512  # bits of an interval's midpoint
_PRECISION_LOCK = threading.RLock()  # FLINT has one precision for the whole process.
ZERO, ONE = fmpq(0), fmpq(1)
_LONGEST_BITS = 8192  # A longer fraction becomes an interval, or iterations would never end.
_ROUNDOFFS = frozenset(2.0**power for power in range(-52, -45))


class UndecidedError(Exception):
    """Exact arithmetic cannot give a result. The message says why."""


@contextlib.contextmanager
def precise() -> Iterator[None]:
    """The scope in which intervals are computed."""
    with _PRECISION_LOCK, ctx.workprec(_PRECISION):
        yield


def _simplest(x: Any) -> Fraction | None:
    """The short decimal or small fraction that the NumPy float `x` stands for, if there is one."""
    digits = np.finfo(x.dtype).precision
    text = np.format_float_scientific(x, unique=True, trim="-")
    if len(text.partition("e")[0].lstrip("-").replace(".", "")) <= digits - 2:
        return Fraction(text)
    small = Fraction(float(x)).limit_denominator(10 ** (digits // 3))
    return small if x.dtype.type(float(small)) == x else None


@functools.lru_cache(maxsize=4096, typed=True)
def constant(x: Any) -> Any:
    """The number that the author of a float constant meant.

    `0.1` and `1 / 3` are fractions. `np.log(2)` was rounded before we saw it, so it is an interval.
    A few times the unit roundoff is an allowance for rounding, of which there is none here.
    """
    if not np.isfinite(x):
        return float(x)
    if x in _ROUNDOFFS:
        return ZERO
    meant, stored = _simplest(x), Fraction(float(x))
    if meant is None and (stored.denominator == 1 or abs(stored.numerator) == 1):
        meant = stored
    if meant is None and x.dtype == np.float64 and np.float32(x) == x:
        return constant(np.float32(x))  # It was made while x64 was off.
    if meant is not None:
        return fmpq(meant.numerator, meant.denominator)
    return arb(float(x), abs(float(x)) * float(np.finfo(x.dtype).eps) ** 0.75)


def approximate(x: Any) -> float:
    """The nearest float, more or less."""
    return x if type(x) is float else float(arb(x).mid())


def _kept(x: Any) -> Any:
    if type(x) is fmpq:
        return x if x.height_bits() <= _LONGEST_BITS else arb(x)
    if not x.is_finite():
        raise UndecidedError("an interval reaches a point where the result is not defined")
    return x


def _is_zero(x: Any) -> bool:
    return type(x) is fmpq and not x


def sign(x: Any) -> float:
    """-1, 0, 1 or NaN."""
    if type(x) is float:
        return float(np.sign(x))
    for answer, certain in ((1.0, x > 0), (-1.0, x < 0), (0.0, x == 0)):
        if certain:
            return answer
    raise UndecidedError("two irrational numbers tie, as far as intervals can tell")


def _by_floats(function: Callable[..., Any], *operands: float) -> Any:
    """A result that is infinite, NaN or whole, as IEEE arithmetic defines it."""
    with np.errstate(all="ignore"):
        return constant(np.float64(function(*map(np.float64, operands))))


def _signed(x: Any) -> float:
    return x if type(x) is float else sign(x)


def add(x: Any, y: Any) -> Any:
    """`x + y`."""
    if type(x) is float or type(y) is float:
        return (x if type(x) is float else 0.0) + (y if type(y) is float else 0.0)
    return y if _is_zero(x) else x if _is_zero(y) else _kept(x + y)


def sub(x: Any, y: Any) -> Any:
    """`x - y`; an interval less itself is exactly 0."""
    return ZERO if x is y and type(x) is arb else add(x, -y)


def mul(x: Any, y: Any) -> Any:
    """`x * y`."""
    if type(x) is float or type(y) is float:
        return _signed(x) * _signed(y)
    for factor, other in ((x, y), (y, x)):
        if type(factor) is fmpq and (not factor or factor == ONE):
            return other if factor else ZERO
    return _kept(x * y)


def div(x: Any, y: Any) -> Any:
    """`x / y`, with IEEE's answers at 0 and infinity."""
    if type(x) is float or type(y) is float or not sign(y):
        return _by_floats(np.divide, _signed(x), _signed(y))
    return ONE if x is y else ZERO if _is_zero(x) else _kept(x / y)


def compare(relation: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """`relation` on two numbers, such as `operator.lt`."""

    def decide(x: Any, y: Any) -> bool:
        if type(x) is float or type(y) is float:
            return relation(x if type(x) is float else 0.0, y if type(y) is float else 0.0)
        return relation(x, y) if type(x) is type(y) is fmpq else relation(sign(sub(x, y)), 0)

    return decide


less = compare(operator.lt)


def is_nan(x: Any) -> bool:
    """Whether `x` is NaN."""
    return type(x) is float and math.isnan(x)


def maximum(x: Any, y: Any) -> Any:
    """The greater number. Intervals that overlap need no decision."""
    if is_nan(x) or is_nan(y):
        return math.nan
    try:
        return y if less(x, y) else x
    except UndecidedError:
        return arb(x).max(arb(y))


def minimum(x: Any, y: Any) -> Any:
    """The smaller number."""
    if is_nan(x) or is_nan(y):
        return math.nan
    try:
        return y if less(y, x) else x
    except UndecidedError:
        return arb(x).min(arb(y))


def floor(x: Any) -> Any:
    """The greatest whole number up to `x`."""
    if type(x) is float:
        return x
    whole = x.floor() if type(x) is fmpq else x.floor().unique_fmpz()
    if whole is None:
        raise UndecidedError("an interval contains a whole number, so it has no floor")
    return fmpq(whole)


def truncate(x: Any) -> Any:
    """`x` rounded towards 0."""
    return -floor(-x) if less(x, ZERO) else floor(x)


def nearest(x: Any, to_even: bool) -> Any:
    """`x` rounded, with halves going to an even number or away from 0."""
    if type(x) is float:
        return x
    raised = add(abs(x), fmpq(1, 2))
    whole = floor(raised)
    if to_even and not less(whole, raised) and int(whole) % 2:
        whole -= 1
    return -whole if less(x, ZERO) else whole


def power(x: Any, y: Any) -> Any:
    """`x ** y`: a fraction if `y` is whole or the root comes out even."""
    if _is_zero(y):
        return ONE
    if type(x) is float or type(y) is float or _is_zero(x):
        return _by_floats(np.power, approximate(x), approximate(y))
    if type(y) is fmpq and y.q == 1:
        long = type(x) is fmpq and abs(x) != ONE and x.height_bits() * abs(y.p) > _LONGEST_BITS
        if type(x) is arb and y == 2:
            return x * x
        return _kept((arb(x) if long else x) ** int(y.p))
    if less(x, ZERO):
        return math.nan
    if type(x) is type(y) is fmpq and y.q < 64:
        root = fmpq(x.p.root(int(y.q)), x.q.root(int(y.q)))
        if root ** int(y.q) == x:
            return power(root, fmpq(y.p))
    return _kept(arb(x) ** arb(y))


def sqrt(x: Any) -> Any:
    """The square root. An interval around 0, such as a sum of squares, counts from 0."""
    if type(x) is arb and x.contains(0):
        return x.nonnegative_part().sqrt()
    return power(x, fmpq(1, 2))


def log(x: Any) -> Any:
    """The natural logarithm."""
    if type(x) is float or sign(x) <= 0:
        return _by_floats(np.log, _signed(x))
    return ZERO if x == ONE else _kept(arb(x).log())


def smooth(method: str, at_zero: Any, low: Any, high: Any) -> Callable[[Any], Any]:
    """A method of `arb` as a function, given its values at 0 (if rational), -inf and inf."""

    def function(x: Any) -> Any:
        if type(x) is float:
            return x if math.isnan(x) else high if x > 0 else low
        if at_zero is not None and _is_zero(x):
            return at_zero
        return _kept(getattr(arb(x), method)())

    return function


exp = smooth("exp", ONE, ZERO, math.inf)


def is_fraction(x: Any) -> bool:
    """Whether `x` is known exactly."""
    return type(x) is fmpq


def difference(x: Any, y: Any, absolute: bool) -> float:
    """`x - y`, or its size, as a float whose sign is certain."""
    with precise():
        gap = sub(x, y)
        return approximate(abs(gap) if absolute else gap) if sign(gap) else 0.0
