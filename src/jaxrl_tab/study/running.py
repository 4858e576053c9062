"""Computes the chunks of a study, in this process or on the workers of a Dask cluster."""

import dataclasses
import functools
import time
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxrl_tab import engine
from jaxrl_tab.engine import cluster
from jaxrl_tab.mdp import MDP
from jaxrl_tab.running import RunResult, run
from jaxrl_tab.study.chunks import Chunk
from jaxrl_tab.study.families import Batch, Family


class Outcome(NamedTuple):
    """The arrays `[mdp, seed, ...]` of a chunk by name, and the time that they took."""

    arrays: dict[str, Any]
    seconds: float


@dataclasses.dataclass(eq=False)
class Runner:
    """All that it takes to compute any chunk. Lists have an entry for each configuration."""

    algorithms: list[Any]
    sources: Sequence[Batch | Family | None]
    tables: list[dict[str, Any]]
    key_data: Any
    key_kind: Any
    options: dict[str, Any]
    engine_settings: dict[str, Any]
    _made: tuple[Any, Any] = (None, None)

    @functools.cached_property
    def key(self) -> Array:
        """The study's key."""
        return jax.random.wrap_key_data(self.key_data, impl=self.key_kind)

    def inputs(self, chunk: Chunk) -> tuple[MDP, dict[str, Any]]:
        """The chunk's MDPs, which the next chunk may share, and the algorithm's tables for them."""
        source = self.sources[chunk.config]
        assert source is not None
        wanted, (last, mdps) = (source, chunk.mdps), self._made
        if wanted != last:
            self._made = last, mdps = None, None  # Frees them before the next are made.
            mdps = source.take(self.key, chunk.mdps)
            self._made = wanted, mdps
        rows = slice(chunk.mdps.start, chunk.mdps.stop)
        return mdps, jax.tree.map(lambda table: table[rows], self.tables[chunk.config])

    def call(self, chunk: Chunk, mdps: MDP, tables: dict[str, Any]) -> RunResult:
        """The chunk's call of `run`."""
        algo = self.algorithms[chunk.config]
        place = {"first_mdp": chunk.mdps.start, "first_seed": chunk.seeds.start}
        algo = algo.with_fields(tables) if tables else algo
        return run(algo, mdps, self.key, seeds=len(chunk.seeds), **place, **self.options)

    def compute(self, chunk: Chunk, inputs: Any = None) -> Outcome:
        """The results of one chunk."""
        with engine.configure(**self.engine_settings):
            mdps, tables = inputs or self.inputs(chunk)
            started = time.perf_counter()
            out = self.call(chunk, mdps, tables)
        return Outcome(out.metrics | {"diverged": out.diverged}, time.perf_counter() - started)


Reports = Generator[tuple[Chunk, Outcome | Exception] | None, None, None]


def here(runner: Runner, chunks: Iterable[Chunk]) -> Reports:
    """The outcome or the error of each chunk, one after another."""
    for chunk in chunks:
        try:
            outcome: Outcome | Exception = runner.compute(chunk)
        except Exception as error:
            outcome = error
        yield chunk, outcome


def on_cluster(client: Any, runner: Runner, chunks: Iterable[Chunk]) -> Reports:
    """Likewise, in the order in which workers finish them; `None` now and then while they work.

    A worker makes the members of a family itself, and is sent only its part of a batch.
    """
    families = [x if isinstance(x, Family) else None for x in runner.sources]
    tables: list[dict[str, Any]] = [{} for _ in families]
    light = dataclasses.replace(runner, sources=families, tables=tables, _made=(None, None))
    arguments = (
        (chunk, (chunk, None if families[chunk.config] else runner.inputs(chunk)))
        for chunk in chunks
    )
    return cluster.outcomes(client, functools.partial(Runner.compute, light), arguments)
