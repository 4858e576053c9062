"""How often a step of API loses return and one of CPI does not, by sample size and features."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common
from jaxrl_tab.algorithms.conservative import Exact, LeastSquares, Sampled

STATES, ACTIONS, STEPS = 12, 3, 20
STEP_SIZES = {"API": 1.0, "CPI": 0.1}
LOSS = 0.05  # A step counts as worse if it loses this share of the first gap to the optimum.


def compare(mdps: jt.MDP, estimator: Any, key: Any) -> dict[str, float]:
    """The share of MDPs on which each has a worse step, and the median gap that it leaves."""
    first = (jt.solve(mdps).v - jt.evaluate(mdps, np.full((STATES, ACTIONS), 1 / ACTIONS)).v).mean(
        -1
    )
    worse, numbers = {}, {}
    for name, step_size in STEP_SIZES.items():
        algo = jt.CPI(step_size=step_size, estimator=estimator)
        out = jt.run(algo, mdps, key, steps=STEPS, records=STEPS, metrics=["suboptimality"])
        gaps = out.metrics["suboptimality"][:, 0] / first[:, None]
        worse[name] = (np.diff(gaps, prepend=1) > LOSS).any(-1)
        numbers |= {f"{name} worse": worse[name].mean(), f"{name} gap": np.median(gaps[:, -1])}
    return numbers | {"only API worse": (worse["API"] & ~worse["CPI"]).mean()}


def figure_of(numbers: pd.DataFrame) -> Figure:
    """For each source of error, the share of worse runs and the gap that is left."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    labels = {
        "samples": "Bellman labels an iteration, on a table",
        "groups": "groups of states, exact labels",
    }
    for (varied, rows), (top, bottom) in zip(
        numbers.groupby("varied", sort=False), figure.subplots(2, 2, sharey="row").T, strict=True
    ):
        for name, step_size in STEP_SIZES.items():
            top.plot(rows.value, rows[f"{name} worse"], "o-", label=f"{name}, step {step_size:g}")
            bottom.plot(rows.value, rows[f"{name} gap"], "o-")
        for axes in (top, bottom):
            axes.set(xscale="log", xlabel=labels[str(varied)])
            axes.set_xticks(rows.value, rows.value)
            axes.set_xticks([], minor=True)
    figure.axes[0].set_ylabel(f"share of MDPs with a step\nthat loses {LOSS:.0%} of the first gap")
    figure.axes[2].set_ylabel(f"gap after {STEPS} steps / first gap\n(median)")
    figure.axes[0].legend()
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    parser = common.parser(__doc__, members=2048)
    parser.add_argument("--samples", type=int, nargs="+", default=[30, 100, 300, 1000, 3000])
    parser.add_argument("--groups", type=int, nargs="+", default=[1, 2, 4, 6, STATES])
    options = parser.parse_args(arguments)
    key = jax.random.key(options.seed)
    mdps = jt.envs.garnet(
        key, num_states=STATES, num_actions=ACTIONS, branching=2, batch=options.members
    )
    estimators = {("samples", n): Sampled(samples=n) for n in options.samples} | {
        ("groups", n): Exact(regressor=LeastSquares(features=jt.features.aggregation(STATES, n)))
        for n in options.groups
    }
    numbers = pd.DataFrame(
        {"varied": varied, "value": value} | compare(mdps, estimator, key)
        for (varied, value), estimator in estimators.items()
    )
    common.save(options.out, "api_cpi", numbers, figure_of(numbers))


if __name__ == "__main__":
    main()
