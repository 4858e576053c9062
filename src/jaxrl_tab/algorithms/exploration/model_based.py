"""`ModelBased`: an exploring agent that counts what it sees, and when it plans on that."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.exploration import planning, scores
from jaxrl_tab.algorithms.exploration.base import Belief, Explorer
from jaxrl_tab.algorithms.exploration.counts import Counts, require_room_for_counts
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.ops.backups import best_values
from jaxrl_tab.ops.branches import when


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
