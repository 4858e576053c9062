"""UCRL2."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import static
from jaxrl_tab.algorithms.exploration import planning
from jaxrl_tab.algorithms.exploration.confidence import WIDTHS, Ball, Box, confidence_set
from jaxrl_tab.algorithms.exploration.counts import Counts, outcome_chances
from jaxrl_tab.algorithms.exploration.model_based import ModelBased
from jaxrl_tab.algorithms.exploration.scores import over_pairs
from jaxrl_tab.algorithms.learning.experience import Task
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import best_values
from jaxrl_tab.ops.bounds import extremes

_DAMPING = 0.9  # A step this long ends the swing of a periodic chain, and moves no fixed point.


@algorithm
class UCRL2(ModelBased):
    """Follows the best policy of the best MDP in a confidence set around the empirical model.

    Without a horizon it aims at average reward. Whenever some pair's visits have doubled, extended
    value iteration finds that policy to within `1 / sqrt(t)` of the optimistic gain, and `q` is the
    optimistic bias. In a communicating MDP of diameter `D`, regret is at most
    `34 D S sqrt(A T log(T / delta))` with probability `1 - delta`. With `horizon=` it plans before
    each episode, by backward induction over the same set.
    Source: Jaksch, Ortner and Auer (2010), Near-optimal regret bounds for reinforcement learning.

    Args:
        delta: the chance that the confidence set ever misses the true MDP.
        widths: `"textbook"`; `"released"`, those of the TabulaRL code; or `"bernstein"`, an
            interval for each entry (Fruit, Pirotta and Lazaric, 2020).
        scale: multiplies every width. Below 1 it learns sooner, and voids the guarantee.
        cap_rewards: whether an optimistic reward stays within the reward range.
    """

    delta: Any = 0.05
    widths: str = "textbook"
    scale: Any = 1.0
    cap_rewards: bool = static(True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_positive("delta", 1)
        self._check_choice("widths", *WIDTHS)
        self._check_number("scale")
        self._check_choice("cap_rewards", True, False)

    def confidence(self, task: Task, counts: Counts) -> tuple[Array, Ball | Box]:
        """The half-widths of the mean rewards `[a, s]`, and the set of rows."""
        return confidence_set(counts, task.reward_range, self.widths, self.delta, self.scale)

    def plan(self, task: Task, counts: Counts, v: Array, key: Array) -> Array:
        widths, rows = self.confidence(task, counts)
        means = jnp.where(counts.visits > 0, counts.reward_mean, task.reward_range.low)
        rewards = means.T + widths
        rewards = task.reward_range.clip(rewards) if self.cap_rewards else rewards
        # Without a horizon, the end of an episode is worth as much as the next start.
        starts = counts.start_chances if self.horizon is None else jnp.zeros_like(v)

        def optimistic_q(v: Array) -> Array:
            end = (starts * v).sum()
            values = jnp.append(v, end) if task.can_end else v
            q = rewards + rows.best(jnp.where(counts.possible, values, end))
            q = q if task.terminal is None else jnp.where(task.terminal, end, q)
            return q if task.allowed is None else jnp.where(task.allowed.T, q, -jnp.inf)

        if self.horizon is None:
            accuracy = task.reward_range.width / jnp.sqrt(counts.steps)
            return _extended_iteration(optimistic_q, v, accuracy, task.terminal).T[None]

        def back_up(_: Array, later: Array) -> tuple[Array, Array]:
            q = optimistic_q(later)
            return best_values(q), q.T

        return planning.backwards(back_up, self.horizon, jnp.zeros_like(v))

    def covers(self, mdp: MDP, state: Any) -> Array:
        """Whether the confidence set of the counts so far holds the true MDP."""
        counts = state.counts
        widths, rows = self.confidence(self.task(mdp), counts)
        near = (abs(counts.reward_mean - mdp.rewards) <= widths.T) | (counts.visits == 0)
        held = rows.holds(outcome_chances(mdp, counts.outcomes.shape[-1]).T).T
        return over_pairs(mdp, near & held, True).all()

    def metrics(self) -> dict[str, Any]:
        """Those of every model-based agent, and `covered`."""
        return super().metrics() | {"covered": self.covers}


def _extended_iteration(
    optimistic_q: Callable[[Array], Array], v: Array, accuracy: Array, terminal: Array | None
) -> Array:
    """Relative value iteration until the span of the residual is within `accuracy`.

    The result is less the gain. Only a set so narrow that it hardly communicates meets the cap.
    """
    live = 0 if terminal is None else terminal.argmin()

    def advance(carry: Any) -> Any:
        q = optimistic_q(v := carry[0])
        residual = best_values(q) - v
        # A terminal state takes no step, so it earns no gain.
        residual = residual if terminal is None else jnp.where(terminal, residual[live], residual)
        low, high = extremes(residual)
        gain = (low + high) / 2
        return v + _DAMPING * (residual - gain), q - gain, high - low, carry[3] + 1

    def unsettled(carry: Any) -> Array:
        return (carry[2] > accuracy) & (carry[3] < 1000 + 20 * len(v))  # type: ignore[no-any-return]

    blank = jnp.zeros_like(jax.eval_shape(optimistic_q, v))
    start = v - v[live], blank, jnp.full_like(accuracy, jnp.inf), jnp.int32(0)
    q: Array = lax.while_loop(unsettled, advance, start)[1]
    return q
