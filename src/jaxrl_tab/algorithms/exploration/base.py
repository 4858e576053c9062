"""What the exploring agents share: a plan to act by, and when to make the next one."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import static
from jaxrl_tab.algorithms.exploration import planning, scores
from jaxrl_tab.algorithms.exploration.counts import Counts, require_room_for_counts
from jaxrl_tab.algorithms.exploration.ranges import RewardRange
from jaxrl_tab.algorithms.learning import choices
from jaxrl_tab.algorithms.learning.base import Learner
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.algorithms.learning.sources import Generative
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.checks import Checker
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.memory import require_room
from jaxrl_tab.ops.backups import best_values
from jaxrl_tab.ops.branches import when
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

    def criterion(self, mdp: MDP, undiscounted: bool) -> scores.Criterion:
        """What it plans for."""
        if self.follows_discount and not undiscounted:
            return scores.Criterion()
        total = self.follows_discount and mdp.transitions.ending is not None
        return scores.Criterion(self.horizon, average=not total)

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


@algorithm
class ModelBased(Explorer):
    """Counts what it sees, and plans on that from time to time. Subclasses give `plan`.

    By default it plans when an episode is over, if it has a horizon, and otherwise whenever the
    visits of some pair have doubled since the last plan.
    """

    def plan(self, task: Task, counts: Counts, v: Array, key: Array) -> Array:
        """Action values `[age, s, a]`, or `[1, s, a]`, for which the values `v` are a guess."""
        raise NotImplementedError

    def plan_on(self, model: MDP, v: Array) -> Array:
        """The optimal values of `model` by its own discount. At 1, a horizon comes first."""
        if self.horizon is None:
            return planning.settle(model, v)[None]
        shape = (self.horizon, model.num_states, model.num_actions)
        plan, finite = jnp.zeros(shape, model.dtype), model.discount == 1
        plan = when(finite, lambda _, x: planning.q_by_age(x, self.horizon), plan, model)
        return when(
            ~finite, lambda _, *x: jnp.broadcast_to(planning.settle(*x), shape), plan, model, v
        )

    def next_schedule(self, counts: Counts, last: Any) -> Any:
        """What `is_due` will need, as a plan is made; `last` is `None` for the first."""
        return doubled(counts) if self.horizon is None else None

    def is_due(self, memory: Belief, seen: Transition) -> Array:
        """Whether to plan again, now that `seen` is counted."""
        if self.horizon is None:
            return has_reached(memory.counts, memory.schedule, seen)
        return seen.over

    def start(self, task: Task, key: Array) -> Belief:
        """No counts, and the plan that goes with them."""
        counts = Counts.empty(task)
        plan = self.plan(task, counts, jnp.zeros(task.num_states, task.dtype), key)
        return Belief(plan, jnp.int32(0), counts, self.next_schedule(counts, None))

    def update(self, task: Task, memory: Belief, transition: Transition, luck: Luck) -> Belief:
        """Count the transition, and plan if that is due."""
        memory = memory._replace(counts=memory.counts.add(transition))
        return self.replanned(task, memory, self.is_due(memory, transition), luck.key)

    def replanned(self, task: Task, memory: Belief, due: Array, key: Array) -> Belief:
        """The memory with a new plan if one is `due`. No work is done otherwise."""

        def replan(old: Belief, key: Array) -> Belief:
            plan = self.plan(task, old.counts, best_values(old.plan[0].T), key)
            schedule = self.next_schedule(old.counts, old.schedule)
            return old._replace(plan=plan, plans=old.plans + 1, schedule=schedule)

        return when(due, replan, memory, key)

    def tables(self, mdp: MDP) -> dict[str, tuple[Any, int]]:
        """The tables of `Explorer`, if there is room for the counts."""
        require_room_for_counts(mdp, type(self).__name__)
        return super().tables(mdp)

    def step_work(self, mdp: MDP) -> float:
        """A backup for each step of an episode; or rare plans, spread thin."""
        backup = mdp.num_actions * mdp.num_states**2
        return super().step_work(mdp) + backup * (1.0 if self.horizon else 0.1)

    def metrics(self) -> dict[str, Any]:
        """Those of `Explorer`, and the errors of the empirical model."""
        return super().metrics() | scores.MODEL_ERRORS


def doubled(counts: Counts) -> Array:
    """Twice the visits of each pair, and at least 1."""
    return jnp.clip(2 * counts.visits.astype(jnp.uint32), 1, 2**31 - 1).astype(jnp.int32)


def has_reached(counts: Counts, limits: Array, seen: Transition) -> Array:
    """Whether the pair of `seen` has had as many visits as `limits[s, a]`."""
    pair = seen.state, seen.action
    return entry_at(counts.visits, pair) >= entry_at(limits, pair)
