"""Metrics of exploration. They read the true model, which the agent never does."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.exploration.counts import outcome_chances
from jaxrl_tab.algorithms.exploration.criteria import Criterion, Optimum
from jaxrl_tab.algorithms.learning.experience import Transition
from jaxrl_tab.algorithms.learning.tallies import Tally, at_age
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.branches import when


class Losses(NamedTuple):
    """How far the policy of one plan is from optimal, `[age, s]`."""

    plan: Array
    table: Array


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
