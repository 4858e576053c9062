"""Random numbers for a block of cases.

Bounds are attained at corners and near optima, so ordinary draws are mixed with extreme ones. They
come from NumPy: compiling a sampler for each size of MDP would take longer than the whole check.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxrl_tab.claims.genes import Sizes, Table

_CONCENTRATIONS = (0.05, 0.3, 1.0, 10.0)


@dataclasses.dataclass
class Draws:
    """Every array leads with an axis of `count` cases."""

    rng: np.random.Generator
    count: int
    sizes: Sizes
    families: Table | None = None  # of the first MDP argument

    def choose(self, *options: Any) -> Table:
        """For each case, one of the `options`, with equal chances."""
        stacked = np.stack(np.broadcast_arrays(*options))
        chosen: Table = stacked[self.rng.integers(len(options), size=self.count), range(self.count)]
        return chosen

    def log_uniform(self, least: float) -> Table:
        """For each case, a number from `least` to 1 that is as likely to be in any decade."""
        return least ** self.rng.random(self.count)

    def unit(self, *shape: int) -> Table:
        """Tables in `[0, 1]`: uniform, at the two ends, in halves, or mostly 0."""
        uniform = self.rng.random((self.count, *shape))
        halves = (2 * uniform).round() / 2
        return self.choose(uniform, uniform, uniform.round(), halves, (uniform > 0.8).astype(float))

    def dirichlet(self, concentration: Any, *shape: int) -> Table:
        """Symmetric Dirichlet rows, with a concentration for each case."""
        full, concentration = (self.count, *shape), each(concentration, len(shape))
        # Gamma(c) is Gamma(c + 1) * U**(1 / c), and the last factor can underflow.
        logs = -self.rng.standard_exponential(full) / concentration
        weights = np.exp(logs - logs.max(-1, keepdims=True))
        return normalised(weights * self.rng.standard_gamma(concentration + 1, full))

    def simplex(self, *shape: int) -> Table:
        """Probabilities along the last axis: spread out, lopsided, certain or equal."""
        rows = self.dirichlet(self.rng.choice(_CONCENTRATIONS, self.count), *shape)
        certain = np.arange(shape[-1]) == rows.argmax(-1)[..., None]
        return self.choose(*[rows] * 4, *[certain] * 3, 1 / shape[-1])


def each(values: Any, rank: int) -> Table:
    """One value for each case, with `rank` more axes to broadcast over."""
    return np.reshape(values, (-1, *[1] * rank))


def normalised(weights: Table) -> Table:
    """Rows that sum to 1."""
    rows: Table = weights / weights.sum(-1, keepdims=True)
    return rows


def between(low: Any, high: Any, part: Table) -> Table:
    """The point `part` of the way from `low` to `high`, which is exact at both ends."""
    point: Table = np.where(low == high, low, (1 - part) * low + part * high)
    return point.clip(np.minimum(low, high), np.maximum(low, high))
