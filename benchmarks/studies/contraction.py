"""How fast the Bellman operators and the planners really contract, by family and discount."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common

STEPS = 200
TOLERANCE = 1e-6
FLOOR = 100  # An error counts while it is this many times the error bound of the reference.
START = {"initial_v": np.zeros(common.STATES)}
NORMS = {"sup": lambda x: abs(x).max(-1), "span": lambda x: np.ptp(x, axis=-1)}

# Each planner with the backups over all actions that one of its iterations takes in `solve`.
PLANNERS = {
    "value_iteration": (jt.ValueIteration(**START), 1),
    "policy_iteration": (jt.PolicyIteration(**START), 1),
    "q_value_iteration": (jt.QValueIteration(**START), 1),
    "gauss_seidel": (jt.GaussSeidel(**START), 2),
    "anderson": (jt.AndersonValueIteration(**START), 2),
    "anchored": (jt.AnchoredValueIteration(**START), 1),
    "momentum": (jt.MomentumValueIteration(**START), 2),
    "rank_one": (jt.RankOneValueIteration(**START), 1),
    "modified_policy_iteration": (jt.ModifiedPolicyIteration(**START), 1),
    "krylov_policy_iteration": (jt.PolicyIteration(evaluation="krylov", **START), 1),
}
OPERATORS = {"value_iteration": "T", "policy_evaluation": "T_pi", "policy_iteration": "PI"}


def _values(_: jt.MDP, state: Any) -> Any:
    return state.v


def measured_rates(errors: Any, bound: Any) -> tuple[Any, Any]:
    """The mean ratio of successive errors `[..., step]` late in a run, and the worst in all of it.

    The run ends before its first error within `FLOOR` times the reference's error `bound`. The mean
    is geometric, over the second half; a run that ends in one step has the rate 0. The worst ratio
    leaves out what the reference's own error could explain.
    """
    bound = bound[..., None]
    clear = np.logical_and.accumulate(errors > FLOOR * bound, axis=-1)
    last = np.maximum(clear.sum(-1, keepdims=True) - 1, 0)
    logs = np.log(np.where(clear, errors, 1))
    fall = np.take_along_axis(logs, last, -1) - np.take_along_axis(logs, last // 2, -1)
    mean = np.where(last > 0, np.exp(fall / np.maximum(last - last // 2, 1)), 0)
    ratios = (errors[..., 1:] - 2 * bound) / (errors[..., :-1] + 2 * bound)
    return mean[..., 0], np.where(clear[..., 1:], ratios, 0).max(-1)


def rates(name: str, algo: Any, mdps: jt.MDP, reference: jt.Solution) -> pd.DataFrame:
    """The rate at which `algo` approaches the `reference` from 0, in each norm."""
    out = jt.run(algo, mdps, jax.random.key(0), steps=STEPS, records=STEPS, metrics={"v": _values})
    target = reference.v[..., None, :]
    errors = np.concatenate([-target, out.metrics["v"][..., 0, :, :] - target], axis=-2)
    tables = []
    for norm, size in NORMS.items():
        mean, worst = measured_rates(size(errors), reference.error_bound)
        low, median, high = np.quantile(mean, [0.1, 0.5, 0.9], axis=-1)
        columns = {"rate": median, "rate_p10": low, "rate_p90": high, "worst_step": worst.max(-1)}
        tables.append(common.table(algorithm=name, norm=norm, **columns))
    return pd.concat(tables)


def effort(name: str, mdps: jt.MDP) -> pd.DataFrame:
    """What a planner needs to certify `TOLERANCE`."""
    planner, backups = PLANNERS[name]
    iterations = jt.solve(mdps, tol=TOLERANCE, method=planner).iterations
    median = np.median(iterations, axis=-1)
    columns = {"iterations": median, "most_iterations": iterations.max(-1)}
    return common.table(algorithm=name, **columns, backups=backups * median)


def operator_figure(numbers: pd.DataFrame) -> Figure:
    """The rates of T, T_pi and policy iteration."""
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    for axes, family in zip(figure.subplots(1, 4, sharey=True), common.FAMILIES, strict=True):
        axes.plot(common.DISCOUNTS, common.DISCOUNTS, color="0.8", linewidth=7, label="discount")
        own = numbers[(numbers.family == family) & numbers.algorithm.isin(OPERATORS)]
        for (name, norm), rows in own.groupby(["algorithm", "norm"], sort=False):
            color, style = f"C{list(OPERATORS).index(name)}", "o-" if norm == "sup" else "s--"
            label = f"{OPERATORS[name]}, {norm}"
            axes.plot(rows.discount, rows.rate, style, color=color, markersize=4, label=label)
        axes.set_title(family)
        common.discount_axis(axes)
    figure.axes[0].set(ylabel="error ratio a step (median)", ylim=(-0.02, 1.03))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def planner_figure(numbers: pd.DataFrame) -> Figure:
    """The rate of each planner in sup norm, and its backups to a certified answer."""
    figure = Figure(figsize=(12, 6), layout="constrained")
    grid = figure.subplots(2, 4, sharey="row", sharex=True)
    for (top, bottom), family in zip(grid.T, common.FAMILIES, strict=True):
        own = numbers[numbers.family == family].groupby("algorithm", sort=False)
        for index, (name, rows) in enumerate(own):
            # Several planners coincide, so the markers are hollow and differ.
            style = {"marker": "os+^v<>Dpx"[index], "fillstyle": "none", "linewidth": 1}
            top.plot(rows.discount, 1 / (1 - rows.rate), label=name, **style)
            bottom.plot(rows.discount, rows.backups, **style)
        top.set(title=family, yscale="log")
        bottom.set_yscale("log")
        common.discount_axis(bottom)
    grid[0, 0].set_ylabel("1 / (1 - rate), sup norm")
    grid[1, 0].set_ylabel(f"backups to a certified {TOLERANCE:g}")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and figures of the operators and of the planners."""
    parser = common.parser(__doc__, members=16)
    parser.add_argument("--planners", nargs="+", choices=PLANNERS, default=list(PLANNERS))
    options = parser.parse_args(arguments)
    mdps = common.models(options.seed, options.members)
    optimal = jt.solve(mdps, tol=1e-8, method=PLANNERS["policy_iteration"][0])
    uniform = np.full((common.STATES, common.ACTIONS), 1 / common.ACTIONS)
    evaluated = jt.evaluate(mdps, uniform, tol=1e-8)

    tables = [rates("policy_evaluation", jt.PolicyEvaluation(**START), mdps, evaluated)]
    tables += [rates(name, PLANNERS[name][0], mdps, optimal) for name in options.planners]
    numbers = pd.concat(tables)
    common.save(options.out, "contraction", numbers, operator_figure(numbers))

    efforts = pd.concat(effort(name, mdps) for name in options.planners)
    sup = numbers[numbers.norm == "sup"][["discount", "family", "algorithm", "rate"]]
    planners = efforts.merge(sup)
    common.save(options.out, "planners", planners, planner_figure(planners))


if __name__ == "__main__":
    main()
