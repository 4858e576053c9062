"""Posterior sampling for reinforcement learning."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import LARGEST
from jaxrl_tab.algorithms.exploration import planning
from jaxrl_tab.algorithms.exploration.base import Belief
from jaxrl_tab.algorithms.exploration.counts import Counts, assemble
from jaxrl_tab.algorithms.exploration.model_based import ModelBased, doubled, has_reached
from jaxrl_tab.algorithms.exploration.posterior import Beta, NormalGamma, draw_model
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.mdp import MDP

_SLACK = 1e-6  # The share of the reward range to which a sampled model's gain is found.


class Stretch(NamedTuple):
    """A dynamic episode."""

    limits: Array  # the visits [s, a] that end it
    length: Array
    longest: Array


@algorithm
class PSRL(ModelBased):
    """Draws an MDP from the posterior, and follows its optimal policy for an episode.

    With `horizon=H`, regret averaged over the prior is `O(H S sqrt(A T log(S A T)))`. Without it
    the aim is average reward, and a dynamic episode ends once it is a step longer than the last, or
    once some pair's visits have doubled. `q` belongs to the sampled model.
    Source: Osband, Russo and Van Roy (2013), (More) efficient reinforcement learning via posterior
    sampling; Ouyang, Gagrani, Nayyar and Jain (2017), Learning unknown Markov decision processes.

    Args:
        concentration: of the Dirichlet prior, on each outcome; by default 1 in all.
        rewards: `"normal-gamma"`, or `"beta"`, which is exact for rewards at the ends of the range.
        prior_mean, prior_deviation: of the normal-gamma prior; by default both 1 or, for rewards
            outside `[0, 1]`, the top and the width of their range.
        prior_count: the observations that the normal-gamma prior is worth, or Beta's two numbers.
    """

    concentration: Any = None
    rewards: str = "normal-gamma"
    prior_mean: Any = None
    prior_deviation: Any = None
    prior_count: Any = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_choice("rewards", "normal-gamma", "beta")
        self._check_positive("prior_count")
        self._check_positive("concentration")
        self._check_positive("prior_deviation")
        self._check_number("prior_mean", -LARGEST)
        if self.rewards == "beta" and not (self.prior_mean is self.prior_deviation is None):
            raise self._refusal("prior_mean= and prior_deviation= belong to the normal-gamma prior")

    def sample(self, task: Task, counts: Counts, key: Array) -> MDP:
        """An undiscounted MDP from the posterior."""
        told = task.reward_range
        prior: NormalGamma | Beta
        if self.rewards == "beta":
            prior = Beta(told.low, told.width, self.prior_count)
        else:
            unit = (told.low >= 0) & (told.high <= 1)
            mean, deviation = self.prior_mean, self.prior_deviation
            mean = jnp.where(unit, 1, told.high) if mean is None else mean
            deviation = jnp.where(unit, 1, told.spread) if deviation is None else deviation
            prior = NormalGamma(mean, deviation, self.prior_count)
        each = 1 / counts.possible.sum() if self.concentration is None else self.concentration
        return assemble(task, *draw_model(key, counts, jnp.float32(each), prior), 1)

    def plan(self, task: Task, counts: Counts, v: Array, key: Array) -> Array:
        model = self.sample(task, counts, key)
        if self.horizon is not None:
            return planning.q_by_age(model, self.horizon)
        model = planning.restarting(model, counts.start_chances)
        return planning.settle(model, v, _SLACK * task.reward_range.width)[None]

    def next_schedule(self, counts: Counts, last: Stretch | None) -> Stretch | None:
        if self.horizon is not None:
            return None
        zero = jnp.int32(0)
        return Stretch(doubled(counts), zero, 1 + (zero if last is None else last.length))

    def is_due(self, memory: Belief, seen: Transition) -> Array:
        if (stretch := memory.schedule) is None:
            return seen.over
        too_long: Array = stretch.length >= stretch.longest
        return has_reached(memory.counts, stretch.limits, seen) | too_long

    def update(self, task: Task, memory: Belief, transition: Transition, luck: Luck) -> Belief:
        """Count the transition, and draw a new model if the episode is over."""
        if (stretch := memory.schedule) is not None:
            memory = memory._replace(schedule=stretch._replace(length=stretch.length + 1))
        return super().update(task, memory, transition, luck)
