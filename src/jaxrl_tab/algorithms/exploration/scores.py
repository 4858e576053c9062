"""Metrics of exploration. They read the true model, which the agent never does."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.exploration import planning
from jaxrl_tab.algorithms.exploration.counts import assemble, outcome_chances
from jaxrl_tab.algorithms.learning.experience import Task, Transition
from jaxrl_tab.algorithms.learning.tallies import Tally, at_age, optimal_gaps
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import pick
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.ops.average import solve_exactly
from jaxrl_tab.ops.backups import best_values, q_table
from jaxrl_tab.ops.branches import when
from jaxrl_tab.ops.iteration import Problem, StopRule
from jaxrl_tab.ops.limits import with_discount
from jaxrl_tab.ops.values import values_of_optimum


class Optimum(NamedTuple):
    """The best that can be done under one criterion. Tables lead with the age, or with 1."""

    gaps: Array  # [age, s, a]: V* - Q*
    v: Array  # [age, s], with a last row of 0 for a horizon; all 0 for average reward
    gain: Array
    discount: Array


class Losses(NamedTuple):
    """How far the policy of one plan is from optimal, `[age, s]`."""

    plan: Array
    table: Array


@dataclasses.dataclass(frozen=True)
class Criterion:
    """What an agent aims at: the return of `horizon` steps, else the gain, else the model's own."""

    horizon: int | None = None
    average: bool = False

    def model(self, mdp: MDP) -> MDP:
        """The process to which the criterion applies."""
        if self.horizon is not None:
            return with_discount(mdp, 1)
        return planning.restarting(mdp, mdp.initial) if self.average else mdp

    def optimum(self, mdp: MDP, undiscounted: bool) -> Optimum:
        """Exact optimal values and gaps."""
        model, zero = self.model(mdp), jnp.zeros((), mdp.dtype)
        if self.horizon is not None:
            q = planning.q_by_age(model, self.horizon)
            v = q.max(-1)
            gaps = jnp.where(mdp.action_mask, v[..., None] - q, 0)
            return Optimum(gaps, jnp.pad(v, ((0, 1), (0, 0))), zero, model.discount)
        if not self.average:
            v = values_of_optimum(mdp, undiscounted)
            return Optimum(optimal_gaps(mdp, undiscounted), v[None], zero, mdp.discount)
        found = solve_exactly(Problem(model), StopRule())
        gains = jnp.where(jnp.isfinite(found.error_bound), found.gains, jnp.nan)
        # With the gain of the start, each step in a poorer closed class goes on counting.
        gain = (mdp.initial * gains).sum()
        gaps = model.restrict(gain + found.bias - q_table(model, found.bias), 0).T
        return Optimum(gaps[None], jnp.zeros_like(gains)[None], gain, model.discount)

    def standard(self, mdp: MDP) -> tuple[MDP, Array]:
        """A dense model to evaluate policies on, and its optimal values `[age, s]`."""
        model = self.model(mdp)
        task = Task.of(model)
        chances = outcome_chances(model, task.num_states + task.can_end)
        model = assemble(task, chances, model.rewards, model.discount)
        if self.horizon is not None:
            return model, planning.q_by_age(model, self.horizon).max(-1)
        model = planning.patient(model)
        return model, values_of_optimum(model, False)[None]

    def losses(self, model: MDP, best: Array, chances: Array) -> Array:
        """`V* - V` of the policy `chances[age, s, a]`; for average reward, the gain it gives up."""
        if self.horizon is not None:

            def back_up(age: Array, later: Array) -> tuple[Array, Array]:
                v = pick(model.restrict(q_table(model, later), 0), entry_at(chances, age))
                return v, v

            return best - planning.backwards(back_up, self.horizon, jnp.zeros_like(best[0]))
        q = q_table(model, best[0])
        gaps = pick(model.restrict(best_values(q) - q, 0), chances[0])
        lost = planning.chain_solution(model.under(chances[0]), gaps)[None]
        return lost * (1 - model.discount) if self.average else lost


def tallies(
    criterion: Callable[[MDP, bool], Criterion], chances: Callable[[MDP, Any], Array], accuracy: Any
) -> dict[str, Tally]:
    """Realised regret and the PAC count, for an agent whose `plans` rises with each new policy."""

    def standard(mdp: MDP, undiscounted: bool) -> Any:
        chosen = criterion(mdp, undiscounted)
        return _Standard(*chosen.standard(mdp), chosen)

    def follow(state: Any, to: _Standard, kept: Losses | None) -> Losses:
        def evaluate(_: Any, memory: Any) -> Losses:
            policy = chances(to.model, memory)
            return Losses(memory.plans, to.criterion.losses(to.model, to.best, policy))

        if kept is None:
            return evaluate(None, state.memory)
        return when(kept.plan != state.plans, evaluate, kept, state.memory)

    def is_mistake(seen: Transition, _: Any, kept: Losses) -> Array:
        return at_age(kept.table, seen.age, seen.state) > accuracy  # type: ignore[no-any-return]

    return {
        "realised_regret": Tally(_shortfall, lambda *model: criterion(*model).optimum(*model)),
        "mistakes": Tally(is_mistake, standard, follow=follow),
    }


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Standard:
    model: MDP
    best: Array
    criterion: Criterion = dataclasses.field(metadata={"static": True})


def _shortfall(seen: Transition, _: Any, best: Optimum) -> Array:
    """Summed over an episode, the values in between cancel: `V*(start)` less the return."""
    later = jnp.where(seen.terminated, 0, at_age(best.v, seen.age + 1, seen.next_state))
    owed = best.gain + at_age(best.v, seen.age, seen.state) - best.discount * later
    return owed - seen.reward  # type: ignore[no-any-return]


def over_pairs(mdp: MDP, table: Any, fill: Any = 0) -> Array:
    """`table[..., s, a]`, with `fill` for the pairs that can never be tried."""
    return jnp.where(mdp.action_mask & ~mdp.terminal[:, None], table, fill)


def _row_errors(mdp: MDP, state: Any) -> Array:
    chances = state.counts.chances
    return over_pairs(mdp, abs(chances - outcome_chances(mdp, chances.shape[-1])).sum(-1))


MODEL_ERRORS: dict[str, Callable[[MDP, Any], Array]] = {
    "model_error": lambda mdp, state: _row_errors(mdp, state).max(),
    "mean_model_error": lambda mdp, state: _row_errors(mdp, state).sum() / over_pairs(mdp, 1).sum(),
    "reward_error": lambda mdp, state: over_pairs(
        mdp, abs(state.counts.reward_mean - mdp.rewards)
    ).max(),
}
