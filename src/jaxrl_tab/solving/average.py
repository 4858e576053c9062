"""`solve` and `evaluate` for average reward."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops import average
from jaxrl_tab.ops.average import Average
from jaxrl_tab.ops.backups import q_table
from jaxrl_tab.ops.limits import with_discount
from jaxrl_tab.solving.request import Request
from jaxrl_tab.solving.results import AverageSolution
from jaxrl_tab.solving.stages import Stages, place


class _Report(NamedTuple):
    q: Array
    gain: Array  # of the first state that is not terminal
    spread: Array  # how far the gain of another such state is from that
    apart: Array  # those two states


def solve(request: Request) -> AverageSolution:
    """A policy of optimal gain in every state, and its bias."""
    return evaluate(request, None)


def evaluate(request: Request, policy: Any) -> AverageSolution:
    """The gain and the bias of `policy`, as the optimum of the model that has no other choice."""
    request.supports("average reward", "per_state", "method", "initial_v")
    found, report = _STAGES.using(request.method, "average reward").run(request, policy)
    gain, bound, converged = found.gains, found.error_bound, found.converged
    if not request.per_state:
        bound = bound + report.spread
        differs = converged & (bound > found.target) & (report.spread > 2 * found.error_bound)
        if request.throw and not request.traced and differs.any():
            _refuse(request.mdp, differs, report.apart)
        converged = converged & (bound <= found.target)
        gain = (jnp if request.traced else np).where(differs, np.nan, report.gain)[()]
    return AverageSolution(
        v=found.bias,
        q=report.q.swapaxes(-1, -2),
        policy=found.policy,
        error_bound=bound[()],
        iterations=found.iterations[()],
        converged=converged[()],
        gain=gain,
    )


def _refuse(mdp: MDP, differs: Any, apart: Any) -> None:
    member = tuple(np.argwhere(differs)[0])
    first, other = apart[member]
    raise InputError(
        f"{place(mdp, differs.shape, member, first)}: the gain differs from that of "
        f"{mdp.labels.place([other], 'state')}, so this multichain model has no single gain; "
        "pass per_state=True to get gain[..., s]"
    )


def _attach(chain: MDP, found: Average) -> Average:
    gains, bias = average.with_gradient(with_discount(chain, 1), found.gains, found.bias)
    return found._replace(gains=gains, bias=bias)


def _report(mdp: MDP, found: Average) -> _Report:
    mdp, first = with_discount(mdp, 1), mdp.terminal.argmin()
    distance = lax.stop_gradient(mdp.while_live(abs(found.gains - found.gains[first])))
    apart = jnp.stack([first, distance.argmax()])
    return _Report(
        q_table(mdp, found.bias) - found.gains, found.gains[first], distance.max(), apart
    )


_STAGES = Stages(average.solve_by_sweeps, average.solve_exactly, _attach, _report)
