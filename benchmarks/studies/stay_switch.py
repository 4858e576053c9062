"""API and CPI on the stay/switch example, iteration by iteration."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common

DISCOUNT, STEPS = 0.9, 25
STEP_SIZES = {"API": 1.0, "CPI, step 0.2": 0.2, "CPI, safe step": "safe"}


def _switching(_mdp: jt.MDP, state: Any) -> Any:
    return state.policy[:, 1]


def paths() -> pd.DataFrame:
    """Each iteration at `p1 = p2 = 0.9`, from the uniform policy."""
    mdp, tables = jt.envs.stay_switch(discount=DISCOUNT), []
    metrics = {name: name for name in ("return", "step_size", "advantage", "gain")}
    for name, step_size in STEP_SIZES.items():
        algo, asked = jt.CPI(step_size=step_size), metrics | {"switching": _switching}
        out = jt.run(algo, mdp, jax.random.key(0), steps=STEPS, records=STEPS, metrics=asked)
        found = {metric: x[0] for metric, x in out.metrics.items()}
        x, y = found.pop("switching").T
        first = {
            "iteration": 0,
            "x": 0.5,
            "y": 0.5,
            "return": found["return"][0] - found["gain"][0],
        }
        later = pd.DataFrame({"iteration": out.steps, "x": x, "y": y} | found)
        tables.append(pd.concat([pd.DataFrame([first]), later]).assign(algorithm=name))
    return pd.concat(tables)


def last_choices(side: int) -> np.ndarray:
    """The chance of switching in state 1 after the safe steps, on a grid `[p2, p1]`."""
    chances = (np.arange(side) + 0.5) / side
    mdps = jt.envs.stay_switch(chances, chances[:, None], DISCOUNT)
    out = jt.run(jt.CPI(step_size="safe"), mdps, jax.random.key(0), steps=8 * STEPS)
    return np.asarray(out.state.policy[:, :, 0, 1, 1])


def figure_of(numbers: pd.DataFrame, choices: np.ndarray) -> Figure:
    """The path of the policy, the return, and where switching is chosen."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    plane, returns, region = figure.subplots(1, 3)
    for name, rows in numbers.groupby("algorithm", sort=False):
        plane.plot(rows.iteration, rows.y, "o-", markersize=3, label=name)
        returns.plot(rows.iteration, rows["return"], "o-", markersize=3)
    plane.set(xlabel="iteration", ylabel="chance of switching in state 1", title="p1 = p2 = 0.9")
    returns.set(xlabel="iteration", ylabel="return", title="p1 = p2 = 0.9")
    plane.legend()
    image = region.imshow(
        choices, origin="lower", extent=(0, 1, 0, 1), cmap="Blues", vmin=0, vmax=1
    )
    figure.colorbar(image, label="chance of switching in state 1")
    p2 = np.array([0, 1])
    region.plot((1 / DISCOUNT + 2 - 2 * p2) / 3, p2, color="C3", label="closed form")
    region.set(xlim=(0, 1), xlabel="p1", ylabel="p2", title=f"after {8 * STEPS} safe steps")
    region.legend(loc="lower left")
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    options = common.parser(__doc__, members=4096).parse_args(arguments)
    numbers, choices = paths(), last_choices(math.isqrt(options.members))
    common.save(options.out, "stay_switch", numbers, figure_of(numbers, choices))


if __name__ == "__main__":
    main()
