"""Each step rule of exact CPI: real against guaranteed gain, and iterations to 99%."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common

RULES = ("guaranteed", "kakade_langford", "safe", "line_search", 0.1)
SLOW = RULES[:2]  # Only one MDP in `SLOW_SHARE` is followed to the end with these.
SLOW_SHARE, MOST_ITERATIONS = 32, 10**7


def _follow(member: Any, shared: Any, _index: Any) -> dict[str, Any]:
    """The first step's gains, and the steps that close 99% of the gap, or NaN if not reached."""
    (mdp, most), algo = member, shared
    best, step, state = mdp.initial @ jt.ops.optimal_values(mdp), algo.bind(mdp), algo.init(mdp)
    allowed = (best - mdp.initial @ state.v) / 100

    def short(state: Any) -> Any:
        return best - mdp.initial @ state.v > allowed

    first = step(state, None)
    last = lax.while_loop(lambda x: short(x) & (x.iteration < most), lambda x: step(x, None), first)
    numbers = {
        name: algo.metrics()[name](mdp, first) for name in ("step_size", "gain", "guaranteed_gain")
    }
    return numbers | {"iterations": jnp.where(short(last), np.nan, last.iteration)}


def measure(mdps: jt.MDP, rule: Any) -> pd.DataFrame:
    """One row for each MDP."""
    followed = np.arange(len(mdps)) % (SLOW_SHARE if rule in SLOW else 1) == 0
    most = np.where(followed, MOST_ITERATIONS, 1)
    found = jt.engine.map_members(_follow, (mdps, most), jt.CPI(step_size=rule), mdps.batch_shape)
    return pd.DataFrame({"rule": str(rule)} | found)


def figure_of(runs: pd.DataFrame) -> Figure:
    """The gains of the first step, and the distribution of the iterations."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    gains, counts = figure.subplots(1, 2)
    for index, (rule, rows) in enumerate(runs.groupby("rule", sort=False)):
        shown, color = rows[rows.guaranteed_gain > 0], f"C{index}"
        gains.loglog(shown.guaranteed_gain, shown.gain, ".", ms=2, alpha=0.3, color=color)
        counts.ecdf(rows.iterations.dropna(), label=rule, color=color)
    gains.axline((1e-3, 1e-3), (1, 1), color="black", linewidth=0.8)
    gains.set(title="the first step", xlabel="guaranteed gain, where positive", ylabel="real gain")
    counts.set(title="to close 99% of the gap", xscale="log", xlabel="iterations")
    counts.set_ylabel("share of MDPs")
    counts.legend(loc=(0.42, 0.35))
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    parser = common.parser(__doc__, members=2048)
    parser.add_argument("--rules", nargs="+", default=RULES, choices=RULES[:-1])
    options = parser.parse_args(arguments)
    key = jax.random.key(options.seed)
    mdps = jt.envs.dirichlet(key, num_states=5, num_actions=3, batch=options.members)
    runs = pd.concat([measure(mdps, rule) for rule in options.rules], ignore_index=True)
    runs["ratio"] = runs.gain / runs.guaranteed_gain.where(runs.guaranteed_gain > 0)
    numbers = runs.groupby("rule", sort=False).agg(
        step_size=("step_size", "median"),
        gain=("gain", "median"),
        ratio=("ratio", "median"),
        least_ratio=("ratio", "min"),
        promised=("ratio", "count"),
        iterations=("iterations", "median"),
        most_iterations=("iterations", "max"),
        finished=("iterations", "count"),
    )
    common.save(options.out, "step_rules", numbers.reset_index(), figure_of(runs))


if __name__ == "__main__":
    main()
