"""Metrics that add something up over a learner's transitions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.learning.experience import Transition
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.ops.backups import best_values, q_table
from jaxrl_tab.ops.values import values_of_optimum


class Tally(NamedTuple):
    """A metric that sums `amount(transition, state, reference)` over the steps of a run.

    Attributes:
        amount: a number. `state` is the learner's, after its update.
        reference: `(mdp, undiscounted) -> pytree`, computed once for each MDP. `undiscounted`
            says whether the discount is 1.
        per_episode: sum within each episode, and record the mean over the episodes that ended
            since the last record. If none did, that record stands; until the first has ended, it
            is the sum so far.
        follow: `(state, reference, kept) -> kept`, for what is too costly to work out at each
            step. It is called on the first state, with `None`, and after each `amount`, which
            then gets `kept` in place of the reference.
    """

    amount: Callable[[Transition, Any, Any], Any]
    reference: Callable[[MDP, bool], Any] | None = None
    per_episode: bool = False
    follow: Callable[[Any, Any, Any], Any] | None = None


class Total(NamedTuple):
    """The sums behind one tally."""

    running: Array
    ended: Array  # over the episodes that ended since the last record
    episodes: Array  # their number
    last: Array  # the last mean; NaN before the first
    kept: Any = None

    @classmethod
    def zero(cls, dtype: Any, kept: Any = None) -> "Total":
        """Before the first step."""
        zero = jnp.zeros((), dtype)
        return cls(zero, zero, jnp.int32(0), zero + jnp.nan, kept)

    def add(self, tally: Tally, seen: Transition, state: Any, reference: Any) -> "Total":
        """The sums after one more transition."""
        amount = tally.amount(seen, state, self.kept if tally.follow else reference)
        running = self.running + jnp.asarray(amount, self.running.dtype)
        kept = tally.follow and tally.follow(state, reference, self.kept)
        if not tally.per_episode:
            return self._replace(running=running, kept=kept)
        ended, episodes = self.ended + jnp.where(seen.over, running, 0), self.episodes + seen.over
        return Total(jnp.where(seen.over, 0, running), ended, episodes, self.last, kept)

    def read(self) -> tuple[Array, "Total"]:
        """The value to record, and the sums to go on from."""
        last = jnp.where(self.episodes > 0, self.ended / self.episodes, self.last)
        fresh = Total.zero(last.dtype, self.kept)._replace(running=self.running, last=last)
        return jnp.where(jnp.isnan(last), self.running, last), fresh


def optimal_gaps(mdp: MDP, undiscounted: bool) -> Array:
    """`V* - Q*` as `[1, s, a]`, under the criterion that the discount stands for."""
    q = q_table(mdp, values_of_optimum(mdp, undiscounted))
    return mdp.restrict(best_values(q) - q, 0).T[None]


def gap_of(seen: Transition, _state: Any, gaps: Array) -> Array:
    """What the action of one transition lost, by a table `[age, s, a]` or `[1, s, a]`."""
    return at_age(gaps, seen.age, seen.state, seen.action)


def at_age(table: Array, age: Array, *index: Array) -> Array:
    """An entry of a table that leads with an episode's steps, whose last serves all later ones."""
    return entry_at(table, (jnp.minimum(age, len(table) - 1), *index))


def of_learner(gaps: Callable[[MDP, bool], Array]) -> dict[str, Tally]:
    """The tallies that every learner has."""
    return {
        "regret": Tally(gap_of, gaps),
        "total_reward": Tally(lambda seen, *_: seen.reward),
        "return": Tally(lambda seen, *_: seen.reward, per_episode=True),
        "discounted_return": Tally(
            lambda seen, _, discount: discount**seen.age * seen.reward,
            lambda mdp, _: mdp.discount,
            per_episode=True,
        ),
        "episode_length": Tally(lambda *_: 1, per_episode=True),
        "episodes": Tally(lambda seen, *_: seen.over),
    }
