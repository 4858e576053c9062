"""Tells real violations from rounding, in one block of cases."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tab import engine
from jaxrl_tab.claims import rounding
from jaxrl_tab.claims.cases import Cases
from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.comparisons import Comparison
from jaxrl_tab.claims.strategies import Table
from jaxrl_tab.errors import InputError

_QUIET_ULPS, _LOUD_ULPS = 2, 2**18
_FIRST_TRIALS, _TRIALS = 3, 48
_MARGIN = 64  # A violation is real if it is this many times the noise.
_FLOOR = 1e4  # A ratio is measured where its right side is this many times the noise.
_SUSPECTS_AT_ONCE = 16
_EPS, _UNDERFLOW = np.finfo(np.float64).eps, 1e-300


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluator:
    """A claim in the form that the engine maps.

    Each check makes its own, so code compiled before a global of the claim changed is not reused.
    """

    claim: Claim

    def __call__(self, arguments: dict[str, Any], factors: jax.Array, _: Any) -> Comparison:
        result: Comparison = rounding.disturbed(self._compare, arguments, factors)
        return result

    def _compare(self, arguments: dict[str, Any]) -> Comparison:
        try:
            result = self.claim(**arguments)
        except (
            jax.errors.ConcretizationTypeError,
            jax.errors.NonConcreteBooleanIndexError,
            jax.errors.TracerArrayConversionError,
            jax.errors.TracerIntegerConversionError,
        ) as cause:
            raise InputError(
                f"{self.claim.name} needs the value of an argument, but arguments are traced: "
                "use jax.numpy, with where= for an if and lax.fori_loop for a range"
            ) from cause
        if not isinstance(result, Comparison):
            raise InputError(
                f"{self.claim.name} must return claims.at_most(...) or claims.equal(...), "
                f"not {type(result).__name__}"
            )
        return result

    def sides(self, cases: Cases, which: Table, trial: int = 0, ulps: float = 0) -> "Sides":
        """The comparison of each of the cases `which`, under one trial's disturbance."""
        factors = rounding.factors(trial, ulps)
        # A case is many tiny operations, so side by side is several times faster even on a CPU.
        with engine.configure(strategy="vmap"):
            shape = (cases.capacity,)
            result = engine.map_members(self, cases.arguments, factors, shape, only=which)
        arrays = [x.reshape(len(which), -1) for x in (result.left, result.right, result.where)]
        if not arrays[0].size:
            # Say, differences between neighbours in an MDP of one state: nothing is claimed.
            arrays = [np.zeros((len(which), 1), x.dtype) for x in arrays]
        return Sides(arrays[0], arrays[1], arrays[2], result.identity)


class Sides(NamedTuple):
    """Comparisons as `[case, element]`."""

    left: Table
    right: Table
    where: Table
    identity: bool

    @property
    def difference(self) -> Table:
        """`left - right`; in an identity, equal infinities agree."""
        return np.where(self.identity & (self.left == self.right), 0, self.left - self.right)


class Judgement(NamedTuple):
    """What a block of cases shows."""

    columns: dict[str, Table]  # one entry for each case
    counterexample: int | None
    undecided: int  # violations that rounding can neither explain nor be cleared of
    identity: bool


class _Noise:
    """How far disturbed arithmetic has moved each comparison of a block, in the trials so far."""

    def __init__(self, evaluator: Evaluator, cases: Cases, plain: Sides, ulps: float) -> None:
        self._evaluator, self._cases, self._plain, self._ulps = evaluator, cases, plain, ulps
        self._difference = plain.difference
        self.moved = np.full(plain.left.shape, np.nan)  # until a trial gives a number
        self.where = plain.where.copy()  # whether the precondition has held throughout

    def narrow(self, which: Table, trials: range, keep: Callable[[], Table]) -> Table:
        """Those cases of `which` that have an element to `keep` after each of the `trials`."""
        for trial in trials:
            if not len(which):
                break
            sides = self._evaluator.sides(self._cases, which, trial, self._ulps)
            plain, disturbed = self._difference[which], sides.difference
            moved = np.where(disturbed == plain, 0, abs(disturbed - plain))
            self.moved[which] = np.fmax(self.moved[which], moved)
            self.where[which] &= sides.where | np.isnan(moved)
            which = which[keep()[which].any(1)]
        return which


@np.errstate(all="ignore")
def judge(evaluator: Evaluator, cases: Cases) -> Judgement:
    """Evaluate a block, and put its violations through trials of disturbed arithmetic.

    A violation refutes if it stays far above the noise of every quiet trial. One that does not is
    rounding if it is small beside the noise of a loud trial too. Otherwise the noise is a jump
    that does not grow with the disturbance, as at a tie or at 0 / 0, and floats cannot decide.
    """
    everything = np.arange(cases.count)
    plain = evaluator.sides(cases, everything)
    gap = abs(plain.difference) if plain.identity else plain.difference
    size = abs(plain.left) + abs(plain.right)
    least_noise = np.where(np.isfinite(size), _EPS * size, 0) + _UNDERFLOW
    quiet, loud = (_Noise(evaluator, cases, plain, ulps) for ulps in (_QUIET_ULPS, _LOUD_ULPS))

    def violated() -> Table:
        return quiet.where & (gap > _MARGIN * np.fmax(quiet.moved, least_noise))

    quiet.narrow(everything, range(_FIRST_TRIALS), lambda: plain.where)
    score = np.where(np.isinf(gap), np.sign(gap), gap / (size + _UNDERFLOW))
    # The violation that is clearest of rounding comes first.
    clearance = gap / np.fmax(quiet.moved, least_noise)
    order = np.argsort(-np.where(violated(), clearance, 0).max(1), kind="stable")
    suspects, counterexample = order[violated()[order].any(1)], None
    for start in range(0, len(suspects), _SUSPECTS_AT_ONCE):
        some = suspects[start : start + _SUSPECTS_AT_ONCE]
        some = quiet.narrow(some, range(_FIRST_TRIALS, _TRIALS), violated)
        if len(some := some[(violated() & ~np.isnan(quiet.moved))[some].any(1)]):
            counterexample = int(some[0])
            break

    def jumps() -> Table:
        return quiet.where & (gap > _MARGIN * least_noise) & (loud.moved <= _MARGIN * gap)

    undecided = violated().any(1) & (counterexample is None)
    if counterexample is None:
        excused = np.flatnonzero((quiet.where & (gap > _MARGIN * least_noise)).any(1))
        undecided[loud.narrow(excused, range(_TRIALS), jumps)] = True

    noise = np.fmax(quiet.moved, least_noise)
    columns = _summarise(plain, quiet.where, violated(), noise, score)
    columns["undefined"] = (plain.where & np.isnan(gap)).any(1)
    return Judgement(columns, counterexample, int(undecided.sum()), plain.identity)


def _summarise(
    plain: Sides, where: Table, violated: Table, noise: Table, score: Table
) -> dict[str, Table]:
    """Each case by its tightest element, or by its worst if it is violated."""
    if plain.identity:
        tightness = np.where(where, abs(plain.difference), np.nan)
    else:
        ratio = np.where(where & (plain.right > _FLOOR * noise), plain.left / plain.right, np.nan)
        tightness = np.where(violated, ratio, np.minimum(ratio, 1))
    rank = np.nan_to_num(score, nan=-1) + 3 * (where + 1.0 * ~np.isnan(tightness) + 2 * violated)
    element = np.arange(len(rank)), rank.argmax(1)
    return {
        "left": plain.left[element],
        "right": plain.right[element],
        "tightness": np.fmax.reduce(tightness, axis=1),
        "applies": where.any(1),
        "violated": violated.any(1),
    }
