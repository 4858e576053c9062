"""`solve` and `evaluate` for a finite horizon."""

import dataclasses
import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxrl_tab import engine
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.checks import Checker
from jaxrl_tab.mdp.layouts import is_deterministic
from jaxrl_tab.mdp.policies import checked_policy, checked_table
from jaxrl_tab.memory import require_room
from jaxrl_tab.ops.bounds import RELATIVE_TOLERANCE, ROUNDING_MARGIN
from jaxrl_tab.ops.horizon import Induction, backward_induction
from jaxrl_tab.solving.request import Request, joined
from jaxrl_tab.solving.results import HorizonSolution, Solution


def solve(request: Request) -> Solution:
    """An optimal policy for each step, and its values."""
    request.supports("a finite horizon", "terminal_values", "time_varying", "temperature")
    return _answer(request, _steps(request), None, None)


def evaluate(request: Request, policy: Any) -> Solution:
    """The values at each step of a policy that is stationary or changes with time."""
    request.supports("a finite horizon", "terminal_values", "time_varying")
    steps = _steps(request)
    policy, timed, valid = timed_policy(request, policy, steps)
    solution = _answer(request, steps, timed, policy)
    if valid is None:
        return solution
    bound, converged = solution.error_bound * valid, solution.converged & (valid > 0)
    return dataclasses.replace(solution, error_bound=bound, converged=converged)


def _steps(request: Request) -> int:
    """The horizon, which the time axis of a model that changes must agree with."""
    if not request.time_varying:
        assert request.horizon is not None
        return request.horizon
    batch = request.mdp.batch_shape
    if not batch:
        raise InputError("time_varying=True needs a batch whose last axis is time, not one MDP")
    if request.horizon is not None and batch[-1] not in (1, request.horizon):
        raise InputError(
            f"horizon={request.horizon}, but the batch {batch} has {batch[-1]} steps on its last axis"
        )
    return request.horizon or batch[-1]


def timed_policy(request: Request, given: Any, steps: int) -> tuple[Any, Any, Any]:
    """The policy, the same with a time axis, and if it is traced, 1 or NaN for each member.

    Rank decides: a policy changes with time if it has one leading axis more than the members have.
    """
    mdp, reader = request.mdp, Checker(given, error=InputError)
    given = reader.array("policy", given)
    own = 1 if is_deterministic(given) else 2
    members = len(mdp.batch_shape) - request.time_varying
    leading = given.shape[:-own]
    changes = len(leading) > members
    if changes and (len(leading) > members + 1 or leading[-1] not in (1, steps)):
        raise InputError(
            f"the policy has the leading axes {leading}, so it changes with time and these must be "
            f"the batch {mdp.batch_shape[:members]} and then the {steps} steps; for a batch of "
            "stationary policies, give the model batch axes too, as in mdp[None]"
        )
    if given.ndim < own:
        checked_policy(mdp, given)
    time = -own - 1
    timed = given if changes else reader.xp.expand_dims(given, time)
    # The checks broadcast the policy with the model, whose time axis is last or missing.
    checked_time = time if request.time_varying else 0
    timed = timed[(None,) * (members + 1 + own - timed.ndim)]
    if not (changes or request.time_varying):
        timed, check = checked_policy(mdp, given, rescale=True)
        timed = check.xp.expand_dims(timed, time)
    else:
        try:
            moved = reader.xp.moveaxis(timed, time, checked_time)
            timed, check = checked_policy(mdp, moved, rescale=True)
        except InputError as error:
            where = "last" if request.time_varying else "first"
            raise InputError(f"{error} (the {where} batch axis here is the step)") from None
        timed = check.xp.moveaxis(timed, checked_time, time)
    valid = check.spoil(jnp.ones(()), 0) if check.traced else None
    if valid is not None and (changes or request.time_varying):
        valid = valid.prod(-1 if request.time_varying else 0)
    return (timed if changes else given.astype(timed.dtype)), timed, valid


@dataclasses.dataclass(frozen=True)
class _Induct:
    """Backward induction for one member."""

    steps: int
    with_q: bool

    def __call__(self, member: Any, temperature: Any, _: Any) -> Induction:
        mdp, tables = member
        last = tables["terminal_values"]
        return backward_induction(
            mdp,
            self.steps,
            None if last is None else last.reshape(-1).astype(mdp.dtype),
            tables["policy"],
            None if temperature is None else jnp.asarray(temperature, mdp.dtype),
            with_q=self.with_q,
        )


@dataclasses.dataclass(frozen=True)
class _Plan:
    """A checked request, which can be run again to find `q`."""

    mdp: MDP
    tables: dict[str, Any]
    temperature: Any
    batch: tuple[int, ...]
    steps: int

    def run(self, with_q: bool) -> Induction:
        mdp, steps = self.mdp, self.steps
        columns = 1.5 + mdp.num_actions * (with_q + (self.temperature is not None))
        require_room(
            8 * math.prod(self.batch) * steps * mdp.num_states * columns,
            f"{'q' if with_q else 'the result'} for {steps:,} steps of {mdp.num_states:,} states"
            + (f" in a batch of shape {self.batch}" if self.batch else ""),
            "take fewer members, or plan in parts and pass v[..., 0, :] on as terminal_values",
        )
        found: Induction = engine.map_members(
            _Induct(steps, with_q),
            (mdp, self.tables),
            self.temperature,
            self.batch,
            work=float(steps * mdp.transition_size),
            description="solve",
        )
        return found


def _q(plan: _Plan) -> Any:
    return plan.run(with_q=True).q


def _answer(request: Request, steps: int, timed: Any, policy: Any) -> Solution:
    mdp, last, changing = request.mdp, request.terminal_values, request.time_varying
    if last is not None:
        reader = Checker(last, error=InputError)
        last = reader.shaped("terminal_values", last, (mdp.num_states,), "s")
        last = checked_table(mdp, "terminal_values", last[..., None, :] if changing else last, 1)
    rank = (1 if timed is None or is_deterministic(timed) else 2) + (not changing)
    mdp, tables, batch = joined(mdp, terminal_values=(last, 1), policy=(timed, rank))
    plan = _Plan(mdp, tables, request.temperature, batch[:-1] if changing else batch, steps)
    v, q, chosen, bound, scale = plan.run(with_q=request.traced)
    xp: Any = jnp if request.traced else np
    default = xp.maximum(RELATIVE_TOLERANCE * scale, ROUNDING_MARGIN * bound)
    converged = (bound <= xp.where(request.tol > 0, request.tol, default)) & (bound < np.inf)
    fields = {
        "v": v,
        "policy": chosen if policy is None else policy,
        "error_bound": bound[()],
        "iterations": xp.full(plan.batch, steps, np.int32)[()],
        "converged": converged[()],
    }
    if request.traced:
        return Solution(q=q, **fields)
    return HorizonSolution(_find_q=functools.partial(_q, plan), **fields)
