"""Certainty equivalence."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration.base import Belief
from jaxrl_tab.algorithms.exploration.counts import Counts, assemble, with_loops
from jaxrl_tab.algorithms.exploration.model_based import ModelBased
from jaxrl_tab.algorithms.learning import choices
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.algorithms.learning.sources import Logged, Trajectory


@algorithm
class CertaintyEquivalence(ModelBased):
    """Solves the empirical model as if it were true: `q` is optimal for all the data so far.

    With `n` samples of each pair, from a generative model, the error of `q` is of the order of
    `sqrt(log(S A) / n) / (1 - discount) ** 1.5`, which no method improves on. On a trajectory it
    acts epsilon-greedily by its last plan. Its criterion is that of `RMax`.
    Source: Azar, Munos and Kappen (2013), Minimax PAC bounds on the sample complexity of
    reinforcement learning with a generative model.

    Args:
        epsilon: the chance of a uniform action.
        growth: without a horizon, it plans again once its data have grown by this share; at 0,
            after every step.
        untried: a pair without data has a `"uniform"` row and pays 0, or pays the `"worst"` reward
            for ever. The second is the default for a log, which cannot be asked for more.
    """

    epsilon: Any = 0.1
    growth: Any = 0.02
    untried: str | None = None

    follows_discount = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("epsilon", 0, 1)
        self._check_number("growth")
        self._check_choice("untried", "uniform", "worst")

    def plan(self, task: Task, counts: Counts, v: Array, key: Any) -> Array:
        tried, rewards = counts.visits > 0, task.reward_range
        if self.untried == "worst" or (self.untried is None and self.source_kind is Logged):
            worst = jnp.minimum(rewards.low, counts.reward_mean.min(where=tried, initial=jnp.inf))
            return self.plan_on(with_loops(task, counts, tried, worst), v)
        means = jnp.where(tried, counts.reward_mean, rewards.clip(0))
        return self.plan_on(assemble(task, counts.chances, means, task.discount), v)

    def next_schedule(self, counts: Counts, last: Any) -> Array | None:
        """The steps until the next plan."""
        wait = jnp.clip(self.growth * counts.steps, 1, 2**30).astype(jnp.int32)
        return wait if self.horizon is None else None

    def is_due(self, memory: Belief, seen: Transition) -> Array:
        return seen.over if memory.schedule is None else memory.schedule == 0

    def act(
        self, task: Task, memory: Belief, state: Array, age: Array, levels: Sequence[Array]
    ) -> Array:
        """An epsilon-greedy action."""
        row = self.row(task, memory, state, age)
        return choices.draw_epsilon_greedy(row, task.allowed_in(state), self.epsilon, levels)

    def start(self, task: Task, key: Array) -> Belief:
        """No counts, and a plan in which all actions tie."""
        counts, shape = Counts.empty(task), (self.horizon or 1, task.num_states, task.num_actions)
        plan = task.masked(jnp.zeros(shape, task.dtype))
        return Belief(plan, jnp.int32(0), counts, self.next_schedule(counts, None))

    def update(self, task: Task, memory: Belief, transition: Transition, luck: Luck) -> Belief:
        """Count the transition. Only an agent that acts needs plans on the way."""
        if self.source_kind is not Trajectory:
            return memory._replace(counts=memory.counts.add(transition))
        if memory.schedule is not None:
            memory = memory._replace(schedule=memory.schedule - 1)
        return super().update(task, memory, transition, luck)

    def update_all(
        self, task: Task, memory: Belief, transitions: Transition, used: Array, luck: Luck
    ) -> Belief:
        """Count a transition from every pair."""
        return memory._replace(counts=memory.counts.add_all(transitions, used))

    def finish(self, task: Task, memory: Belief) -> Belief:
        """Solve the model of all the data. The plan stays, so that records change no action."""
        return memory._replace(latest=self.plan(task, memory.counts, memory.plan[0].max(-1), None))
