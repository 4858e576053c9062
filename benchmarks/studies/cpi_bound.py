"""What one step of conservative policy iteration really gains, against its lower bound."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common
from jaxrl_tab.algorithms.conservative.step_rules import guaranteed_gain

STEP_SIZES = np.logspace(-8, 0, 81)
SHOWN_FAMILY, SHOWN_DISCOUNTS = "garnet", (0.5, 0.9, 0.99)


def state_after(mdps: jt.MDP, step_size: Any, steps: int) -> Any:
    """CPI's state some steps after the uniform policy, without the axis of seeds."""
    out = jt.run(jt.CPI(step_size=step_size), mdps, jax.random.key(0), steps=steps)
    return jax.tree.map(lambda x: x[:, :, :, 0], out.state)


def measure(mdps: jt.MDP) -> pd.DataFrame:
    """Gains and bounds at the guaranteed step and at fixed steps, as medians over the members."""
    start = state_after(mdps, 1.0, steps=0)
    advantage, discount = start.advantage, common.DISCOUNTS[:, None, None]
    horizon, tables = 1 / (1 - discount), []
    for step_size in ("guaranteed", *STEP_SIZES):
        after = state_after(mdps, step_size, steps=1)
        gain, size = (after.v - start.v).mean(-1), after.step_size
        if step_size == "guaranteed":
            rule, bound = "guaranteed", guaranteed_gain(advantage, discount)
        else:
            rule, bound = "fixed", size * horizon * (advantage - 2 * discount * size * horizon**2)
        ratio = gain / np.where(bound > 0, bound, np.nan)
        medians = {"step_size": size, "gain": gain, "bound": bound, "ratio": ratio}
        tables.append(
            common.table(
                rule=rule,
                **{name: np.median(x, axis=-1) for name, x in medians.items()},
                least_ratio=np.fmin.reduce(ratio, axis=-1),
                greatest_ratio=np.fmax.reduce(ratio, axis=-1),
                least_gain=gain.min(-1),
            )
        )
    return pd.concat(tables)


def figure_of(numbers: pd.DataFrame) -> Figure:
    """The guaranteed step by discount, the gain by step size, and what caution costs."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    by_discount, by_step, cost = figure.subplots(1, 3)
    guaranteed, fixed = (numbers[numbers.rule == rule] for rule in ("guaranteed", "fixed"))
    for family, rows in guaranteed.groupby("family", sort=False):
        (line,) = by_discount.plot(rows.discount, rows.ratio, "o-", markersize=3, label=family)
        extremes = rows.least_ratio, rows.greatest_ratio
        by_discount.fill_between(rows.discount, *extremes, color=line.get_color(), alpha=0.15)
        full = fixed[(fixed.family == family) & (fixed.step_size == 1)]
        cost.plot(rows.discount, full.gain.to_numpy() / rows.gain, "o-", markersize=3)
    by_discount.set(title="the guaranteed step", ylabel="gain / bound (median and range)")
    by_discount.legend()
    cost.set(title="a full step beside the guaranteed one", ylabel="ratio of gains", yscale="log")
    common.discount_axis(by_discount)
    common.discount_axis(cost)

    for index, discount in enumerate(SHOWN_DISCOUNTS):
        rows, best = (
            x[(x.family == SHOWN_FAMILY) & (x.discount == discount)] for x in (fixed, guaranteed)
        )
        color = f"C{index + len(common.FAMILIES)}"
        by_step.loglog(rows.step_size, rows.gain, color=color, label=f"discount {discount}")
        by_step.loglog(rows.step_size, rows.bound.where(rows.bound > 0), "--", color=color)
        by_step.plot(best.step_size, best.bound, "o", color=color)
    by_step.set(title=f"{SHOWN_FAMILY}: gain, and bound (dashed)", xlabel="step size")
    by_step.set_ylabel("gain (median)")
    by_step.legend()
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    options = common.parser(__doc__, members=128).parse_args(arguments)
    numbers = measure(common.models(options.seed, options.members))
    common.save(options.out, "cpi_bound", numbers, figure_of(numbers))


if __name__ == "__main__":
    main()
