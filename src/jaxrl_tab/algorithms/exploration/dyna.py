"""Dyna-Q."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration import scores
from jaxrl_tab.algorithms.exploration.counts import Counts, require_room_for_counts
from jaxrl_tab.algorithms.exploration.criteria import Criterion
from jaxrl_tab.algorithms.exploration.posterior import levels_at
from jaxrl_tab.algorithms.learning.choices import largest
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.algorithms.learning.sources import Generative
from jaxrl_tab.algorithms.learning.values import ValueLearner
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at, first_reaching
from jaxrl_tab.ops.branches import put, repeat
from jaxrl_tab.precision import is_traced


class Recollection(NamedTuple):
    """The memory of Dyna-Q. `q`, `v` and `policy` are those of its values."""

    values: Learned
    counts: Counts
    running: Array  # [s * a, outcome]: running sums of the counts, to draw from
    tried: Array  # the pairs in the order of their first visits, and a spare place
    num_tried: Array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.values, name)

    @property
    def plans(self) -> Array:
        """Its policy changes with every step."""
        return self.values.steps

    @property
    def model(self) -> MDP:
        """The empirical MDP."""
        return self.counts.model


@algorithm
class DynaQ(ValueLearner):
    """Q-learning that follows each real step with `planning_steps` steps in the empirical model.

    Each starts at a uniform choice among the pairs that it has tried, pays that pair's mean reward,
    and draws an outcome by its counts. It converges as Q-learning does, from far fewer real steps.
    Source: Sutton (1990), Integrated architectures for learning, planning, and reacting.

    Args:
        accuracy: the loss beyond which the metric `mistakes` counts a step.
    """

    planning_steps: Any = 10
    accuracy: Any = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count("planning_steps", 0)
        self._check_number("accuracy")

    def tables(self, mdp: MDP) -> dict[str, tuple[Any, int]]:
        """The tables of a learner of values, if those are finite and the counts have room."""
        require_room_for_counts(mdp, "DynaQ")
        endless = mdp._transitions.ending is None and not is_traced(mdp._discount)
        if endless and (np.asarray(mdp._discount) == 1).any():
            raise self._refusal(
                "at discount 1, the values of a model that never ends grow without bound; "
                "give the model a discount below 1"
            )
        return super().tables(mdp)

    def start(self, task: Task, key: Array) -> Any:
        """The first values, and no counts."""
        counts = Counts.empty(task)
        running = counts.outcomes.reshape(counts.visits.size, -1)
        tried = jnp.zeros(len(running) + 1, jnp.int32)
        return Recollection(super().start(task, key), counts, running, tried, jnp.int32(0))

    def finish(self, task: Task, memory: Any) -> Any:
        """Write out the values of a function."""
        return memory._replace(values=super().finish(task, memory.values))

    def act(
        self, task: Task, memory: Any, state: Array, age: Array, levels: Sequence[Array]
    ) -> Array:
        """Draw from the behaviour."""
        return super().act(task, memory.values, state, age, levels)

    def update(self, task: Task, memory: Any, transition: Transition, luck: Luck) -> Recollection:
        """Learn from the transition, count it, and then learn from imagined ones."""
        values, seen = self.noted(task, memory.values, transition)
        values = self._moved(task, values, seen)
        counts, pair = memory.counts.add(transition), seen.state * task.num_actions + seen.action
        reached = jnp.arange(memory.running.shape[1]) >= counts.outcome_of(seen)
        running = put(memory.running, (pair,), entry_at(memory.running, pair) + reached)
        tried = put(memory.tried, (memory.num_tried,), pair)
        num_tried = memory.num_tried + (entry_at(counts.visits, (seen.state, seen.action)) == 1)

        actions = jnp.int32(task.num_actions)

        def imagine(step: Array, values: Learned) -> Learned:
            first, second = (x[0] for x in levels_at(luck.key, 0, step[None], 2, task.dtype))
            pair = entry_at(
                tried, jnp.minimum((first * num_tried).astype(jnp.int32), num_tried - 1)
            )
            at = lax.div(pair, actions), lax.rem(pair, actions)
            rank = jnp.ceil(second * entry_at(counts.visits, at)).astype(jnp.int32)
            outcome = first_reaching(running, pair, rank)
            there, ended = jnp.minimum(outcome, task.num_states - 1), outcome == task.num_states
            imagined = Transition(*at, entry_at(counts.reward_mean, at), there, ended)
            return self._moved(task, values, imagined)

        values = repeat(self.planning_steps, imagine, values)
        return Recollection(
            values.replace(steps=values.steps + 1), counts, running, tried, num_tried
        )

    def _moved(self, task: Task, memory: Learned, seen: Transition) -> Learned:
        values = self.values(task)
        later = jnp.where(seen.terminated, 0, largest(values.row(memory, None, seen.next_state)))
        old = values.value(memory, None, seen.state, seen.action)
        error = seen.reward + task.discount * later - old
        return values.move(memory, None, seen.state, seen.action, error)

    def step_work(self, mdp: MDP) -> float:
        """That of Q-learning, for each real and each imagined step."""
        imagined = 10 if is_traced(self.planning_steps) else int(self.planning_steps)
        return super().step_work(mdp) * (1 + imagined)

    def metrics(self) -> dict[str, Any]:
        """Those of a learner, realised regret, the PAC count and the errors of the model."""
        if self.source_kind is Generative:
            return dict(scores.MODEL_ERRORS)

        def chances(mdp: MDP, memory: Recollection) -> Array:
            states, task = jnp.arange(mdp.num_states), Task.of(mdp)
            rows = jax.vmap(lambda state: self.behaviour_in(task, memory.values, state))(states)
            return rows[None]

        own = scores.tallies(lambda *_: Criterion(), chances, self.accuracy)
        return super().metrics() | own | scores.MODEL_ERRORS
