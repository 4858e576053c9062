"""Bias and variance of the three kinds of label, against the discount."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt
from benchmarks.studies import common
from jaxrl_tab.algorithms.conservative import bellman_labels, roll_out

DISCOUNTS = np.array([0.5, 0.7, 0.9, 0.95, 0.99])
STATES, ACTIONS, LABELS = 10, 4, 256
ERROR = 0.1  # of the estimate that a Bellman label reads, as a share of the true value


def _moments(mdp: jt.MDP, key: Any, index: Any) -> dict[str, Any]:
    """The mean error and the variance of each label at one pair, under the uniform policy."""
    noise_key, key = jax.random.split(jt.engine.run_key(key, *index))
    policy, pairs = jt.uniform_policy(mdp), (jnp.zeros(LABELS, int), 0)
    own, best = (
        jt.ops.q_values(mdp, v)
        for v in (jt.ops.policy_values(mdp, policy), jt.ops.optimal_values(mdp))
    )
    factors = {"noisy": 1 + ERROR * jax.random.normal(noise_key, own.shape), "low": 1 - ERROR}
    rolled, errors = roll_out(mdp, policy, *pairs, key) - own[0, 0], {}
    for estimate, factor in factors.items():
        errors[estimate, "roll_out"] = rolled
        for name, q, follows in (("expectation", own, policy), ("optimality", best, None)):
            errors[estimate, name] = bellman_labels(mdp, factor * q, *pairs, key, follows) - q[0, 0]
    return {name: (x.mean(), x.var(ddof=1)) for name, x in errors.items()}


def measure(mdps: jt.MDP, key: Any) -> pd.DataFrame:
    """Means over the MDPs, for each discount, label and kind of estimate."""
    found = jt.engine.map_members(_moments, mdps, key, mdps.batch_shape)
    return pd.concat(
        pd.DataFrame(
            {
                "estimate": estimate,
                "label": label,
                "discount": DISCOUNTS,
                "bias": bias.mean(-1),
                "standard_error": bias.std(-1, ddof=1) / np.sqrt(bias.shape[-1]),
                "variance": variance.mean(-1),
            }
        )
        for (estimate, label), (bias, variance) in found.items()
    )


def figure_of(numbers: pd.DataFrame) -> Figure:
    """The bias under each kind of estimate, and the variance under the noisy one."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    noisy, low, spread = figure.subplots(1, 3)
    for (estimate, label), rows in numbers.groupby(["estimate", "label"]):
        axes = noisy if estimate == "noisy" else low
        axes.errorbar(rows.discount, rows.bias, 2 * rows.standard_error, marker="o", label=label)
        if estimate == "noisy":
            spread.semilogy(rows.discount, rows.variance, "o-")
    noisy.set(title=f"estimate with {ERROR:.0%} noise", ylabel="bias")
    low.set(title=f"estimate {ERROR:.0%} too low", ylabel="bias")
    spread.set(title=f"estimate with {ERROR:.0%} noise", ylabel="variance")
    noisy.legend()
    for axes in figure.axes:
        common.discount_axis(axes)
        axes.set_xlim(0.45, 0.992)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Write the numbers and the figure."""
    options = common.parser(__doc__, members=2048).parse_args(arguments)
    key = jax.random.key(options.seed)
    sizes = {"num_states": STATES, "num_actions": ACTIONS, "batch": options.members}
    P, R = jt.envs.dirichlet(key, **sizes).to_dense()
    numbers = measure(jt.MDP.from_dense(P[None], R[None], DISCOUNTS[:, None]), key)
    common.save(options.out, "labels", numbers, figure_of(numbers))


if __name__ == "__main__":
    main()
