"""`run`: any algorithm, on a batch of MDPs and seeds."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tab import engine
from jaxrl_tab.algorithms.base import Algorithm
from jaxrl_tab.algorithms.grid import holds_grid
from jaxrl_tab.algorithms.learning.base import Learner
from jaxrl_tab.engine.mapping import is_rehearsal, runs_on_cores
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.model import checked_model
from jaxrl_tab.mdp.policies import joined
from jaxrl_tab.memory import require_room
from jaxrl_tab.ops.values import is_undiscounted
from jaxrl_tab.precision import float_dtype, is_traced
from jaxrl_tab.running.loops import LONGEST_EPISODE, has_parts
from jaxrl_tab.running.member import Outline, References, Run
from jaxrl_tab.running.metrics import Metrics

_RUNS_BEFORE_TRIAL = 32
_INTERLEAVED_STEPS = 2**23  # For fewer, two lanes would save less than they take to compile.
_SHARED_OUTCOMES = 2**15  # From this size, the seeds of a model share its sampling tables.


class RunResult(NamedTuple):
    """The outcome of `run`.

    Attributes:
        state: the last state, each array with the leading axes `[*batch, seed]`.
        metrics: for each name, an array `[*batch, seed, record]`.
        steps: the number of steps, or of episodes, at each record, `[record]`.
        diverged: `[*batch, seed]`, true where the last values are not finite, or are a million
            times any that the rewards and the starting values could explain.
    """

    state: Any
    metrics: dict[str, Any]
    steps: Any
    diverged: Any


def run(
    algo: Any,
    mdp: MDP,
    key: Any,
    *,
    steps: int | None = None,
    episodes: int | None = None,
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
        episodes: for a learner, the episodes of each run, in place of `steps`.
        seeds: the runs on each MDP.
        records: how often to measure, at even intervals that end with the last step.
        metrics: names ("q_error", "v_error", "suboptimality", "return", "regret", ...), or a
            dict from names to those, to functions `(mdp, state) -> array` or to a `Tally`.
        dtype: float32 or float64, in place of the model's own.
        first_mdp, first_seed: the position of the first MDP and the number of the first seed, to
            run one part of a larger study.
    """
    _check_algorithm(algo)
    algo = algo.spelled_out() if isinstance(algo, Algorithm) else algo
    mdp, key = checked_model(mdp), engine.checked_key(key)
    mdp = mdp if dtype is None else mdp.astype(float_dtype(dtype))
    marks, seeds = _marks(steps, episodes, records), engine.count("seeds", seeds)
    first = tuple(
        np.uint32(engine.count(name, value, least=0))
        for name, value in (("first_mdp", first_mdp), ("first_seed", first_seed))
    )
    asked = Metrics.of(metrics, algo)
    if asked.depend_on_criterion(algo):
        asked = dataclasses.replace(asked, undiscounted=is_undiscounted(mdp, "an exact metric"))
    own = algo.tables(mdp) if isinstance(algo, Algorithm) else {}
    if episodes is not None:
        if not isinstance(algo, Learner):
            raise InputError(f"{type(algo).__name__} has no episodes; give steps=")
        algo.require_episodes(mdp, "episodes= waits for the end of each episode")
    outline, numbers = Outline.split(algo, {name: table for name, (table, _) in own.items()})
    labels, (mdp, tables, batch) = mdp.labels, _joined(mdp, own)
    references, sampling = ({}, {}), None  # type: tuple[Any, Any]
    shares = isinstance(algo, Learner) and algo.source_kind.samples and seeds > 1
    shares &= mdp.transition_size >= _SHARED_OUTCOMES
    if shares or asked.need_references(algo):
        exact, work = References(outline, asked, shares), 200.0 * mdp.transition_size
        references, sampling = engine.map_members(exact, (mdp, tables), numbers, batch, work=work)
        _require_finite(references, labels, len(batch), asked.undiscounted)
    traced = is_traced(mdp, tables, key, numbers)
    fuses = (isinstance(algo, Learner) or has_parts(algo)) and not traced and runs_on_cores()
    member = Run(
        outline,
        asked,
        by_episode=episodes is not None,
        traced_steps=int(marks[-1]) if traced and episodes is None else None,
        fuses_loops=fuses,
        lanes=2 if fuses and _interleaves(algo, math.prod(batch) * seeds, steps) else 1,
    )
    launch = functools.partial(
        engine.map_members,
        member,
        (mdp, tables, references, sampling),
        (numbers, key, marks.astype(np.int32), first, engine.strides(batch)),
        (*batch, seeds),
        rank=len(batch),
        work=_work(algo, mdp, marks, episodes is not None)
        + 10.0 * mdp.transition_size * (1 + bool(asked.items) * len(marks)),
    )
    counted = episodes is not None and not traced and not is_rehearsal()
    if counted and fuses and math.prod(batch) * seeds > _RUNS_BEFORE_TRIAL and algo.horizon is None:
        # If episodes get stuck, say so after one run and not after all.
        _require_finished(launch(only=[0])[0], int(marks[-1]))
    state, measured, diverged = launch(description="run")
    if counted:
        _require_finished(state, int(marks[-1]), diverged)
    return RunResult(state, {name: measured[name] for name, _ in asked.items}, marks, diverged)


def _check_algorithm(algo: Any) -> None:
    if holds_grid(algo):
        raise InputError("run takes one value for each hyper-parameter; give a grid to sweep")
    steps = hasattr(algo, "step") or has_parts(algo)
    if isinstance(algo, type) or not (hasattr(algo, "init") and steps):
        raise InputError(
            f"algo must be an object with init and step, such as ValueIteration(), not {algo!r}"
        )


def _marks(steps: Any, episodes: Any, records: Any) -> Any:
    """The steps or episodes at which to record."""
    if (steps is None) == (episodes is None):
        raise InputError("give the length of a run as steps= or as episodes=, and not both")
    name, length = ("steps", steps) if episodes is None else ("episodes", episodes)
    length = engine.count(name, length, least=0)
    records = engine.count("records", records, most=max(length, 1))
    require_room(24 * records, f"{records:,} records", "ask for fewer")
    return np.arange(1, records + 1, dtype=np.int64) * length // records


def _joined(mdp: MDP, own: dict[str, tuple[Any, int]]) -> tuple[MDP, list[Any], tuple[int, ...]]:
    """The model and the leaves of the algorithm's tables, with one batch between them."""
    leaves = {
        name + jax.tree_util.keystr(path): (leaf, own[name][1])
        for name in sorted(own)
        for path, leaf in jax.tree.leaves_with_path(own[name][0])
    }
    mdp, arrays, batch = joined(mdp, **leaves)
    return mdp, list(arrays.values()), batch


def _interleaves(algo: Any, runs: int, steps: Any) -> bool:
    """Whether to advance two runs at a time. Their bits are the same either way."""
    brief = isinstance(algo, Learner) and algo.has_brief_step
    return brief and steps is not None and runs >= 4 and runs * steps >= _INTERLEAVED_STEPS


def _work(algo: Any, mdp: MDP, marks: Any, by_episode: bool) -> float:
    """A rough count of the operations in the steps of one run."""
    if not isinstance(algo, Learner):
        own = getattr(algo, "step_work", None)
        return max(float(marks[-1]), 1) * (own(mdp) if own else mdp.transition_size + 100)
    horizon = mdp.num_states if algo.horizon is None or is_traced(algo.horizon) else algo.horizon
    return float(marks[-1]) * (horizon if by_episode else 1) * algo.step_work(mdp)


def _require_finite(references: Any, labels: Any, rank: int, undiscounted: bool) -> None:
    if is_traced(references) or not undiscounted:
        return
    for table in jax.tree.leaves(references):
        if (faults := np.isnan(table)).any():
            member = labels.place(np.argwhere(faults)[0][:rank].tolist()) or "this model"
            raise InputError(
                f"the metrics need exact values, but at discount 1 the total reward of {member} "
                "does not settle; give it a discount below 1, or ask for other metrics"
            )


def _require_finished(state: Any, episodes: int, diverged: Any = False) -> None:
    stuck = (state.episode.number < episodes) & ~np.asarray(diverged)
    if stuck.any():
        at = tuple(np.argwhere(stuck)[0].tolist())
        raise InputError(
            f"a run finished only {state.episode.number[at]:,} of {episodes:,} episodes, since one "
            f"passed {LONGEST_EPISODE:,} steps or all passed 2**31; give the learner horizon=, "
            "or more exploration"
        )
