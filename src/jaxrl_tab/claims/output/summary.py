"""A report as plain data."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxrl_tab.claims.report import Report

_BINS = 40
_LEAST_RESIDUAL = 1e-18  # where a residual of 0 is counted


class Histogram(NamedTuple):
    """How close the cases come to the bound, by the measure that `label` names."""

    label: str
    edges: list[float]
    counts: list[int]


def histogram(report: Report) -> Histogram | None:
    """The tightness of the cases in `report.data`; `None` if none has one."""
    values = report.data["tightness"]
    if not len(values := values[np.isfinite(values)]):
        return None
    if report.identity:
        label, values = "log10 |left - right|", np.log10(np.maximum(values, _LEAST_RESIDUAL))
        ends = math.floor(values.min()), math.floor(values.max()) + 1
    else:
        # A ratio has no lower end, and what lies far from 1 is of no interest.
        label, ends = "left / right", (0, 2 if values.max() > 1 else 1)
    counts, edges = np.histogram(values.clip(*ends), _BINS, ends)
    return Histogram(label, edges.round(6).tolist(), counts.tolist())


def summary(report: Report) -> dict[str, Any]:
    """What JSON can hold. A tightness that is NaN or infinite is `None`."""
    names = ("name", "statement", "kind", "verdict", "reason", "cases", "identity")
    counted, witness = histogram(report), report.witness
    return {name: getattr(report, name) for name in names} | {
        "tightness": report.tightness if math.isfinite(report.tightness) else None,
        "seconds": round(report.seconds, 2),
        "histogram": counted and counted._asdict(),
        "case": witness
        and {
            "left": witness.sides[0],
            "right": witness.sides[1],
            "parts": {name: table.tolist() for name, table in witness.floats.items()},
            "code": witness.code(),
        },
    }
