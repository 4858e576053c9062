"""Evaluates cases in float64, and scores them net of what rounding could have done."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_tab import engine
from jaxrl_tab.claims import rounding
from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.comparisons import Comparison
from jaxrl_tab.claims.genes import Layout, Table

UNUSABLE = -2.0  # the score of an element that is NaN or fails its precondition
_DISTURBANCE = 2.0**-41  # Thousands of times rounding, so that it errs on the safe side.
_CLEAR = 100  # A ratio is measured where its right side is this many floors.
_GUESS = 1e-6  # of the size, for the floor of a claim that any disturbance makes NaN
_UNDERFLOW = 1e-290
_BLOCK_CASES, _FEWEST_CASES, _BLOCK_NUMBERS = 512, 32, 40_000


class Sides(NamedTuple):
    """Comparisons as `[case, element]`. A difference within `floor` may be due to rounding."""

    left: Table
    right: Table
    where: Table
    identity: Table
    part: Table
    floor: Table

    @classmethod
    def of(cls, blocks: list[Comparison]) -> "Sides":
        """Blocks of cases in order, with a floor of 0."""
        x = jax.tree.map(lambda *block: np.concatenate(block), *blocks)
        return cls(x.left, x.right, x.where, x.identity, x.part, np.zeros_like(x.left))

    def take(self, cases: Any) -> "Sides":
        """Some of the cases."""
        return Sides(*(x[cases] for x in self))

    @property
    def gap(self) -> Table:
        """By how much each comparison fails. Equal infinities agree."""
        difference = np.where(self.left == self.right, 0, self.left - self.right)
        return np.where(self.identity, abs(difference), difference)

    @property
    def applies(self) -> Table:
        """Whether each element meets its precondition, and not just by rounding."""
        met: Table = self.where & (self.floor != np.inf)
        return met

    @property
    def size(self) -> Table:
        """`|left| + |right|`."""
        size: Table = abs(self.left) + abs(self.right)
        return size

    def scores(self, softening: Any = 0.0) -> Table:
        """From -1 to 1, and positive for a violation. It rises with `left / right`."""
        gap, size = self.gap, self.size
        ratio = (gap - self.floor) / (size + self.floor + softening)
        ratio = np.where(size > 2 * self.floor, ratio, -1)
        ratio = np.where(np.isinf(gap) & np.isfinite(self.floor), np.sign(gap), ratio)
        return np.where(self.where & ~np.isnan(ratio), ratio, UNUSABLE)

    def best(self) -> Table:
        """The highest score of each part of `all_of`, over all the cases."""
        scores, part = self.scores().max(0), self.part[0]
        return np.array([scores[part == each].max() for each in np.unique(part)])

    def tightness(self) -> Table:
        """`left / right` where that is clear of rounding, or the residual if all are identities."""
        if self.identity.all():
            return np.where(self.where, self.gap, np.nan)
        ratio = self.left / self.right
        ratio = np.where(self.gap > self.floor, ratio, np.minimum(ratio, 1))
        clear = self.where & ~self.identity & (self.right > _CLEAR * self.floor)
        return np.where(clear, ratio, np.nan)


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """A claim, compiled for blocks of cases of one size.

    Each check makes its own, so code compiled before a global of the claim changed is not reused.
    """

    claim: Claim
    parts: Layout
    rng: np.random.Generator

    @property
    def block(self) -> int:
        """The cases of one call."""
        return int(np.clip(_BLOCK_NUMBERS // self.parts.width, _FEWEST_CASES, _BLOCK_CASES))

    def __call__(self, row: jax.Array, factors: jax.Array, _: Any) -> Comparison:
        result: Comparison = rounding.disturbed(self.claim.traced, self.parts.unpack(row), factors)
        return result

    def rough(self, rows: Table, factors: Table | None = None) -> Sides:
        """The comparisons, with a floor of 0."""
        factors = np.ones(rounding.FACTORS) if factors is None else factors
        results = []
        # A case is many tiny operations, so side by side is several times faster even on a CPU.
        with engine.configure(strategy="vmap"):
            for start in range(0, len(rows), self.block):
                block = rows[np.minimum(np.arange(start, start + self.block), len(rows) - 1)]
                results.append(engine.map_members(self, block, factors, (self.block,)))
        return Sides.of(results).take(slice(len(rows)))

    def measured(self, rows: Table, trials: int = 1) -> Sides:
        """The comparisons, with a floor as high as disturbed arithmetic moves them.

        Each trial disturbs one way and then the other, so that one of the two flips any tie.
        """
        plain = self.rough(rows)
        moved, steady = np.full_like(plain.left, np.nan), plain.where.copy()
        for change in _DISTURBANCE * self.rng.uniform(-1, 1, (trials, rounding.FACTORS)):
            for twin in (self.rough(rows, 1 + change), self.rough(rows, 1 - change)):
                shift = _distance(twin.left, plain.left) + _distance(twin.right, plain.right)
                moved = np.fmax(moved, shift)
                steady &= twin.where | np.isnan(shift)
        size = np.nan_to_num(plain.size, posinf=0)
        floor = np.where(np.isnan(moved), _GUESS * size, moved) + _DISTURBANCE * size + _UNDERFLOW
        return plain._replace(floor=np.where(steady, floor, np.inf))


def _distance(x: Table, y: Table) -> Table:
    return np.where(x == y, 0, abs(x - y))
