"""The figure of a report: how close the cases come to the bound, and which cases those are."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxrl_tab.claims.models import FAMILIES
from jaxrl_tab.claims.report import Report

_BINS = 50
_RESIDUAL_FLOOR = 1e-18  # Where a residual of 0 is drawn.


def save_figure(report: Report, path: Path) -> None:
    """Draw the tightness of every case: as a histogram, and against the discount by family."""
    data = report.data
    values, label = data["tightness"], "left / right"
    if report.identity:
        values, label = np.log10(np.maximum(values, _RESIDUAL_FLOOR)), "log10 |left - right|"
    elif not np.isfinite(values).any():
        values, label = _differences(data), "left - right"
    shown = np.isfinite(values)

    figure = Figure(figsize=(10, 4))
    figure.subplots_adjust(left=0.07, right=0.84, bottom=0.13, top=0.84, wspace=0.26)
    figure.suptitle(f"{report.name}: {report.verdict}\n{report.reason}", fontsize=11)
    counts, scatter = figure.subplots(1, 2)
    counts.set(xlabel=label, ylabel="cases")
    if shown.any():
        low, high = min(values[shown].min(), 0), max(values[shown].max(), 1)
        counts.hist(values[shown], np.linspace(low, high, _BINS + 1), color="0.45", log=True)
        counts.set_ylim(0.7, max(counts.get_ylim()[1], 20))
    if label == "left / right":
        counts.axvline(1, color="black", linewidth=0.8, linestyle="--")
        scatter.axhline(1, color="black", linewidth=0.8, linestyle="--")
    _scatter_by_family(scatter, data, values, shown)
    scatter.set_ylabel(label)
    figure.savefig(path, dpi=110)


@np.errstate(invalid="ignore")
def _differences(data: dict[str, Any]) -> Any:
    return np.where(data["applies"], data["left"] - data["right"], np.nan)


def _scatter_by_family(axes: Any, data: dict[str, Any], values: Any, shown: Any) -> None:
    across = data.get("discount", np.arange(len(values)))
    axes.set_xlabel("discount" if "discount" in data else "case")
    if "discount" in data and 0 < across.min() < across.max() < 1:
        ticks = [x for x in (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999) if x <= across.max()]
        ticks = [x for x in ticks if x >= across.min()]
        if len(ticks) > 1:
            axes.set_xscale("logit")
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
            axes.minorticks_off()
    for index, family in enumerate((*FAMILIES, "random", "example")):
        if (own := shown & (data["family"] == family)).any():
            style = {"marker": ".", "markersize": 2.5, "alpha": 0.5, "color": f"C{index}"}
            if family == "example":
                style = {"marker": "x", "markersize": 6, "color": "black"}
            axes.plot(across[own], values[own], linestyle="", label=family, **style)
    if shown.any():
        legend = axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
        for handle in legend.legend_handles:
            handle.set(markersize=8, alpha=1)
