"""What a check found."""

import dataclasses
from typing import Any, Literal

from jaxrl_tab.claims.strategies import Table

Verdict = Literal["holds", "refuted", "inconclusive"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The outcome of `check`.

    Attributes:
        name: the name of the claim.
        verdict: "holds" (no counterexample was found), "refuted" or "inconclusive".
        reason: the verdict as a sentence, with its evidence.
        cases: how many cases were checked and met the precondition.
        tightness: the largest `left / right` where `right` is positive and clear of rounding, or
            NaN if it never is. For an identity, the largest `|left - right|`.
        identity: whether the claim is an identity.
        counterexample: if refuted, the arguments by name; `claim(**counterexample)` replays it
            under `jax.enable_x64(True)`.
        data: columns with an entry for every case drawn: `family`, `states`, `actions`,
            `discount`, the arguments that are numbers, `left` and `right` of the tightest element,
            `tightness`, `applies` (the precondition), `violated` and `undefined` (NaN).
    """

    name: str
    verdict: Verdict
    reason: str
    cases: int
    tightness: float
    identity: bool
    counterexample: dict[str, Any] | None
    data: dict[str, Table]

    def __repr__(self) -> str:
        measure = "largest residual" if self.identity else "tightness"
        return f"{self.name}: {self.verdict} ({self.reason}), {measure} {self.tightness:.4g}"
