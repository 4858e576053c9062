"""`solve` and `evaluate` for total reward."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops import total
from jaxrl_tab.ops.backups import q_table
from jaxrl_tab.ops.total import Fault, Total
from jaxrl_tab.solving.request import Request
from jaxrl_tab.solving.results import Solution
from jaxrl_tab.solving.stages import Stages, place

_CAUSES = {
    Fault.NO_WAY_OUT: "diverges or has no limit, since no policy ends or settles at reward 0",
    Fault.UNBOUNDED: "diverges, since a policy that never ends does better with every step",
    Fault.OSCILLATES: "has no limit, since rewards of both signs can go on for ever",
}
_POLICY_CAUSES = {
    Fault.UNBOUNDED: "diverges, since the policy may collect reward for ever",
    Fault.OSCILLATES: "is not finite, since the policy may meet rewards of both signs for ever",
}


def solve(request: Request) -> Solution:
    """An optimal policy and its values."""
    request.supports("total reward", "method", "initial_v")
    return _solution(request, _CAUSES, *_SOLVE.using(request.method, "total reward").run(request))


def evaluate(request: Request, policy: Any) -> Solution:
    """The values of `policy`, which are -inf where it may never end and only pays costs."""
    request.supports("total reward")
    return _solution(request, _POLICY_CAUSES, *_EVALUATE.run(request, policy))


def _solution(request: Request, causes: dict[Fault, str], found: Any, tables: Any) -> Solution:
    if request.throw and not request.traced and found.fault.any():
        member = tuple(np.argwhere(found.fault)[0])
        raise InputError(
            f"{place(request.mdp, found.fault.shape, member, found.culprit[member])}: at a "
            f"discount of 1 the total reward {causes[found.fault[member]]}; pass horizon= or "
            'criterion="average", or use a discount below 1'
        )
    v, q = tables
    evidence = (found.error_bound, found.iterations, found.converged)
    return Solution(v, q.swapaxes(-1, -2), found.policy, *(x[()] for x in evidence))


def _attach(chain: MDP, found: Total) -> Total:
    # A traced discount could not be checked, and the total is the answer only if it is 1.
    converged = found.converged & (chain.discount == 1)
    return found._replace(v=total.with_gradient(chain, found.v), converged=converged)


def _report_optimum(mdp: MDP, found: Total) -> tuple[Array, Array]:
    v = jnp.where(found.fault == Fault.NONE, found.v, jnp.nan)
    return v, q_table(mdp, v)


def _report_policy(mdp: MDP, found: Total) -> tuple[Array, Array]:
    return found.v, total.lookahead(mdp, found.v)


_SOLVE = Stages(total.solve_by_sweeps, total.solve_exactly, _attach, _report_optimum)
_EVALUATE = Stages(total.solve_by_sweeps, total.evaluate_exactly, _attach, _report_policy)
