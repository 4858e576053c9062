"""How far apart the values of actions, and of states, are."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tab import engine
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.policies import joined
from jaxrl_tab.ops.outcomes import drift, ending
from jaxrl_tab.precision import is_traced
from jaxrl_tab.solving import evaluate, solve


def action_gaps(
    mdp: MDP,
    *,
    criterion: str | None = None,
    horizon: int | None = None,
    minimize: bool = False,
    tol: Any = None,
) -> Any:
    """`v*(s) - q*(s, a)` as `[..., s, a]`, or `[..., t, s, a]` with a horizon.

    It is inf for an action that is not allowed, and under average reward for one that lowers the
    gain. A gap that the solve cannot tell from 0 is exactly 0. The arguments are those of `solve`.
    """
    average = criterion == "average"
    found = solve(
        mdp, criterion=criterion, horizon=horizon, minimize=minimize, tol=tol, per_state=average
    )
    found = found.negated() if minimize else found
    xp: Any = jnp if is_traced(found.v) else np
    q = found.q
    slack = 2 * found.error_bound[(..., *[None] * (q.ndim - found.error_bound.ndim))]
    if average:
        plain, tables, batch = joined(mdp, gain=(found.gain, 1))  # type: ignore[attr-defined]
        change = engine.map_members(_gain_change, (plain, tables["gain"]), (), batch)
        q = xp.where(change < -slack, -np.inf, q)
    gaps = q.max(-1, keepdims=True) - q
    return xp.where(gaps <= slack, 0, gaps)


def _gain_change(member: tuple[MDP, Array], _shared: Any, _index: Any) -> Array:
    return drift(*member).T


def bias_span(mdp: MDP, policy: Any = None, *, tol: Any = None) -> Any:
    """`max h - min h` for the bias `h` of `policy`, or of an optimal one under average reward.

    If an episode can end, its end counts as a state of bias 0. Where the policy has several
    recurrent classes, the bias has mean 0 in each. The discount is ignored.
    """
    options: dict[str, Any] = {"criterion": "average", "per_state": True, "tol": tol}
    found = solve(mdp, **options) if policy is None else evaluate(mdp, policy, **options)
    plain, tables, batch = joined(mdp, bias=(found.v, 1))
    return engine.map_members(_span, (plain, tables["bias"]), (), batch)[()]


def _span(member: tuple[MDP, Array], _shared: Any, _index: Any) -> Array:
    mdp, bias = member
    ends = (mdp.while_live(mdp.restrict(ending(mdp), 0)) > 0).any()
    spare = jnp.where(ends, 0, bias[mdp.terminal.argmin()])
    return jnp.ptp(jnp.append(jnp.where(mdp.terminal, spare, bias), spare))
