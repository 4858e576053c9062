"""Optimism by a bonus, over episodes of a fixed length: UCBVI, and optimistic Q-learning."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration import planning
from jaxrl_tab.algorithms.exploration.base import Belief, Explorer
from jaxrl_tab.algorithms.exploration.counts import Counts, assemble
from jaxrl_tab.algorithms.exploration.criteria import Criterion
from jaxrl_tab.algorithms.exploration.model_based import ModelBased
from jaxrl_tab.algorithms.exploration.scores import over_pairs
from jaxrl_tab.algorithms.learning.choices import largest
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.ops.backups import best_values
from jaxrl_tab.ops.branches import put


@algorithm
class Optimistic(Explorer):
    """Keeps `q_by_age` above the optimal values, at all times, with probability `1 - delta`.

    State values are capped at the most that the rest of an episode can pay. Action values are not,
    so that among capped actions it tries the least known.

    Args:
        scale: multiplies the bonus. Below 1 it learns sooner, and voids the guarantee.
    """

    delta: Any = 0.05
    scale: Any = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is None:
            raise self._refusal("it plans for episodes of a fixed length, so give it horizon=")
        self._check_positive("delta", 1)
        self._check_number("scale")

    def rate(self, task: Task, n: Array, bounds: int = 1) -> Array:
        """`log(1 / chance) / n`, where `delta` is shared among ages, pairs, `n` and `bounds`."""
        events = float(bounds * self.horizon * task.num_states * task.num_actions)
        return jnp.log(events / self.delta * n * (n + 1)) / n

    def is_optimistic(self, mdp: MDP, state: Any) -> Array:
        """Whether every planned value is at least the optimal one, to rounding."""
        best = planning.q_by_age(Criterion(self.horizon).model(mdp), self.horizon)
        best = over_pairs(mdp, best)
        rounding = 8 * self.horizon * jnp.finfo(mdp.dtype).eps * abs(best).max()
        return over_pairs(mdp, state.plan >= best - rounding, True).all()

    def metrics(self) -> dict[str, Any]:
        """Those of every exploring agent, and `optimistic`."""
        return super().metrics() | {"optimistic": self.is_optimistic}


@algorithm
class UCBVI(Optimistic, ModelBased):
    """Before each episode, backward induction on the empirical model plus a bonus.

    With `L` the logarithm of a union bound and `B` the range of the rest of the return, the
    `"hoeffding"` bonus is `B sqrt(L / 2n)`. The `"bernstein"` bonus is
    `sqrt(8 Var L / n) + 8 B L / n` for the next value, and likewise for the reward. Both have the
    form of the paper, with smaller constants that still prove optimism. The paper's regret is of
    order `sqrt(H S A T)` with the second.
    Source: Azar, Osband and Munos (2017), Minimax regret bounds for reinforcement learning; the
    second bonus is monotone in the values as in Zhang, Ji and Du (2021).
    """

    bonus: str = "bernstein"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("bonus", "hoeffding", "bernstein")

    def plan(self, task: Task, counts: Counts, v: Array, key: Array) -> Array:
        told, n, tried = task.reward_range, counts.n.T, counts.visits.T > 0
        model = assemble(task, counts.chances, counts.reward_mean, 1)
        expect, bernstein = model.transitions.expect, self.bonus == "bernstein"
        rate = self.rate(task, n, 6 if bernstein else 1)
        of_reward = jnp.sqrt(2 * counts.reward_scatter.T / n * rate) + 3 * told.spread * rate

        def back_up(age: Array, later: Array) -> tuple[Array, Array]:
            left = (self.horizon - 1 - age).astype(task.dtype)
            reach, cap, mean = left * told.width, (left + 1) * told.high, expect(later)
            if bernstein:
                # Where nothing ends, values near their cap would lose the variance to rounding.
                level = 0 if task.can_end else left * told.high
                variance = jnp.maximum(expect((later - level) ** 2) - (mean - level) ** 2, 0)
                bonus = of_reward + jnp.sqrt(8 * variance * rate) + 8 * reach * rate
            else:
                bonus = (told.spread + reach) * jnp.sqrt(rate / 2)
            q = jnp.where(tried, model.reward_table + mean, cap) + self.scale * bonus
            q = model.restrict(model.while_live(q))
            return jnp.clip(best_values(q), (left + 1) * told.low, cap), q.T

        return planning.backwards(back_up, self.horizon, jnp.zeros_like(v))


@algorithm
class OptimisticQLearning(Optimistic):
    """Q-learning with a table for each step of the episode, and a bonus in its target.

    At visit `n` of a step, state and action, the step size is `(H + 1) / (H + n)` and the bonus is
    `B sqrt((H + 1) L / 2n)`, with `B` and `L` as for `UCBVI`. Regret is of order
    `sqrt(H ** 4 S A T)`. It keeps no model, and `counts` is its table of visits `[age, s, a]`.
    Source: Jin, Allen-Zhu, Bubeck and Jordan (2018), Is Q-learning provably efficient?
    """

    def start(self, task: Task, key: Array) -> Belief:
        """Each value is the most that the rest of the episode can pay, plus the first bonus."""
        left = jnp.arange(self.horizon, dtype=task.dtype)[::-1, None, None]
        visits = jnp.zeros((self.horizon, task.num_states, task.num_actions), jnp.int32)
        q = (left + 1) * task.reward_range.high + self._bonus(task, left, jnp.ones_like(left))
        return Belief(task.masked(jnp.broadcast_to(q, visits.shape)), jnp.int32(0), visits)

    def update(self, task: Task, memory: Belief, transition: Transition, luck: Luck) -> Belief:
        """Move one value towards its optimistic target."""
        seen, last = transition, self.horizon - 1
        at, left = (seen.age, seen.state, seen.action), jnp.asarray(last - seen.age, task.dtype)
        visits = put(memory.counts, at, entry_at(memory.counts, at) + 1)
        n = entry_at(visits, at).astype(task.dtype)
        later = largest(self.row(task, memory, seen.next_state, jnp.minimum(seen.age + 1, last)))
        later = jnp.where(seen.over, 0, jnp.minimum(later, left * task.reward_range.high))
        target, old = seen.reward + later + self._bonus(task, left, n), entry_at(memory.plan, at)
        new = lax.optimization_barrier(old + (last + 2) / (last + 1 + n) * (target - old))
        return Belief(put(memory.plan, at, new), memory.plans + seen.over, visits)

    def _bonus(self, task: Task, left: Array, n: Array) -> Array:
        reach = task.reward_range.spread + left * task.reward_range.width
        return self.scale * reach * jnp.sqrt((self.horizon + 1) * self.rate(task, n) / 2)  # type: ignore[no-any-return]
