"""The occupancy before and after one step of API and of CPI, on a slippery 4x4 grid."""

from collections.abc import Sequence

import jax
import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common

SIDE, DISCOUNT, SHOWN_SLIP = 4, 0.9, 0.2
STEP_SIZES = {"API": 1.0, "CPI": 0.1}
METRICS = ["occupancy_shift", "occupancy_shift_bound", "gain"]


def grids(slips: np.ndarray) -> jt.MDP:
    """Start at the top left; the bottom right absorbs, and pays 1 at every step."""
    rows, cells = ["." * SIDE] * SIDE, np.eye(SIDE**2)
    straight, sideways = (jt.envs.gridworld(rows, slip=x).to_dense()[0] for x in (0, 1))
    slip = slips[:, None, None, None]
    P = (1 - slip) * straight + slip * sideways
    P[:, -1] = cells[-1]
    return jt.MDP.from_dense(P, cells[None, :, [-1] * 4], DISCOUNT, initial=cells[0])


def figure_of(maps: dict[str, np.ndarray], numbers: pd.DataFrame) -> Figure:
    """The first grid's three occupancies, and every grid's shift against its bound."""
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    *panels, shifts = figure.subplots(1, 4)
    for axes, (title, visits) in zip(panels, maps.items(), strict=True):
        axes.imshow(visits.reshape(SIDE, SIDE), cmap="Blues", norm=PowerNorm(0.5, 0, 1))
        axes.set(title=title, xticks=[], yticks=[])
        for (row, column), share in np.ndenumerate(visits.reshape(SIDE, SIDE)):
            color = "white" if share > 0.4 else "black"
            axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=color)
    for name, rows in numbers.groupby("algorithm"):
        shifts.loglog(rows.occupancy_shift_bound, rows.occupancy_shift, ".", ms=2, label=name)
    shifts.axline((1, 1), (2, 2), color="black", linewidth=0.8)
    shifts.set(title="random slips and policies", xlabel="bound", ylabel="L1 shift")
    shifts.legend(markerscale=5)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    options = common.parser(__doc__, members=2048).parse_args(arguments)
    rng = np.random.default_rng(options.seed)
    slips = rng.uniform(0, 2 / 3, options.members)
    policies = rng.dirichlet(np.ones(4), (options.members, SIDE**2))
    slips[0], policies[0] = SHOWN_SLIP, 1 / 4
    mdps, tables = grids(slips), []
    maps = {"uniform policy": np.asarray(jt.ops.occupancy(mdps[0], policies[0]))}
    for name, step_size in STEP_SIZES.items():
        algo = jt.CPI(step_size=step_size, initial_policy=policies)
        out = jt.run(algo, mdps, jax.random.key(0), steps=1, metrics=METRICS)
        maps[f"after {name}, step {step_size:g}"] = out.state.occupancy[0, 0]
        columns = {metric: x.ravel() for metric, x in out.metrics.items()}
        tables.append(pd.DataFrame({"algorithm": name, "slip": slips} | columns))
    numbers = pd.concat(tables)
    common.save(options.out, "occupancy_shift", numbers, figure_of(maps, numbers))


if __name__ == "__main__":
    main()
