"""What `run` hands to the engine: the references of one MDP, and one run on it."""

import dataclasses
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab import engine
from jaxrl_tab.algorithms.learning.tallies import Total
from jaxrl_tab.engine import one_kernel
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp.sampling import Tables
from jaxrl_tab.running.divergence import has_diverged
from jaxrl_tab.running.leaves import split_numbers, with_numbers
from jaxrl_tab.running.loops import Course, Loop, Progress, Stepper
from jaxrl_tab.running.metrics import Metrics

_SMALL = 2**14


@dataclasses.dataclass(frozen=True)
class Outline:
    """What is compiled in of an algorithm: all but its numbers, and its tables for each MDP."""

    rest: Any
    tables: Any

    @classmethod
    def split(cls, algo: Any, tables: dict[str, Any]) -> tuple["Outline", list[Any]]:
        """The outline of `algo`, and its numbers."""
        numbers, rest = split_numbers(algo.with_fields(dict.fromkeys(tables)) if tables else algo)
        return cls(rest, jax.tree.structure(tables)), numbers

    def filled(self, numbers: list[Any], tables: list[Any]) -> Any:
        """The algorithm for one MDP."""
        algo = with_numbers(self.rest, numbers)
        return algo.with_fields(self.tables.unflatten(tables)) if tables else algo


@dataclasses.dataclass(frozen=True)
class References:
    """What the runs on one MDP share: the metrics' references, and maybe its sampling tables."""

    outline: Outline
    metrics: Metrics
    sampling: bool

    def __call__(self, member: Any, numbers: Any, _index: Any) -> Any:
        mdp, tables = member
        references = self.metrics.references(self.outline.filled(numbers, tables), mdp)
        return references, Tables.of(mdp) if self.sampling else None


class _Lane:
    """One run: its algorithm on its model, with its key and its metrics."""

    def __init__(self, run: "Run", member: Any, shared: Any, index: tuple[Array, ...]) -> None:
        self.mdp, tables, (self._exact, self._references), sampling = member
        numbers, key, _, first, strides = shared
        self._algo, self._metrics = run.outline.filled(numbers, tables), run.metrics
        position, seed = jnp.uint32(engine.position(index, strides)), jnp.uint32(index[-1])
        self.key = engine.run_key(key, first[0] + position, first[1] + seed)
        self._stepper = Stepper.of(self._algo, self.mdp, sampling)
        self._tallies = run.metrics.tallies(self._algo)
        self.noise = self._stepper.noise

    def start(self) -> Course:
        state = self._stepper.init(engine.init_key(self.key))
        kept = {
            name: tally.follow and tally.follow(state, self._references.get(name), None)
            for name, tally in self._tallies.items()
        }
        return Course(state, {name: Total.zero(self.mdp.dtype, x) for name, x in kept.items()})

    def advance(self, course: Course, noise: Any) -> Course:
        state, seen = self._stepper.advance(course.state, noise)
        if self._tallies and seen is None:
            raise InputError("a Tally needs a learner that takes one transition at each step")
        totals = {
            name: course.totals[name].add(tally, seen, state, self._references.get(name))
            for name, tally in self._tallies.items()
        }
        return Course(state, totals)

    def record(self, course: Course) -> tuple[Course, Any]:
        state = self._stepper.finish(course.state)
        found, totals = self._metrics.measure(
            self._algo, self.mdp, state, self._exact, course.totals
        )
        return Course(state, totals), found


@dataclasses.dataclass(frozen=True)
class Run:
    """One run on one MDP: its last state, its records, and whether it diverged."""

    outline: Outline
    metrics: Metrics
    by_episode: bool
    traced_steps: int | None  # A caller's `grad` needs loops of a fixed length.
    fuses_loops: bool
    lanes: int

    def __call__(self, member: Any, shared: Any, index: tuple[Array, ...]) -> Any:
        return self.together([member], shared, [index])[0]

    def together(self, members: list[Any], shared: Any, indices: list[Any]) -> list[Any]:
        """Several runs in one loop, so that a core works on one while another waits for memory."""
        lanes = [_Lane(self, x, shared, index) for x, index in zip(members, indices, strict=True)]
        loop, marks = Loop(lanes), shared[2]

        @jax.jit
        def record(now: Progress) -> tuple[Progress, Any]:
            courses, found = zip(*map(_Lane.record, lanes, now.courses), strict=True)
            return now._replace(courses=list(courses)), found

        def record_all(call: Any, now: Progress) -> Any:
            onward = functools.partial(self._onward, loop, len(marks))
            return lax.scan(lambda now, mark: record(call(onward, now, mark)), now, marks)

        first = loop.start()
        small = max(lanes[0].mdp.transition_size, len(marks)) <= _SMALL
        if self.fuses_loops and small and one_kernel.can_hold(record, first):
            # Records may be a step or two apart, where entering a kernel for each would dominate.
            last, records = one_kernel.call(functools.partial(record_all, operator.call), first)
        else:
            last, records = record_all(
                one_kernel.call if self.fuses_loops else operator.call, first
            )
        return [
            (end.state, found, has_diverged(lane.mdp, start.state, end.state, last.time))
            for lane, start, end, found in zip(
                lanes, first.courses, last.courses, records, strict=True
            )
        ]

    def _onward(self, loop: Loop, records: int, now: Progress, mark: Array) -> Progress:
        if self.traced_steps is not None:
            steps, uneven = divmod(self.traced_steps, records)
            now = loop.by_steps(now, steps)
            if not uneven:
                return now
            return lax.cond(now.time < mark, lambda x: loop.by_steps(x, 1), lambda x: x, now)  # type: ignore[no-any-return]
        return (loop.to_episode if self.by_episode else loop.to_step)(now, mark)
