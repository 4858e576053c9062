"""The default search for an optimal policy: cheap sweeps first, exact solves if those are slow."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup
from jaxrl_tab.ops.bounds import StopRule
from jaxrl_tab.ops.branches import once
from jaxrl_tab.ops.evaluation import change_chain, exact_change, extrapolated_sweeps
from jaxrl_tab.ops.iteration import Estimate, Iterate, iterate
from jaxrl_tab.ops.linear import looks_banded, solve_method
from jaxrl_tab.ops.problem import Problem

_ROUGH_SWEEPS = 24
_ROUGH_GAIN = 0.1
_SOLVES_TO_WAIT = 5
_PLAIN_SOLVES = 4
_BAND_SWEEPS, _HOST_CALL = 80, 6e5  # A band solve, in sweeps, and its call, in multiplications.
_FEW_STATES = 1024  # Beyond this, a few rounds of sweeps first make pointer doubling quicker.


def solve_cost(mdp: MDP) -> float:
    """Roughly how many sweeps of a chain take as long as one exact solve of it."""
    states, per_state = mdp.num_states, mdp.transitions.size / mdp.num_actions / mdp.num_states
    method = solve_method(mdp)
    if method == "doubling":
        return 30
    if method == "sparse":
        return 600
    return 20 + states**2 / per_state / (2 if method == "elimination" else 16)


class _Pace(NamedTuple):
    """What the last round of sweeps showed."""

    limit: Array  # the sweeps that it was allowed
    width: Array  # the half-width of the residual that it left
    rate: Array  # the contraction of two sweeps
    ties: Array  # the states in which the first and the last action tied
    spent: Array  # sweeps so far, with each backup counted as its worth in sweeps


def _taking_turns(backup: Backup, iteration: Array) -> Array:
    """A greedy policy, in which ties go to another action at each iteration.

    Until news of a goal reaches a state, its actions tie. Sweeps carry the news only against the
    action that they follow, so with one fixed choice it would travel a step for each backup.
    """
    if backup.temperature is not None:
        return backup.policy
    turn = iteration % len(backup.q)
    tied = lax.dynamic_index_in_dim(backup.q, turn, keepdims=False) == backup.improved
    policy: Array = lax.optimization_barrier(jnp.where(tied, turn, backup.policy))
    return policy


def by_sweeps(problem: Problem, stop: StopRule, v: Array | None = None) -> Estimate:
    """Modified policy iteration whose depth follows the contraction that it sees.

    A policy that is still changing gets a few sweeps, and one that has settled is evaluated to the
    target. It gives up once it has cost, or is set to cost, as much as a few exact solves.
    """
    mdp = problem.mdp
    reach = mdp.discount / (1 - mdp.discount)
    can_end = mdp.can_end()
    cost: Any = solve_cost(mdp) + 2 * mdp.num_actions  # A solve is followed by a backup too.
    # Only a narrow band is factorised at that cost; a large grid takes four times as long.
    dear = 4 * cost if solve_method(mdp) == "sparse" and mdp.num_states > _FEW_STATES else cost
    # Sparse factors grow faster than the model, while some 20 horizons of backups always suffice.
    short_horizon = (solve_method(mdp) == "sparse") & (2 * reach < mdp.num_states**0.5)
    if (banded := looks_banded(mdp)) is not False:
        cheap = min(cost, _BAND_SWEEPS + _HOST_CALL * mdp.num_actions / mdp.transition_size)
        cost, dear = (jnp.where(banded, cheap, x) for x in (cost, dear))
        short_horizon &= ~banded
    assured = jnp.where(short_horizon, 20 * reach * (_ROUGH_SWEEPS + 2 * mdp.num_actions), 0)

    def propose(pace: _Pace, latest: Iterate) -> tuple[Array, _Pace, Array]:
        backup, width = latest.backup, latest.certificate.spread / reach
        # A better action would have left a larger residual than the sweeps did.
        settled = width <= 1.5 * pace.width
        # While ties are being broken, news is still spreading, however still the residual stands.
        ties = (backup.q[0] == backup.q[-1]).sum(dtype=jnp.int32)
        settled &= ties >= pace.ties
        limit = jnp.where(settled, 2 * pace.limit, _ROUGH_SWEEPS)
        goal = latest.target / reach / 2
        if mdp.num_actions < _ROUGH_SWEEPS:  # With more, a backup outweighs a round of sweeps.
            rough = width * jnp.minimum(_ROUGH_GAIN, pace.rate**2)
            goal = jnp.where(settled, goal, jnp.maximum(goal, rough))
        chain = change_chain(mdp, _taking_turns(backup, latest.iterations), backup.residual)
        swept = extrapolated_sweeps(chain, can_end, width, pace.rate, goal, limit)
        spent = pace.spent + swept.sweeps + 2 * mdp.num_actions
        # At the pace of this round, a settled policy would take `sweeps * togo / gained` more.
        gained, togo = jnp.log(width / swept.width), jnp.log(swept.width / goal)
        stuck = settled & (spent > cost / 10) & (swept.sweeps * togo > 2 * cost * gained)
        hopeful = (spent < _SOLVES_TO_WAIT * dear) & ~stuck | (spent < assured)
        return backup.v + swept.after, _Pace(limit, swept.width, swept.rate, ties, spent), hopeful

    zero = jnp.zeros((), mdp.dtype)
    pace = _Pace(jnp.int32(_ROUGH_SWEEPS), zero, zero + 0.25, jnp.int32(0), jnp.int32(0))
    return iterate(problem, propose, pace, stop, v, terms=mdp.transitions.width)


def by_solves(problem: Problem, stop: StopRule, v: Array | None = None) -> Estimate:
    """Policy iteration, for the models on which sweeps are slow.

    Along a corridor, policy iteration repairs one state with each solve, and so does a mere backup.
    A search that goes on for long therefore follows each solve with backups of about equal cost.
    """
    mdp = problem.mdp
    most_backups = int(2 * solve_cost(mdp) / mdp.num_actions) + 1

    def look_ahead(_: Array, v: Array) -> Array:
        return Backup.of(mdp, v, problem.temperature).improved

    def propose(backups: Array, latest: Iterate) -> tuple[Array, Array, bool]:
        backup = latest.backup
        chain = change_chain(mdp, backup.policy, backup.residual)
        v = backup.v + exact_change(chain, slow_mixing=True)
        more = jnp.where(latest.iterations < _PLAIN_SOLVES, 0, 2 * backups + 2)
        return lax.fori_loop(0, backups, look_ahead, v), jnp.minimum(more, most_backups), True

    most = min(1000 + mdp.num_states * mdp.num_actions, 2**30)
    stop = stop._replace(max_iterations=jnp.minimum(stop.max_iterations, most))
    return iterate(problem, propose, jnp.int32(0), stop, v)


def resume(problem: Problem, stop: StopRule, v: Array, iterations: Array) -> Estimate:
    """Go on by exact solves from where another search gave up, within the same `max_iterations`."""
    left = stop._replace(max_iterations=stop.max_iterations - iterations)
    found = by_solves(problem, left, jnp.where(jnp.isfinite(v).all(), v, 0))
    return found._replace(iterations=found.iterations + iterations)


def solves_first(problem: Problem) -> bool:
    """Whether exact solves beat sweeps from the start, as on a small deterministic model."""
    small = problem.mdp.num_states <= _FEW_STATES
    return small and problem.temperature is None and solve_method(problem.mdp) == "doubling"


def search(problem: Problem, stop: StopRule, v: Array | None = None) -> Estimate:
    """Both stages in one pure function."""
    if solves_first(problem):
        return by_solves(problem, stop, v)
    return finish(problem, stop, by_sweeps(problem, stop, v))


def finish(problem: Problem, stop: StopRule, first: Estimate) -> Estimate:
    """`first` if it is certified or has used up the iterations, and else `resume` from it."""
    done = first.converged | (first.iterations >= stop.max_iterations)
    return once(~done, lambda: resume(problem, stop, first.v, first.iterations), first)
