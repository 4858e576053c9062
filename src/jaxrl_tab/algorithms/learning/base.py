"""`Learner`: an algorithm that sees only sampled transitions, through `act` and `update`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.base import Algorithm, algorithm
from jaxrl_tab.algorithms.learning import tallies
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.algorithms.learning.log import Log
from jaxrl_tab.algorithms.learning.sources import (
    Generative,
    LearnerState,
    Logged,
    Source,
    Trajectory,
)
from jaxrl_tab.engine import checked_key
from jaxrl_tab.mdp import MDP, Sampler
from jaxrl_tab.mdp.model import checked_model
from jaxrl_tab.ops.endings import require_ending
from jaxrl_tab.precision import caller_dtype, cast_floats


@algorithm
class Learner(Algorithm):
    """Subclasses give `start`, `act` and `update`. A step is one transition.

    What they keep is their `memory`, a pytree whose attributes the state shows as its own.

    Args:
        source: `"trajectory"`; `"generative"`, where a step samples every pair once; or a `Log`
            or the result of `simulate`, which is replayed in order, again and again.
        horizon: restart from `mdp.initial` once an episode has this many steps.
    """

    source: Any = "trajectory"
    horizon: Any = None

    # Whether `update` reads `next_action`, which is then chosen first and taken afterwards.
    looks_ahead: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if "__dataclass_fields__" not in vars(type(self)):
            raise self._refusal("put @jt.algorithm above the class, to make it a pytree")
        if hasattr(self.source, "next_states"):
            vars(self)["source"] = Log.of(self.source)
        if not isinstance(self.source, Log) and not (
            isinstance(self.source, str) and self.source in ("trajectory", "generative")
        ):
            raise self._refusal(
                "source must be 'trajectory', 'generative', the result of simulate, or a Log, "
                f"which Log.from_table makes of a table; not {self.source!r:.40}"
            )
        if self.horizon is not None:
            self._check_count("horizon")
            if self.source_kind is not Trajectory:
                raise self._refusal("horizon= cuts a trajectory, and fits no other source")

    def start(self, task: Task, key: Array) -> Any:
        """The memory before any experience."""
        raise NotImplementedError

    def act(
        self, task: Task, memory: Any, state: Array, age: Array, levels: Sequence[Array]
    ) -> Any:
        """An allowed action, `age` steps into an episode, given two uniform numbers in (0, 1)."""
        raise NotImplementedError

    def update(self, task: Task, memory: Any, transition: Transition, luck: Luck) -> Any:
        """The memory after one transition."""
        raise NotImplementedError

    def update_all(
        self, task: Task, memory: Any, transitions: Transition, used: Array, luck: Luck
    ) -> Any:
        """The memory after one transition from each pair `[s, a]` that is `used`."""

        def one(memory: Any, entry: Any) -> tuple[Any, None]:
            transition, counts, key = entry
            own = Luck(jax.random.uniform(jax.random.fold_in(key, 0), dtype=task.dtype), key)
            return lax.fori_loop(
                0, counts.astype(int), lambda _, x: self.update(task, x, transition, own), memory
            ), None

        flat = jax.tree.map(jnp.ravel, (transitions, used))
        return lax.scan(one, memory, (*flat, jax.random.split(luck.key, used.size)))[0]

    def finish(self, task: Task, memory: Any) -> Any:
        """Refresh what only a reader needs. `run` calls it at each record, not at each step."""
        return memory

    def step_work(self, mdp: MDP) -> float:
        """A rough count of the operations in one step, by which the engine sizes its chunks."""
        pairs = mdp.num_states * mdp.num_actions if self.source_kind is Generative else 1
        return 50.0 * pairs

    @property
    def needs_luck(self) -> bool:
        """Whether `update` reads its `luck`, which is otherwise not drawn and may be `None`."""
        return True

    @property
    def has_brief_step(self) -> bool:
        """Whether a step is a short chain of lookups, which leaves a core room for a second run."""
        return False

    def task(self, mdp: MDP) -> Task:
        """What this learner is told about the model. A log may end where the model cannot."""
        task = Task.of(mdp)
        return task._replace(can_end=task.can_end or self.source_kind is Logged)

    def gaps(self, mdp: MDP, undiscounted: bool) -> Array:
        """`V* - Q*` under the criterion that it plans for, `[age, s, a]` or `[1, s, a]`."""
        return tallies.optimal_gaps(mdp, undiscounted)

    def metrics(self) -> dict[str, Any]:
        """Regret, and the return and length of episodes."""
        return {} if self.source_kind is Generative else tallies.of_learner(self.gaps)

    def require_episodes(self, mdp: MDP, reason: str) -> None:
        """Refuse a model on which an episode could go on for ever."""
        if self.source_kind is Generative:
            raise self._refusal(f"{reason}, and a generative model has none")
        if self.source_kind is Trajectory and self.horizon is None:
            require_ending(mdp, self.fixed_behaviour(mdp), f"{type(self).__name__}: {reason}")

    def fixed_behaviour(self, mdp: MDP) -> Any:
        """The policy that it acts by, if that never changes."""
        return None

    @property
    def source_kind(self) -> type[Source]:
        """The class that joins it to its source."""
        if not isinstance(self.source, str):
            return Logged
        return Trajectory if self.source == "trajectory" else Generative

    def tables(self, mdp: MDP) -> dict[str, tuple[Any, int]]:
        """The tables of `Algorithm`, and the log."""
        tables = super().tables(mdp)
        if isinstance(self.source, Log):
            tables["source"] = self.source.checked(mdp), 1
        return tables

    def bind(self, mdp: MDP, sampler: Sampler | None = None) -> Source:
        """The pure `(state, key) -> state` on `mdp`, with its sampling tables built once."""
        checked_model(mdp).require_single(type(self).__name__)
        mdp = mdp.astype(mdp.dtype)
        return self.source_kind(self._prepared(mdp), mdp, sampler)

    def init(self, mdp: MDP, key: Array) -> LearnerState:
        """No experience yet, at the start of an episode."""
        checked_model(mdp).require_single(type(self).__name__)
        start: LearnerState = _init(self._prepared(mdp), mdp.astype(mdp.dtype), checked_key(key))
        return start

    def step(self, mdp: MDP, state: LearnerState, key: Array) -> LearnerState:
        """One transition. In a loop, `bind` is faster."""
        learner, model = cast_floats((self, mdp), caller_dtype(mdp.dtype))
        stepped: LearnerState = _step(learner, model, state, checked_key(key))
        return stepped

    def _prepared(self, mdp: MDP) -> Self:
        """The learner with its tables checked, for one model, and in that model's precision."""
        tables = self.tables(mdp)
        for name, (table, rank) in tables.items():
            if any(leaf.ndim > rank for leaf in jax.tree.leaves(table)):
                raise self._refusal(f"{name} has batch axes, which only run and sweep take")
        learner = self.with_fields({name: table for name, (table, _) in tables.items()})
        prepared: Self = jax.tree.map(lambda x: _as_array(x, mdp.dtype), learner)
        return prepared


def _as_array(leaf: Any, dtype: Any) -> Array:
    kind = jnp.result_type(leaf)
    if jnp.issubdtype(kind, jnp.integer):
        return jnp.asarray(leaf, jnp.int32)
    return jnp.asarray(leaf, dtype if jnp.issubdtype(kind, jnp.floating) else None)


@jax.jit
def _init(learner: Learner, mdp: MDP, key: Array) -> LearnerState:
    return learner.bind(mdp).init(key)


@jax.jit
def _step(learner: Learner, mdp: MDP, state: LearnerState, key: Array) -> LearnerState:
    return learner.bind(mdp)(state, key)
