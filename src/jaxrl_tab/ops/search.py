"""The default search for an optimal policy: cheap sweeps first, exact solves if those are slow."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup, sweep
from jaxrl_tab.ops.bounds import extremes
from jaxrl_tab.ops.evaluation import change_chain, exact_change, sweeps
from jaxrl_tab.ops.iteration import Estimate, Iterate, Problem, StopRule, iterate
from jaxrl_tab.ops.linear import solve_method

_BLOCK = 4


def solve_cost(mdp: MDP) -> float:
    """Roughly how many sweeps of a chain take as long as one exact solve of it."""
    states, per_state = mdp.num_states, mdp.transitions.size / mdp.num_actions / mdp.num_states
    method = solve_method(mdp)
    if method == "doubling":
        return 30
    if method == "sparse":
        return 1000
    return 20 + states**2 / per_state / (2 if method == "elimination" else 8)


class _Pace(NamedTuple):
    limit: Array
    expected: Array
    spent: Array


def by_sweeps(problem: Problem, stop: StopRule, v: Array | None = None) -> Estimate:
    """Modified policy iteration."""
    mdp = problem.mdp
    reach = mdp.discount / (1 - mdp.discount) / 2
    can_end = mdp.can_end()
    budget = 5 * solve_cost(mdp)

    def propose(pace: _Pace, latest: Iterate) -> tuple[Array, _Pace, Array]:
        backup, spread = latest.backup, latest.certificate.spread
        chain = change_chain(mdp, backup.policy, backup.residual)
        settled = spread <= 1.5 * pace.expected
        limit = jnp.where(settled, 2 * pace.limit, 32)
        goal = jnp.maximum(latest.target / 2, jnp.where(settled, 0, spread * 0.02))

        def block(carry: Any) -> Any:
            x = sweeps(chain, carry[0], _BLOCK - 1)
            after = sweep(chain, x)
            low, high = extremes(after - x)
            width = jnp.where(can_end, 2 * jnp.maximum(-low, high), high - low)
            return after, reach * width, carry[2] + _BLOCK

        start = (backup.residual, spread, jnp.int32(0))
        x, expected, done = lax.while_loop(
            lambda c: (c[2] == 0) | (c[1] > goal) & (c[2] < limit), block, start
        )
        spent = pace.spent + done + 2 * mdp.num_actions
        return backup.v + x, _Pace(limit, expected, spent), spent < budget

    pace = _Pace(jnp.int32(32), jnp.zeros((), mdp.dtype), jnp.int32(0))
    return iterate(problem, propose, pace, stop, v, terms=mdp.transitions.width)


def by_solves(problem: Problem, stop: StopRule, v: Array | None = None) -> Estimate:
    """Policy iteration."""
    mdp = problem.mdp

    def propose(memory: Any, latest: Iterate) -> tuple[Array, Any, bool]:
        backup: Backup = latest.backup
        return backup.v + exact_change(change_chain(mdp, backup.policy, backup.residual)), (), True

    most = min(1000 + mdp.num_states * mdp.num_actions, 2**30)
    stop = stop._replace(max_iterations=jnp.minimum(stop.max_iterations, most))
    return iterate(problem, propose, (), stop, v)


def resume(problem: Problem, stop: StopRule, v: Array, iterations: Array) -> Estimate:
    """Go on by exact solves from where `by_sweeps` gave up, within the same `max_iterations`."""
    left = stop._replace(max_iterations=stop.max_iterations - iterations)
    found = by_solves(problem, left, jnp.where(jnp.isfinite(v).all(), v, 0))
    return found._replace(iterations=found.iterations + iterations)


def search(problem: Problem, stop: StopRule, v: Array | None = None) -> Estimate:
    """Both stages in one pure function."""
    first = by_sweeps(problem, stop, v)
    done = first.converged | (first.iterations >= stop.max_iterations)
    found: Estimate = lax.cond(
        done, lambda: first, lambda: resume(problem, stop, first.v, first.iterations)
    )
    return found
