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
from jaxrl_tab.running.divergence import has_diverged, value_size
from jaxrl_tab.running.leaves import split_numbers, with_numbers
from jaxrl_tab.running.loops import Loop, Progress, Stepper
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


@dataclasses.dataclass(frozen=True)
class Run:
    """One run on one MDP: its last state, its records, and whether it diverged."""

    outline: Outline
    metrics: Metrics
    batch: tuple[int, ...]
    by_episode: bool
    traced_steps: int | None  # A caller's `grad` needs loops of a fixed length.
    fuses_loops: bool

    def __call__(self, member: Any, shared: Any, index: tuple[Array, ...]) -> Any:
        (mdp, tables, (exact, own), sampling), (numbers, key, marks, first) = member, shared
        algo = self.outline.filled(numbers, tables)
        position = jnp.ravel_multi_index(index[:-1], self.batch, mode="clip") if self.batch else 0
        key = engine.run_key(key, first[0] + jnp.uint32(position), first[1] + jnp.uint32(index[-1]))
        stepper, tallies = Stepper.of(algo, mdp, sampling), self.metrics.tallies(algo)

        def tally(totals: dict[str, Total], seen: Any, state: Any) -> dict[str, Total]:
            if tallies and seen is None:
                raise InputError("a Tally needs a learner that takes one transition at each step")
            return {x: totals[x].add(tallies[x], seen, state, own.get(x)) for x in tallies}

        @jax.jit
        def record(now: Progress) -> tuple[Progress, Any]:
            state = stepper.finish(now.state)
            found, totals = self.metrics.measure(algo, mdp, state, exact, now.totals)
            return now._replace(state=state, totals=totals), found

        def record_all(call: Any, now: Progress) -> Any:
            onward = functools.partial(self._onward, loop, len(marks))
            return lax.scan(lambda now, mark: record(call(onward, now, mark)), now, marks)

        loop, start = Loop(stepper, key, tally), stepper.init(engine.init_key(key))
        totals = {
            name: Total.zero(mdp.dtype, x.follow and x.follow(start, own.get(name), None))
            for name, x in tallies.items()
        }
        progress = loop.start(start, totals)
        small = max(mdp.transition_size, len(marks)) <= _SMALL
        if self.fuses_loops and small and one_kernel.can_hold(record, progress):
            # Records may be a step or two apart, where entering a kernel for each would dominate.
            last, records = one_kernel.call(functools.partial(record_all, operator.call), progress)
        else:
            call = one_kernel.call if self.fuses_loops else operator.call
            last, records = record_all(call, progress)
        diverged = has_diverged(mdp, value_size(mdp, start), last.state, last.time)
        return last.state, records, diverged

    def _onward(self, loop: Loop, records: int, now: Progress, mark: Array) -> Progress:
        if self.traced_steps is not None:
            steps, uneven = divmod(self.traced_steps, records)
            now = loop.by_steps(now, steps)
            if not uneven:
                return now
            return lax.cond(now.time < mark, lambda x: loop.by_steps(x, 1), lambda x: x, now)  # type: ignore[no-any-return]
        return (loop.to_episode if self.by_episode else loop.to_step)(now, mark)
