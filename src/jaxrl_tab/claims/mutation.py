"""Random changes to cases, from a nudge of one number to a jump to a corner."""

import numpy as np

from jaxrl_tab.claims.genes import Layout, Table


def some_groups(layout: Layout, rng: np.random.Generator, count: int) -> Table:
    """For each case the columns of one group, of a few, of one gene, or of all."""
    groups, scope = len(layout.starts), rng.random((count, 1))
    chosen = np.arange(groups) == rng.integers(groups, size=(count, 1))
    share = np.where(scope < 0.4, 0, np.where(scope < 0.7, 2 / groups, scope > 0.85))
    chosen |= rng.random((count, groups)) < share
    gene = layout.gene == rng.integers(len(layout.genes), size=(count, 1))
    return np.where((scope > 0.7) & (scope <= 0.85), gene, chosen[:, layout.group])


def nudges(layout: Layout, rng: np.random.Generator, table: Table) -> Table:
    """Steps of a log-uniform size. Half of the cases keep what is at an end of its range."""
    count = len(table)
    steps = rng.standard_normal(table.shape) * 1e-4 ** rng.random((count, 1)) ** 2 / 2
    at_end = (table == layout.low) | (table == layout.high)
    return np.where(at_end & (rng.random((count, 1)) < 0.5), 0, steps)


def _corners(layout: Layout, table: Table) -> Table:
    """The nearest corners."""
    ends = np.where(table > (layout.low + layout.high) / 2, layout.high, layout.low)
    return np.where(layout.simplex, layout.leaders(table), ends)


def mutated(layout: Layout, rng: np.random.Generator, parents: Table, donors: Table) -> Table:
    """One child for each parent: nudged, at a corner, or with numbers from one of the `donors`."""
    proposals = np.empty_like(parents)
    kinds = rng.choice(4, len(parents), p=[0.55, 0.1, 0.15, 0.2])
    nudged, snapped, flipped, crossed = (kinds == kind for kind in range(4))
    proposals[nudged] = layout.moved(parents[nudged], nudges(layout, rng, parents[nudged]))
    proposals[snapped] = _corners(layout, parents[snapped])
    anywhere = rng.uniform(layout.low, layout.high, (flipped.sum(), layout.width))
    proposals[flipped] = _corners(layout, anywhere)
    proposals[crossed] = donors[rng.integers(len(donors), size=crossed.sum())]
    return np.where(some_groups(layout, rng, len(parents)), proposals, parents)
