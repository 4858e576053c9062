"""`run`: any algorithm, on a batch of MDPs and seeds."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab import engine
from jaxrl_tab.algorithms import PolicyEvaluation
from jaxrl_tab.algorithms.base import Algorithm
from jaxrl_tab.algorithms.grid import holds_grid
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP, uniform_policy
from jaxrl_tab.mdp.model import checked_model
from jaxrl_tab.memory import require_room
from jaxrl_tab.ops.values import is_undiscounted
from jaxrl_tab.precision import float_dtype, is_traced
from jaxrl_tab.running.leaves import split_numbers, with_numbers
from jaxrl_tab.running.metrics import Metrics, References
from jaxrl_tab.solving.request import joined


class RunResult(NamedTuple):
    """The outcome of `run`.

    Attributes:
        state: the last state, each array with the leading axes `[*batch, seed]`.
        metrics: for each name, an array `[*batch, seed, record]`.
        steps: the number of steps taken at each record, `[record]`.
    """

    state: Any
    metrics: dict[str, Any]
    steps: Any


def run(
    algo: Any,
    mdp: MDP,
    key: Any,
    *,
    steps: int,
    seeds: int = 1,
    records: int = 1,
    metrics: Any = (),
    dtype: Any = None,
    first_mdp: int = 0,
    first_seed: int = 0,
) -> RunResult:
    """Run `algo` on every MDP of a batch, once for each seed, and return NumPy.

    A run's randomness depends on `key`, the position of its MDP and the number of its seed, and on
    nothing else, so asking for more seeds or MDPs extends a study.

    Args:
        algo: any pytree with `init(mdp, key)` and `step(mdp, state, key)`.
        mdp: one model or a batch.
        key: one JAX random key.
        steps: the steps of each run.
        seeds: the runs on each MDP.
        records: how often to measure, at even intervals that end with the last step.
        metrics: names ("q_error", "v_error", "suboptimality", "return", "residual"), or a dict from
            names to functions `(mdp, state) -> array`.
        dtype: float32 or float64, in place of the model's own.
        first_mdp, first_seed: the position of the first MDP and the number of the first seed, to
            run one part of a larger study.
    """
    if holds_grid(algo):
        raise InputError("run takes one value for each hyper-parameter; give a grid to sweep")
    if isinstance(algo, type) or not (hasattr(algo, "init") and hasattr(algo, "step")):
        raise InputError(
            f"algo must be an object with init and step, such as ValueIteration(), not {algo!r}"
        )
    mdp, key = checked_model(mdp), engine.checked_key(key)
    mdp = mdp if dtype is None else mdp.astype(float_dtype(dtype))
    steps, seeds = engine.count("steps", steps, least=0), engine.count("seeds", seeds)
    records = engine.count("records", records, most=max(steps, 1))
    require_room(24 * records, f"{records:,} records", "ask for fewer")
    marks = np.arange(1, records + 1, dtype=np.int64) * steps // records
    asked = Metrics.of(metrics, algo)
    if asked.uses("q_error", "v_error", "suboptimality", "return"):
        asked = dataclasses.replace(asked, undiscounted=is_undiscounted(mdp, "an exact metric"))
    own = algo.tables(mdp) if isinstance(algo, Algorithm) else {}
    algo = algo.with_fields(dict.fromkeys(own)) if own else algo
    mdp, tables, batch = joined(mdp, **own)
    first = tuple(
        np.uint32(engine.count(name, value, least=0))
        for name, value in (("first_mdp", first_mdp), ("first_seed", first_seed))
    )
    references = References()
    if asked.uses("q_error", "v_error", "suboptimality"):
        exact = _References(asked, isinstance(algo, PolicyEvaluation))
        work = 200.0 * mdp.transition_size
        references = engine.map_members(exact, (mdp, tables.get("policy")), (), batch, work=work)
    leaves, fixed = split_numbers(algo)
    traced_steps = steps if is_traced(mdp, tables, key, leaves) else None
    state, measured = engine.map_members(
        _Run(fixed, asked, batch, traced_steps),
        (mdp, tables, references),
        (leaves, key, marks.astype(np.int32), first),
        (*batch, seeds),
        rank=len(batch),
        work=(steps + 10.0 * records) * (mdp.transition_size + 100),
        description="run",
    )
    return RunResult(state, {name: measured[name] for name, _ in asked.items}, marks)


@dataclasses.dataclass(frozen=True)
class _References:
    metrics: Metrics
    evaluates: bool

    def __call__(self, member: Any, _shared: Any, _index: Any) -> References:
        mdp, policy = member
        if self.evaluates and policy is None:
            policy = uniform_policy(mdp)
        return self.metrics.references(mdp, policy)


@dataclasses.dataclass(frozen=True)
class _Run:
    """One run on one MDP."""

    algorithm: Any
    metrics: Metrics
    batch: tuple[int, ...]
    traced_steps: int | None  # A caller's `grad` needs loops of a fixed length.

    def __call__(self, member: Any, shared: Any, index: tuple[Array, ...]) -> Any:
        (mdp, tables, references), (leaves, key, marks, first) = member, shared
        algo = with_numbers(self.algorithm, leaves)
        algo = algo.with_fields(tables) if tables else algo
        position = jnp.ravel_multi_index(index[:-1], self.batch, mode="clip") if self.batch else 0
        run_key = engine.run_key(
            key, first[0] + jnp.uint32(position), first[1] + jnp.uint32(index[-1])
        )
        step = algo.bind(mdp) if hasattr(algo, "bind") else lambda *now: algo.step(mdp, *now)

        def advance(t: Array, state: Any) -> Any:
            return step(state, jax.random.fold_in(run_key, t))

        def interval(state: Any, span: tuple[Array, Array]) -> tuple[Any, Any]:
            start, stop = span
            if self.traced_steps is None:
                state = lax.fori_loop(start, stop, advance, state)
            else:

                def if_due(i: Array, state: Any) -> Any:
                    return lax.cond(start + i < stop, advance, lambda _, x: x, start + i, state)

                state = lax.fori_loop(0, -(-self.traced_steps // len(marks)), if_due, state)
            return state, self.metrics.measure(algo, mdp, state, references)

        starts = jnp.concatenate([jnp.zeros(1, marks.dtype), marks[:-1]])
        return lax.scan(interval, algo.init(mdp, engine.init_key(run_key)), (starts, marks))
