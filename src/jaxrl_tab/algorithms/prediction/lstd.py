"""Least-squares temporal differences."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.algorithms.learning.fixed_points import shortest_solution
from jaxrl_tab.algorithms.learning.functions import Linear
from jaxrl_tab.algorithms.learning.sources import Generative
from jaxrl_tab.algorithms.learning.values import chances_in
from jaxrl_tab.algorithms.prediction.base import Predictor
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at


class Sums(NamedTuple):
    """The two sides of the linear system, and the trace."""

    matrix: Array
    side: Array
    trace: Array


@algorithm
class LSTD(Predictor):
    """Solves `sum z (x - discount * x')' w = sum z r` for the weights of a `Linear` function.

    `x` and `x'` are the features of a transition's states, and `z <- rho * (discount * lambda_ * z
    + x)` is their trace. So `w` is where TD(lambda) would settle on the data so far, and it tends
    to `td_fixed_point`, off policy too. Of several solutions it takes the shortest.
    Sources: Bradtke and Barto (1996), Linear Least-Squares Algorithms for Temporal Difference
    Learning; Boyan (2002), Technical Update: Least-Squares Temporal Difference Learning.
    """

    lambda_: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.function, Linear):
            raise self._refusal("it needs function=Linear(features)")
        if self.step_size is not None or self.function.optimizer is not None:
            raise self._refusal("it solves for its weights, and takes no step size or optimiser")
        if self.lambda_ is not None:
            self._check_number("lambda_", 0, 1)
            if self.source_kind is Generative:
                raise self._refusal("lambda_= needs a trajectory or a log")

    def start(self, task: Task, key: Array) -> Learned:
        memory = super().start(task, key)
        zero = jnp.zeros_like(memory.params)
        return memory.replace(recent=Sums(jnp.outer(zero, zero), zero, zero))

    def update(self, task: Task, memory: Learned, transition: Transition, luck: Luck) -> Learned:
        """Add one transition to the sums."""
        memory, seen = self.noted(task, memory, transition)
        sums, features = memory.recent, self.function.features
        here, there = entry_at(features, seen.state), entry_at(features, seen.next_state)
        trace = here if self.lambda_ is None else task.discount * self.lambda_ * sums.trace + here
        if self.source_kind is Generative:
            trace *= entry_at(chances_in(task, self.policy, seen.state), seen.action)
        trace *= self.ratio(task, seen)
        change = here - jnp.where(seen.terminated, 0, task.discount * there)
        matrix, side = sums.matrix + jnp.outer(trace, change), sums.side + trace * seen.reward
        sums = Sums(matrix, side, jnp.where(seen.over, 0, trace))
        return memory.replace(recent=sums, steps=memory.steps + 1)

    def finish(self, task: Task, memory: Learned) -> Learned:
        """Solve for the weights."""
        weights = shortest_solution(memory.recent.matrix, memory.recent.side)
        return super().finish(task, memory.replace(params=weights))

    def fixed_point(self, mdp: MDP, undiscounted: bool) -> Array:
        return self.linear_fixed_point(mdp, self.function.features, self.lambda_)
