"""Checks claims together with their false controls."""

from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from jaxrl_tab.claims.checking import DEFAULT_CASES, check
from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.report import Report
from jaxrl_tab.engine.workers import core_count

_MOST_AT_ONCE = 4


class Verification(NamedTuple):
    """The reports of a claim and of its controls."""

    report: Report
    controls: list[Report]

    @property
    def survivors(self) -> list[Report]:
        """The false controls that were not refuted."""
        return [control for control in self.controls if control.verdict != "refuted"]


def verify(
    claims: Sequence[Claim], key: Any, *, cases: int = DEFAULT_CASES
) -> Iterator[Verification]:
    """The verification of each claim in turn. Checks run side by side, as they mostly compile."""
    pool = futures.ThreadPoolExecutor(min(core_count(), _MOST_AT_ONCE))
    try:
        started = [
            [pool.submit(check, one, key, cases=cases) for one in (claim, *claim.controls)]
            for claim in claims
        ]
        for checks in started:
            report, *controls = (future.result() for future in checks)
            yield Verification(report, controls)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
