"""`check`: draw the cases of a claim, judge them, and give the verdict."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl_tab import engine, memory
from jaxrl_tab.claims.cases import Cases, example_cases, random_cases
from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.judging import Evaluator, Judgement, judge
from jaxrl_tab.claims.lookup import catalogued
from jaxrl_tab.claims.report import Report, Verdict
from jaxrl_tab.claims.strategies import Table
from jaxrl_tab.errors import InputError
from jaxrl_tab.precision import float64

DEFAULT_CASES = 20_000
_FEWEST_CASES, _LEAST_SHARE = 10, 0.01  # that must meet the precondition
_BYTES_PER_CASE = 256


def check(claim: Claim | str, key: Any, *, cases: int = DEFAULT_CASES) -> Report:
    """Look for a counterexample among a claim's examples and `cases` random ones, in float64.

    `claim` comes from `given`, or is an id of the catalogue. Sizes are tried from the smallest up,
    and the check ends with the first block of cases that holds a counterexample.
    """
    claim = catalogued(claim) if isinstance(claim, str) else claim
    if not isinstance(claim, Claim):
        raise InputError(f"check needs a function under claims.given, or an id, not {claim!r}")
    total = engine.count("cases", cases)
    memory.require_room(_BYTES_PER_CASE * total, f"a report of {total:,} cases", "ask for fewer")
    with float64():
        groups = [*example_cases(claim), *random_cases(claim, engine.checked_key(key), total)]
        return _report(claim, _judged(Evaluator(claim), groups))


def _judged(
    evaluator: Evaluator, groups: list[Iterator[Cases]]
) -> Iterator[tuple[Cases, Judgement]]:
    for group in groups:
        for cases in group:
            yield cases, judge(evaluator, cases)


def _report(claim: Claim, blocks: Iterator[tuple[Cases, Judgement]]) -> Report:
    tables, undecided, counterexample = [], 0, None
    for cases, judgement in blocks:
        tables.append(cases.describe() | judgement.columns)
        undecided += judgement.undecided
        if judgement.counterexample is not None:
            counterexample = cases.case(judgement.counterexample)
            break
    names = [name for name in tables[0] if all(name in table for table in tables)]
    data = {name: np.concatenate([table[name] for table in tables]) for name in names}
    if judgement.counterexample is None:
        verdict, reason = _unrefuted(data, undecided)
    else:
        verdict, reason = "refuted", _witness(tables[-1], judgement.counterexample)
    tightness, checked = float(np.fmax.reduce(data["tightness"])), int(data["applies"].sum())
    identity = judgement.identity
    return Report(claim.name, verdict, reason, checked, tightness, identity, counterexample, data)


def _witness(table: dict[str, Table], index: int) -> str:
    left, right = (float(table[side][index]) for side in ("left", "right"))
    digits = 6 if f"{left:.6g}" != f"{right:.6g}" else 17
    words = f"left {left:.{digits}g} against right {right:.{digits}g}"
    names = ("states", "actions", "discount")
    if not table.keys() >= set(names):
        return words
    mdp = (f"{name} {table[name][index]:.6g}" for name in names)
    return f"{words}; {table['family'][index]} MDP, {', '.join(mdp)}"


def _unrefuted(data: dict[str, Table], undecided: int) -> tuple[Verdict, str]:
    drawn, checked, undefined = len(data["applies"]), data["applies"].sum(), data["undefined"].sum()
    if undefined:
        return "inconclusive", f"the comparison is NaN in {undefined:,} of {drawn:,} cases"
    if undecided:
        return "inconclusive", (
            f"{undecided:,} of {drawn:,} cases fail in a way that depends on rounding, "
            "as at a tie or at 0 / 0"
        )
    if checked < max(min(_FEWEST_CASES, drawn), _LEAST_SHARE * drawn):
        return "inconclusive", f"only {checked:,} of {drawn:,} cases meet the precondition"
    return "holds", f"no counterexample in {checked:,} cases"
