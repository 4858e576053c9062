"""Confidence sets around an empirical model, and the best expectation within one."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.exploration.counts import Counts
from jaxrl_tab.algorithms.exploration.ranges import RewardRange
from jaxrl_tab.mdp.sampling import entry_at

WIDTHS = ("textbook", "released", "bernstein")
_UNROLLED_OUTCOMES = 8


class Ball(NamedTuple):
    """The rows within an L1 distance of `centre[outcome, ...]`."""

    centre: Array
    radius: Array

    def holds(self, rows: Array) -> Array:
        """Whether each of `rows[outcome, ...]` is in the set."""
        return abs(rows - self.centre).sum(0) <= self.radius + _rounding(rows)

    def best(self, values: Array) -> Array:
        """The greatest mean of `values[outcome]`: half the radius moves from the worst outcomes."""

        def add(sums: Any, outcome: Array) -> tuple[Any, Array]:
            sums += entry_at(self.centre, outcome)
            return sums, _least(sums, 1)

        return _by_tails(values, add, self.radius / 2)


class Box(NamedTuple):
    """The rows with each entry between `low[outcome, ...]` and `high[outcome, ...]`."""

    low: Array
    high: Array
    spare: Array  # 1 less the sum of `low`

    @classmethod
    def around(cls, centre: Array, widths: Array) -> "Box":
        """The rows within `widths` of `centre`."""
        low = jnp.maximum(centre - widths, 0)
        return cls(low, centre + widths, 1 - low.sum(0))

    def holds(self, rows: Array) -> Array:
        """Whether each of `rows[outcome, ...]` is in the set."""
        return (jnp.maximum(self.low - rows, rows - self.high) <= _rounding(rows)).all(0)

    def best(self, values: Array) -> Array:
        """The greatest mean of `values[outcome]`: what is spare fills the best outcomes first."""

        def add(sums: Any, outcome: Array) -> tuple[Any, Array]:
            sums = sums[0] + entry_at(self.low, outcome), sums[1] + entry_at(self.high, outcome)
            return sums, _least(*sums)

        return _by_tails(values, add, (self.spare, jnp.zeros_like(self.spare)))


def _rounding(rows: Array) -> float:
    return float(jnp.finfo(rows.dtype).eps) * 4 * len(rows)


def _least(a: Array, b: Any) -> Array:
    return jnp.where(a < b, a, b)


def _by_tails(values: Array, add: Any, sums: Any) -> Array:
    """The worst value, plus each rise to the next one times the chance of reaching that far.

    `add(sums, outcome)` takes the outcomes from the best down, and gives the most that a row can
    put on those so far. One row attains all these at once. Rows that reach 1 tie to the last bit.
    """
    order = descending(values)
    ranked = entry_at(values, order)

    def descend(carry: Any, step: tuple[Array, Array]) -> tuple[Any, None]:
        sums, chance = add(carry[0], step[0])
        return (sums, carry[1] + step[1] * chance), None

    start = sums, jnp.zeros_like(add(sums, order[0])[1]) + ranked[-1]
    steps, unroll = (order[:-1], ranked[:-1] - ranked[1:]), len(values) <= _UNROLLED_OUTCOMES
    best: Array = lax.scan(descend, start, steps, unroll=True if unroll else 1)[0][1]
    return best


def descending(values: Array) -> Array:
    """`argsort(-values)` by counting comparisons, since a sort would split the kernel."""
    index = jnp.arange(len(values), dtype=jnp.int32)
    others = values[:, None]
    ahead = (others > values) | ((others == values) & (index[:, None] < index))
    rank = ahead.sum(0, dtype=jnp.int32)
    order = jnp.where(rank[:, None] == index, index[:, None], 0).sum(0, dtype=jnp.int32)
    return jnp.minimum(order, len(values) - 1)  # NaN would rank several first.


def confidence_set(
    counts: Counts, rewards: RewardRange, widths: str, delta: Any, scale: Any
) -> tuple[Array, Ball | Box]:
    """The half-widths `[a, s]` of the mean rewards, and the set of rows `[outcome, a, s]`.

    No `scale` narrows the set of an untried pair, which holds every reward and every row.
    """
    states, actions, outcomes = counts.outcomes.shape
    n, t, centre = counts.n.T, counts.steps, counts.chances.T
    scale = jnp.where(counts.visits.T > 0, scale, jnp.maximum(scale, 1))
    if widths == "bernstein":
        rate = jnp.log(6 * states * actions * n / delta) / n
        reward = 2 * jnp.sqrt(counts.reward_scatter.T / n * rate) + 6 * rewards.spread * rate
        entries = 2 * jnp.sqrt(centre * (1 - centre) * rate) + 6 * rate
        return scale * reward, Box.around(centre, scale * entries)
    if widths == "released":
        reward = 4 * jnp.log(2 * states * actions * (t + 1) / delta)
        row = outcomes * reward
    else:
        reward = 3.5 * jnp.log(2 * states * actions * t / delta)
        row = 14 * outcomes * jnp.log(2 * actions * t / delta)
    return scale * rewards.spread * jnp.sqrt(reward / n), Ball(centre, scale * jnp.sqrt(row / n))
