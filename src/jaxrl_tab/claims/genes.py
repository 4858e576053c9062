"""Cases as rows of numbers, so that search and shrinking need not know what they stand for."""

import dataclasses
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]
Tables = dict[str, Any]
Sizes = dict[str, int]  # the length of each named axis, such as "mdp.states"

_STRETCH = 7.0
_EDGE = 1 / (1 + math.exp(_STRETCH))


@dataclasses.dataclass(frozen=True)
class Gene:
    """An array of numbers from `low` to `high`, whose axes are names of `Sizes` or lengths.

    A "simplex" sums to 1 along its last axis. A "scale" is searched more finely near its ends.
    """

    kind: Literal["real", "scale", "whole", "simplex"]
    axes: tuple[str | int, ...] = ()
    low: float = 0.0
    high: float = 1.0
    unit: float = 1.0  # Small fractions of this count as simple.

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        """The shape in one case."""
        return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in self.axes)


class Layout:
    """Named genes side by side, as the columns of a table `[case, column]`.

    Columns form groups that change together: a row of a simplex, or one number of any other gene.
    """

    def __init__(self, genes: dict[str, Gene], sizes: Sizes) -> None:
        self.genes = genes
        self.shapes = {name: gene.shape(sizes) for name, gene in genes.items()}
        counts = [math.prod(shape) for shape in self.shapes.values()]
        self.width, self._ends = sum(counts), np.cumsum(counts)
        self.gene = np.repeat(np.arange(len(genes)), counts)

        def column(field: str) -> Table:
            return np.array([getattr(gene, field) for gene in genes.values()])[self.gene]

        self.low, self.high, self.unit, kind = map(column, ("low", "high", "unit", "kind"))
        self.simplex, self.whole, self.scale = kind == "simplex", kind == "whole", kind == "scale"
        self.scalar = np.array([not gene.axes for gene in genes.values()])[self.gene]
        rows = [
            np.arange(count) % shape[-1] if gene.kind == "simplex" else np.zeros(count)
            for gene, shape, count in zip(genes.values(), self.shapes.values(), counts, strict=True)
        ]
        first = np.concatenate(rows) == 0
        self.starts, self.group = np.flatnonzero(first), np.cumsum(first) - 1

    def pack(self, tables: Tables) -> Table:
        """The table of arrays that lead with an axis of cases."""
        return np.hstack(
            [np.reshape(tables[x], (len(tables[x]), -1)) for x in self.genes], dtype=float
        )

    def unpack(self, table: Any) -> Tables:
        """The genes by name, of a table or of one row."""
        return {
            name: table[..., end - math.prod(shape) : end].reshape((*table.shape[:-1], *shape))
            for (name, shape), end in zip(self.shapes.items(), self._ends, strict=True)
        }

    def over_groups(self, function: np.ufunc, table: Table) -> Table:
        """Each entry replaced by the sum, say, or the maximum of its group."""
        return function.reduceat(table, self.starts, axis=1)[:, self.group]

    def leaders(self, table: Table) -> Table:
        """Where each group first has its greatest entry."""
        columns = np.where(
            table == self.over_groups(np.maximum, table), np.arange(self.width), np.inf
        )
        first: Table = columns == self.over_groups(np.minimum, columns)
        return first

    def valid(self, table: Table) -> Table:
        """The nearest cases that obey every gene."""
        table = np.where(self.simplex, np.maximum(table, 0), table.clip(self.low, self.high))
        table[:, self.whole] = table[:, self.whole].round()
        table += self.simplex & (self.over_groups(np.add, table) == 0)
        sums = self.over_groups(np.add, table)
        return table / np.where(self.simplex & (abs(sums - 1) > 1e-15), sums, 1)

    def moved(self, table: Table, steps: Table) -> Table:
        """The cases after `steps`, in which 1 is the whole range of a gene."""
        width = self.high - self.low
        after = table + steps * width
        own = self.scale & (width > 0)
        part = _EDGE + (1 - 2 * _EDGE) * (table[:, own] - self.low[own]) / width[own]
        part = 1 / (1 + (1 / part - 1) * np.exp(-2 * _STRETCH * steps[:, own]))
        after[:, own] = self.low[own] + width[own] * (part - _EDGE) / (1 - 2 * _EDGE)
        return self.valid(np.where(steps == 0, table, after))
