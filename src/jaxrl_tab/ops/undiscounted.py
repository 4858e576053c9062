"""What the total and the average criterion share: a cheap first try, and a start for exact work."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.absorbing import size
from jaxrl_tab.ops.backups import Backup, sweep
from jaxrl_tab.ops.iteration import Estimate, Problem, StopRule
from jaxrl_tab.ops.limits import with_discount
from jaxrl_tab.ops.linear import solve_method
from jaxrl_tab.ops.search import by_solves, search

_FIRST_DEPTH = 4
_DEEPEST = 48
_STALLED = 0.15  # The residual changes by less than this share of its span in an iteration.
_TIE_UNITS = 8


def tie_tolerance(v: Array) -> Array:
    """What an action must gain to replace another: a few units in the last place of `v`."""
    return _TIE_UNITS * jnp.finfo(v.dtype).eps * size(v)


def target(stop: StopRule, scale: Array, floor: Array) -> Array:
    """`tol` if it is positive; else relative to `scale`, but at least `floor`."""
    default = jnp.maximum(stop.relative * scale, floor)
    return jnp.where(stop.tol > 0, stop.tol, default).astype(scale.dtype)


def met(bound: Array, wanted: Array) -> Array:
    """Whether a bound is finite and no more than is wanted."""
    return (bound <= wanted) & (bound < jnp.inf)


class Swept(NamedTuple):
    """The latest backup, a policy that is greedy in it, and the number of backups."""

    backup: Backup
    policy: Array
    iterations: Array


def sweep_budget(mdp: MDP) -> int:
    """About as many sweeps as exact solves would cost, and enough to cross a square grid."""
    return 2500 + 16 * math.isqrt(mdp.num_states)


def lazy_sweeps(step: Callable[[Array], Array], v: Array, count: Array | int) -> Array:
    """`count` steps and then half of one, which damps the swing of a periodic chain."""
    v = lax.fori_loop(0, count, lambda _, v: step(v), v)
    return (v + step(v)) / 2


def sweep_until(
    mdp: MDP,
    settled: Callable[[Backup], Array],
    improve: Callable[[Backup, Array], Array],
    first: Swept,
    max_iterations: Array | int,
) -> Swept:
    """Modified policy iteration: alternate `improve(backup, policy)` with sweeps of that policy.

    It gives up when its budget is spent, or once the residual stands still, as it does where the
    chain has several classes or hardly mixes. If no episode ends, values are relative to state 0.
    """
    can_end = mdp.can_end()

    def unfinished(carry: tuple[Any, ...]) -> Array:
        latest, _, spent, moving = carry
        in_time = (spent < sweep_budget(mdp)) & (latest.iterations < max_iterations)
        return ~settled(latest.backup) & in_time & moving

    def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        (last, policy, iterations), depth, spent, _ = carry
        chain = mdp.under(policy)
        v = lazy_sweeps(lambda v: sweep(chain, v), last.improved, depth)
        backup = Backup.of(mdp, v - jnp.where(can_end, 0, v[0]))
        residual = backup.residual
        level = jnp.where(can_end, 0, residual[0])
        moving = size(residual - last.residual) > _STALLED * size(residual - level)
        latest = Swept(backup, improve(backup, policy), iterations + 1)
        deeper = jnp.minimum(depth + 1 + depth // 6, _DEEPEST)
        return latest, deeper, spent + depth + mdp.num_actions, moving | (depth < _DEEPEST)

    start = (first, jnp.int32(_FIRST_DEPTH), jnp.int32(0), jnp.array(True))
    swept: Swept = lax.while_loop(unfinished, advance, start)[0]
    return swept


def search_to_rounding(mdp: MDP, max_iterations: Array | int) -> Estimate:
    """A discounted solve to the last digits. A small model skips the sweeps, and compiling them."""
    method = by_solves if solve_method(mdp) == "elimination" else search
    return method(Problem(mdp), StopRule(relative=0.0, max_iterations=max_iterations))


def near_optimal(mdp: MDP, stop: StopRule) -> tuple[Array, Array, Array]:
    """An optimal policy at a discount just below 1, its iterations, and a cap for further ones.

    Without a discount, a poor policy can take longer to end or to mix than floats can count. Exact
    iteration starts from this policy, which is close to optimal and among ties prefers haste. Only
    a cycle among rounding errors would reach the cap.
    """
    policy, spent = jnp.zeros(mdp.num_states, jnp.int32), jnp.int32(0)
    if mdp.num_actions > 1:
        patient = with_discount(mdp, 1 - jnp.finfo(mdp.dtype).eps ** 0.6)
        found = search_to_rounding(patient, stop.max_iterations - 1)
        policy, spent = found.policy, found.iterations
    cap = spent + 100 + 4 * math.isqrt(mdp.num_states)
    return policy, spent, jnp.minimum(cap, stop.max_iterations)
