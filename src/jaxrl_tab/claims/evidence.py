"""The running account of a check, and the report that it comes to."""

import dataclasses
from collections import Counter

import numpy as np

from jaxrl_tab.claims.budget import Clock
from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.genes import Table
from jaxrl_tab.claims.report import Report, Verdict
from jaxrl_tab.claims.scoring import Sides
from jaxrl_tab.claims.space import Space
from jaxrl_tab.claims.witness import Witness
from jaxrl_tab.errors import InputError

_FEWEST_CASES, _LEAST_SHARE = 10, 0.01  # that must meet the precondition


class Evidence:
    """What the cases of one check have shown so far."""

    def __init__(self, claim: Claim, clock: Clock) -> None:
        self.claim, self.clock = claim, clock
        self.cases = 0
        self.doubt: str | None = None  # why a violation could be neither confirmed nor dismissed
        self.cut_short = False
        self._identity = False
        self._tables: list[dict[str, Table]] = []
        self._drawn, self._met = Counter[int](), Counter[int]()  # cases, for each part of `all_of`
        self._tightness = np.nan
        self._closest: tuple[tuple[float, float], Space, Table, Sides] | None = None

    def count(self, space: Space, rows: Table, sides: Sides, *, violations: bool = False) -> None:
        """Take in cases. An excess over the bound counts only if `violations` are confirmed."""
        self.cases += int(sides.applies.any(1).sum())
        if not sides.where.any():
            return
        self._identity = bool(sides.identity.all())
        tightness = np.fmax.reduce(sides.tightness(), 1)
        if not violations:
            tightness[(sides.scores() > 0).any(1)] = np.nan
        self._tightness = np.fmax(self._tightness, np.fmax.reduce(tightness))
        # Among cases that are about as tight the first is kept, as sizes grow.
        level = np.log10(tightness).round() if self._identity else tightness.round(4)
        ranks = np.nan_to_num(level, nan=-np.inf), sides.scores().max(1).round(2)
        best = np.lexsort(ranks[::-1])[-1]
        rank = ranks[0][best], ranks[1][best]
        if self._closest is None or rank > self._closest[0]:
            self._closest = rank, space, rows[best], sides.take(best)

    def excess(self, sides: Sides) -> None:
        """Take in the tightness of cases that were counted before their violation was confirmed."""
        self._tightness = np.fmax.reduce(sides.tightness(), None, initial=self._tightness)

    def record(self, space: Space, rows: Table, sides: Sides, families: Table | str) -> None:
        """Add cases to the report's `data`."""
        element = np.arange(len(rows)), _tightest(sides)
        columns = {
            "family": np.broadcast_to(families, len(rows)),
            "left": sides.left[element],
            "right": sides.right[element],
            "tightness": np.fmax.reduce(sides.tightness(), 1),
            "applies": sides.applies.any(1),
            "undefined": (sides.where & np.isnan(sides.gap)).any(1),
        }
        self._tables.append(space.describe(rows) | columns)
        drawn = sides.take(columns["family"] != "search")
        for part in np.unique(drawn.part).tolist():
            self._drawn[part] += len(drawn.part)
            self._met[part] += int((drawn.applies & (drawn.part == part)).any(1).sum())

    def report(self, witness: Witness | None = None, reason: str = "") -> Report:
        """The verdict: refuted for this `reason` if there is a `witness`."""
        if not self._tables:
            raise InputError(
                f"the claim {self.claim.name} has no case to check: no example, and none drawn"
            )
        data = {x: np.concatenate([table[x] for table in self._tables]) for x in self._tables[0]}
        verdict: Verdict = "refuted"
        if witness is None:
            verdict, reason = self._unrefuted(data)
            witness = self._tightest_case()
        claim, kind = self.claim, "identity" if self._identity else "inequality"
        return Report(
            name=claim.name,
            statement=claim.statement,
            kind="statistical" if claim.samples else kind,
            verdict=verdict,
            reason=reason,
            cases=self.cases,
            tightness=float(self._tightness),
            identity=self._identity,
            witness=witness,
            data=data,
            seconds=self.clock(),
        )

    def _tightest_case(self) -> Witness | None:
        if self._closest is None:
            return None
        _, space, row, sides = self._closest
        left, right = (f"{x[_tightest(sides)]:.10g}" for x in sides[:2])
        return dataclasses.replace(Witness.of(space, row), sides=(left, right))

    def _unrefuted(self, data: dict[str, Table]) -> tuple[Verdict, str]:
        drawn = data["family"] != "search"
        if self.doubt:
            return "inconclusive", self.doubt
        if undefined := data["undefined"][drawn].sum():
            return "inconclusive", (
                f"the comparison is NaN in {undefined:,} of {drawn.sum():,} cases; "
                "exclude them with where=, if that is meant"
            )
        for part, total in sorted(self._drawn.items()):
            if (met := self._met[part]) < max(min(_FEWEST_CASES, total / 2), _LEAST_SHARE * total):
                reason = f"only {met:,} of {total:,} cases meet the precondition"
                return "inconclusive", reason + f" of part {part + 1}" * (len(self._drawn) > 1)
        reason = f"no counterexample in {self.cases:,} case" + "s" * (self.cases != 1)
        if samples := self.claim.samples:
            reason += f" of {samples.count:,} samples" + " each" * (self.cases != 1)
        return "holds", reason + ", when time ran out" * self.cut_short


def _tightest(sides: Sides) -> Table:
    """The element of each case that is tightest, or else has the best score."""
    ranks = sides.scores(), np.nan_to_num(sides.tightness(), nan=-np.inf)
    return np.lexsort(ranks)[..., -1]
