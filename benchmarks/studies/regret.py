"""How regret grows on RiverSwim, on DeepSea, and on MDPs drawn from the prior of PSRL."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common

RECORDS, NARROWED = 100, 0.05
TASKS = ("RiverSwim", "DeepSea", "prior")


class Task(NamedTuple):
    """Where the agents run, and which reward prior PSRL gets."""

    mdp: jt.MDP
    horizon: int
    seeds: int
    rewards: str = "normal-gamma"


def task_of(name: str, key: Any, members: int) -> Task:
    """All have discount 1, so every agent plans for the horizon. DeepSea gets fewer runs."""
    if name == "RiverSwim":
        return Task(jt.envs.river_swim(), 20, members)
    if name == "DeepSea":
        return Task(jt.envs.deep_sea(5), 5, max(members // 10, 2))
    sizes = {"num_states": 6, "num_actions": 2, "batch": members}
    drawn = jt.envs.dirichlet(key, concentration=1 / 6, discount=1.0, **sizes)
    return Task(drawn.replace(reward_noise="bernoulli"), 20, 1, "beta")


def agents(horizon: int = 20, rewards: str = "normal-gamma") -> dict[str, Any]:
    """The three whose bonus or width has a scale run with it narrowed, as is common practice."""
    return {
        "PSRL": jt.PSRL(horizon=horizon, rewards=rewards),
        "UCRL2": jt.UCRL2(horizon=horizon),
        "UCRL2, narrowed": jt.UCRL2(horizon=horizon, scale=NARROWED),
        "UCBVI, narrowed": jt.UCBVI(horizon=horizon, bonus="hoeffding", scale=NARROWED),
        "optimistic Q, narrowed": jt.OptimisticQLearning(horizon=horizon, scale=NARROWED / 10),
        "R-max": jt.RMax(horizon=horizon),
        "epsilon-greedy": jt.CertaintyEquivalence(horizon=horizon, epsilon=0.1),
    }


def measure(name: str, options: Any) -> Any:
    """The regret of every run, `(config, mdp, seed, step)`."""
    key = jax.random.key(options.seed)
    task = task_of(name, key, options.members)
    chosen = {x: agents(task.horizon, task.rewards)[x] for x in options.agents}
    lengths = {"steps": options.steps, "seeds": task.seeds, "records": RECORDS}
    return jt.sweep(chosen, task.mdp, key, metrics="regret", **lengths)["regret"]


def summary(name: str, regret: Any) -> pd.DataFrame:
    """The last regret, and the exponent of the curve from a quarter of the way on."""
    last = jt.stats.interval(regret.isel(step=-1))
    fit = jt.stats.rate(regret.isel(step=slice(RECORDS // 4 - 1, None)))
    columns = {"task": name, "agent": regret["algorithm"].values}
    for title, found in (("regret", last), ("exponent", fit)):
        columns[title] = found["estimate"].values
        columns |= {f"{title}_{end}": found[end].values for end in ("low", "high")}
    return pd.DataFrame(columns)


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    parser = common.parser(__doc__, members=1000)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--agents", nargs="+", choices=agents(), default=list(agents()))
    options, tables = parser.parse_args(arguments), []
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    panels = figure.subplots(1, len(options.tasks), squeeze=False)[0]
    for name, axes in zip(options.tasks, panels, strict=True):
        regret = measure(name, options)
        tables.append(summary(name, regret))
        jt.plot.curves(regret, ax=axes).set(xscale="log", yscale="log")
        runs = regret.sizes["mdp"] * regret.sizes["seed"]
        axes.set_title(f"{name}: mean of {runs:,} runs, 95% bands", loc="left")
        axes.legend().remove()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)
    common.save(options.out, "regret", pd.concat(tables), figure)


if __name__ == "__main__":
    main()
