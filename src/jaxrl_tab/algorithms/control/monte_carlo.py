"""Monte Carlo control."""

from typing import Any

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.choices import evenly, is_best
from jaxrl_tab.algorithms.learning.episodic import Episodic
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Task
from jaxrl_tab.algorithms.learning.sources import Logged


@algorithm
class MonteCarloControl(Episodic):
    """`q(s, a) <- q(s, a) + step_size * (G - q(s, a))` after each episode, acting by `q`.

    It learns the values of its own behaviour, which each exact evaluation would improve. With
    `importance=`, a fixed `behaviour` or a log, it learns those of its greedy policy instead.
    Convergence is not proven in general. Source: Sutton and Barto (2018), Reinforcement Learning:
    An Introduction, sections 5.4 and 5.7.
    """

    @property
    def weighs_actions(self) -> bool:
        return self.source_kind is Logged or not (self.importance is None is self.behaviour)

    @property
    def on_policy(self) -> Any:  # type: ignore[override]
        return not self.weighs_actions

    def target_in(self, task: Task, memory: Learned, state: Array) -> Array:
        if self.on_policy:
            return self.behaviour_in(task, memory, state)
        best = is_best(self.acting_row(task, memory, state), task.allowed_in(state))
        return evenly(best, task.dtype)
