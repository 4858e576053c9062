"""What the exploring agents share: a plan to act by, and a criterion to be judged by."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import static
from jaxrl_tab.algorithms.exploration import scores
from jaxrl_tab.algorithms.exploration.criteria import Criterion
from jaxrl_tab.algorithms.exploration.ranges import RewardRange
from jaxrl_tab.algorithms.learning import choices
from jaxrl_tab.algorithms.learning.base import Learner
from jaxrl_tab.algorithms.learning.experience import Task
from jaxrl_tab.algorithms.learning.sources import Generative
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.checks import Checker
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.memory import require_room
from jaxrl_tab.precision import is_traced


class Belief(NamedTuple):
    """The memory of an exploring agent."""

    plan: Array  # the action values that it acts by, [age, s, a] or [1, s, a]
    plans: Array  # how many it has made after the first
    counts: Any = None
    schedule: Any = None  # whatever tells it when to plan next
    latest: Array | None = None  # values on all the data, if those are worked out apart

    @property
    def q_by_age(self) -> Any:
        """Action values for each step of an episode; one row if they do not depend on it."""
        return self.plan if self.latest is None else self.latest

    @property
    def q(self) -> Any:
        """Action values `[s, a]` at the start of an episode, with -inf where not allowed."""
        return self.q_by_age[..., 0, :, :]

    @property
    def v(self) -> Any:
        """The maximum of `q`."""
        return self.q.max(-1)

    @property
    def policy(self) -> Any:
        """The first greedy action in each state."""
        return self.q.argmax(-1).astype("int32")

    @property
    def model(self) -> MDP:
        """The empirical MDP."""
        model: MDP = self.counts.model
        return model


@algorithm
class Explorer(Learner):
    """Acts greedily by a table of action values, and breaks ties at random.

    Args:
        horizon: restart after this many steps. It fixes the shape of the plan.
        reward_range: the `(low, high)` that it is told; by default the tightest for each MDP.
        accuracy: the loss beyond which the metric `mistakes` counts a step.
    """

    horizon: Any = static(None)
    reward_range: Any = None
    accuracy: Any = 0.1

    # Whether it plans for the model's own discount, unless that is 1.
    follows_discount: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_number("accuracy")
        if is_traced(self.horizon):
            raise self._refusal("horizon fixes the shape of the plan, so it cannot be traced")
        if (given := self.reward_range) is not None and not is_traced(given):
            numbers = np.shape(given) == (2,) and np.asarray(given).dtype.kind in "iuf"
            if not (numbers and -np.inf < given[0] < given[1] < np.inf):
                raise self._refusal(f"reward_range must be (low, high), rising, not {given!r}")
            vars(self)["reward_range"] = np.array(given, float)

    def criterion(self, mdp: MDP, undiscounted: bool) -> Criterion:
        """What it plans for."""
        if self.follows_discount and not undiscounted:
            return Criterion()
        total = self.follows_discount and mdp.transitions.ending is not None
        return Criterion(self.horizon, average=not total)

    def tables(self, mdp: MDP) -> dict[str, tuple[Any, int]]:
        """The tables of `Learner`, once the model is seen to suit the agent."""
        name, pairs = type(self).__name__, mdp.num_states * mdp.num_actions
        require_room(32 * pairs * (self.horizon or 1), f"{name}'s plan", "give a shorter horizon")
        if not is_traced(mdp, self.reward_range):
            self._check_rewards(mdp)
        return super().tables(mdp)

    def _check_rewards(self, mdp: MDP) -> None:
        check, rewards = Checker(labels=mdp.labels, error=InputError), np.asarray(mdp._rewards)
        used = np.ones((), bool) if mdp._allowed is None else np.asarray(mdp._allowed)
        used = used if mdp._terminal is None else used & ~np.asarray(mdp._terminal)[..., None, :]
        name, ends = type(self).__name__, mdp._transitions.ending is not None
        if self.reward_range is not None:
            low, high = np.asarray(self.reward_range, float)
            margin = 1e-6 * max(abs(low), abs(high))
            outside = used & ((rewards < low - margin) | (rewards > high + margin))
            check.refuse(
                outside.any((-1, -2)),
                0,
                lambda at: f"{check.place(at)}{name}: some rewards lie outside the reward_range",
            )
        if ends and self.horizon is None and not self.follows_discount:
            check.refuse(
                (rewards <= 0).all((-1, -2)) & (rewards < 0).any((-1, -2)),
                0,
                lambda at: (
                    f"{check.place(at)}{name} aims at the reward per step, which gives it no "
                    "reason to finish an episode that has only costs; give it horizon="
                ),
            )

    def task(self, mdp: MDP) -> Task:
        """The sizes, the masks and the range of rewards."""
        return super().task(mdp)._replace(reward_range=RewardRange.of(mdp, self.reward_range))

    def row(self, task: Task, memory: Belief, state: Array, age: Array) -> Array:
        """The planned values of one state."""
        return entry_at(memory.plan, (0 if self.horizon is None else age, state))

    def act(
        self, task: Task, memory: Belief, state: Array, age: Array, levels: Sequence[Array]
    ) -> Array:
        """One of the best planned actions."""
        best = choices.is_best(self.row(task, memory, state, age), task.allowed_in(state))
        return choices.draw_flagged(best, levels[1])

    def chances(self, mdp: MDP, memory: Belief) -> Array:
        """The policy that it acts by, `[age, s, a]`."""
        rule = jax.vmap(jax.vmap(choices.epsilon_greedy, (0, 0, None)), (0, None, None))
        return rule(memory.plan, mdp.action_mask, getattr(self, "epsilon", 0.0))  # type: ignore[arg-type]

    def gaps(self, mdp: MDP, undiscounted: bool) -> Array:
        """`V* - Q*` under its criterion."""
        return self.criterion(mdp, undiscounted).optimum(mdp, undiscounted).gaps

    def metrics(self) -> dict[str, Any]:
        """Those of a learner, realised regret and the PAC count."""
        if self.source_kind is Generative:
            return {}
        return super().metrics() | scores.tallies(self.criterion, self.chances, self.accuracy)
