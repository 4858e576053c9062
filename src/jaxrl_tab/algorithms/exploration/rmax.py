"""R-max."""

from typing import Any

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration.base import Belief
from jaxrl_tab.algorithms.exploration.counts import Counts, with_loops
from jaxrl_tab.algorithms.exploration.model_based import ModelBased
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.mdp.sampling import entry_at


@algorithm
class RMax(ModelBased):
    """Acts optimally in a model where each unknown pair pays the greatest reward for ever.

    So an unknown pair has the *value* `r_max / (1 - discount)`. It becomes known after `threshold`
    visits, when its estimate is frozen and the agent plans again. It thus acts at unknown pairs at
    most `threshold * S * A` times and plans at most `S * A` times; with a large enough threshold,
    only polynomially many steps are more than epsilon from optimal, with high probability.

    At a discount of 1 it aims at the return of `horizon` steps if that is given, at total reward if
    episodes can end, and else at average reward. Source: Brafman and Tennenholtz (2002), R-max;
    Strehl, Li and Littman (2009), Reinforcement learning in finite MDPs: PAC analysis.
    """

    threshold: Any = 20

    follows_discount = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count("threshold")

    def plan(self, task: Task, counts: Counts, v: Array, key: Array) -> Array:
        # Noise must not lift a known pair above the unknown ones.
        counts = counts._replace(reward_mean=task.reward_range.clip(counts.reward_mean))
        known = counts.visits >= self.threshold
        return self.plan_on(with_loops(task, counts, known, task.reward_range.high), v)

    def next_schedule(self, counts: Counts, last: Any) -> None:
        return None

    def update(self, task: Task, memory: Belief, transition: Transition, luck: Luck) -> Belief:
        """Count a transition from an unknown pair, and plan if that makes the pair known."""
        visits = entry_at(memory.counts.visits, (transition.state, transition.action))
        memory = memory._replace(counts=memory.counts.add(transition, visits < self.threshold))
        return self.replanned(task, memory, visits + 1 == self.threshold, luck.key)
