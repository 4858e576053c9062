"""Climbs from many good cases at once towards a violation: by Adam, and then by mutation.

A bound is often attained in a dull way, as when a step size or the discount tends to 0, and a
climb that ends there finds nothing. So the climbers do not compete and do not all have one aim:
some hold their scalars still, some watch one element, some want a large gap and not only a ratio.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tab.claims import mutation
from jaxrl_tab.claims.genes import Table
from jaxrl_tab.claims.scoring import UNUSABLE, Scorer, Sides
from jaxrl_tab.claims.space import Space

_FINALISTS = 4  # of each climber, whose rounding is measured; the first is where it stands
_CHILDREN = 12
_ADAM_STEPS, _GENERATIONS = 12, 36
_FIRST_RADIUS, _LAST_RADIUS = 0.1, 0.005


class Found(NamedTuple):
    """Cases, by their genes and their parts, with their comparisons."""

    genes: Table
    rows: Table
    sides: Sides

    def take(self, cases: Any) -> "Found":
        """Some of the cases."""
        return Found(self.genes[cases], self.rows[cases], self.sides.take(cases))

    @classmethod
    def of(cls, space: Space, scorer: Scorer, genes: Table, trials: int = 1) -> "Found":
        """Evaluate the cases that have these genes."""
        rows = space.express(genes)
        return cls(genes, rows, scorer.measured(rows, trials))

    @staticmethod
    def join(*several: "Found") -> "Found":
        """The cases of all, in order."""
        joined: Found = jax.tree.map(lambda *x: np.concatenate(x), *several)
        return joined


@functools.cache
def _adam() -> Any:
    import optax  # It is slow to load.

    adam = optax.scale_by_adam(b1=0.6, b2=0.9)
    return jax.jit(adam.init), jax.jit(adam.update)


class Search:
    """One round of climbing, from cases of `pool`."""

    def __init__(self, space: Space, scorer: Scorer, rng: np.random.Generator, pool: Found) -> None:
        self._space, self._scorer, self._rng, self._pool = space, scorer, rng, pool
        self._count = count = scorer.block // _FINALISTS
        elements = pool.sides.left.shape[1]
        watched = np.arange(elements) == rng.integers(elements, size=(count, 1))
        self._watched = watched | (rng.random((count, 1)) < 0.5)
        held = rng.random((count, len(space.genes.genes))) < rng.choice([0, 0.5, 1], (count, 1))
        self._held = held[:, space.genes.gene] & space.genes.scalar
        self.climbers = self._starts()
        sizes = np.nan_to_num(self.climbers.sides.size, posinf=0) * self._watched
        self._softening = sizes.max(1, keepdims=True) * (rng.random((count, 1)) < 0.25)

    def _starts(self) -> Found:
        """For each climber, the best for its aim of a few cases of the pool, or of many."""
        scores, starts = self._pool.sides.scores(), []
        for watched in self._watched:
            seen = self._rng.integers(len(scores), size=int(4 * 250 ** self._rng.random()))
            starts.append(seen[scores[seen][:, watched].max(1).argmax()])
        return self._pool.take(starts)

    def _fitness(self, sides: Sides) -> Table:
        """`[climber, case]`, for as many cases of each climber in turn."""
        each = len(sides.left) // self._count
        scores = sides.scores(self._softening.repeat(each, 0))
        scores = np.where(self._watched.repeat(each, 0), scores, UNUSABLE)
        fitness: Table = scores.max(1).reshape(self._count, each)
        return fitness

    def _try(self, children: Table) -> tuple[Table, Found]:
        """The fitness of the `_CHILDREN` of each climber, which moves to the best if that gains."""
        space, climbers = self._space, self.climbers
        children = np.where(
            self._held.repeat(_CHILDREN, 0), self._repeated(climbers.genes), children
        )
        rows = space.express(children)
        # Until a child's own floor is measured, its parent's stands in.
        floor = self._repeated(np.nan_to_num(climbers.sides.floor, posinf=0))
        fitness = self._fitness(self._scorer.rough(rows)._replace(floor=floor))
        first = np.arange(self._count)[:, None]
        best = first * _CHILDREN + np.argsort(-fitness, 1)[:, : _FINALISTS - 1]
        genes, rows = (
            np.concatenate([new[best], old[:, None]], 1).reshape(-1, old.shape[1])
            for new, old in ((children, climbers.genes), (rows, climbers.rows))
        )
        finalists = Found(genes, rows, self._scorer.measured(rows))
        winners = self._fitness(finalists.sides).argmax(1)
        self.climbers = finalists.take(first[:, 0] * _FINALISTS + winners)
        return fitness, finalists.take(np.arange(len(genes)) % _FINALISTS < _FINALISTS - 1)

    @staticmethod
    def _repeated(table: Table) -> Table:
        return table.repeat(_CHILDREN, 0)

    def _ascend(self) -> Iterator[Found]:
        """Adam on the score smoothed over a radius that shrinks.

        Smoothing gives a greedy policy, or any other jump, the gradient that a soft one would have.
        It comes from pairs of probes, each of which scores the claim as it is written.
        """
        layout, (init, update) = self._space.genes, _adam()
        centres = self.climbers.genes
        state = init(centres)
        for radius in np.geomspace(_FIRST_RADIUS, _LAST_RADIUS, _ADAM_STEPS):
            ways = self._rng.standard_normal((self._count, _CHILDREN // 2, layout.width))
            ways = np.concatenate([ways, -ways], 1) * ~(self._held | layout.whole)[:, None]
            steps = radius / 2 * ways.reshape(-1, layout.width)
            fitness, found = self._try(layout.moved(self._repeated(centres), steps))
            ranks = fitness.argsort(1).argsort(1) - (_CHILDREN - 1) / 2
            direction, state = update(np.einsum("ck,ckw->cw", ranks, ways), state)
            centres = layout.moved(centres, radius * np.asarray(direction))
            yield found

    def _mutate(self) -> Iterator[Found]:
        layout, earlier = self._space.genes, self.climbers.genes
        for generation in range(_GENERATIONS):
            now = self.climbers.genes
            donors = self._pool.genes if generation % 2 else now
            children = mutation.mutated(layout, self._rng, self._repeated(now), donors)
            # One child goes on the way that its parent came, which is how to follow a ridge.
            ahead = 0.1 * 40 ** self._rng.random((self._count, 1))
            children[::_CHILDREN] = layout.valid(now + ahead * (now - earlier))
            earlier = np.where(self._rng.random((self._count, 1)) < 0.2, now, earlier)
            yield self._try(children)[1]

    def __iter__(self) -> Iterator[Found]:
        """The cases that each step measures."""
        yield from self._ascend()
        yield from self._mutate()
