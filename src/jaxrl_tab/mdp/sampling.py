"""Sampled outcomes of one model, from tables that are built once."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.mdp.layouts import Outcomes, all_outcomes
from jaxrl_tab.mdp.model import MDP

_SCANNED = 64  # Up to this many outcomes, comparing with all is faster than bisecting.


class Sample(NamedTuple):
    """What follows one action."""

    next_state: Array
    reward: Array
    terminated: Array


class Sampler(NamedTuple):
    """Cumulative probabilities of a model's outcomes. Build it with `Sampler.of(mdp)`."""

    mdp: MDP
    outcomes: Outcomes
    cumulative: Array  # [s * a, k]
    totals: Array  # [s * a]
    extra_cumulative: Array | None  # within each pair's run of the overflow list
    extra_bounds: Array | None  # [s * a + 1]

    @classmethod
    def of(cls, mdp: MDP) -> "Sampler":
        """The tables for one model."""
        mdp.require_single("Sampler.of")
        regular, extra = mdp.transitions.outcomes()
        pairs = mdp.num_states * mdp.num_actions
        cumulative = running_sums(_chances(regular).reshape(pairs, -1))
        outcomes, totals = all_outcomes(mdp.transitions), cumulative[:, -1]
        if extra is None:
            return cls(mdp, outcomes, _shares(cumulative, totals[:, None]), totals, None, None)
        pair = extra.state * mdp.num_actions + extra.action
        running = totals[pair] + _cumsum_by_run(pair, _chances(extra))
        bounds = jnp.searchsorted(pair, jnp.arange(pairs + 1, dtype=pair.dtype))
        totals = totals.at[pair].max(running)
        cumulative, running = _shares(cumulative, totals[:, None]), _shares(running, totals[pair])
        return cls(mdp, outcomes, cumulative, totals, running, bounds)

    @property
    def num_levels(self) -> int:
        """The random numbers that one outcome takes: a second one if rewards are noisy."""
        return 2 if self.mdp._bernoulli or self.mdp._noise is not None else 1

    def sample(self, state: Array, action: Array, key: Array) -> Sample:
        """One outcome of an allowed action. A terminal state stays put, pays 0 and ends."""
        return self.outcome(state, action, draw_levels(key, (self.num_levels,), self.mdp.dtype))

    def outcome(self, state: Array, action: Array, levels: Any) -> Sample:
        """`sample`, with its `num_levels` random numbers drawn ahead by `draw_levels`."""
        mdp, outcomes = self.mdp, self.outcomes
        pair = state * mdp.num_actions + action
        index = self._locate(pair, levels[0])
        if outcomes.rewards is None:
            reward = entry_at(mdp.reward_table, (action, state))
        else:
            reward = entry_at(outcomes.rewards, index)
        reward = _with_noise(mdp, reward, state, action, levels[-1])
        next_state = entry_at(outcomes.next_state, index)
        if outcomes.ending is None:
            return Sample(next_state, reward, jnp.array(False))
        over, ends = entry_at(self.totals, pair) == 0, entry_at(outcomes.ending, index) > 0
        next_state = jnp.where(over, state, next_state).astype(jnp.int32)
        return Sample(next_state, jnp.where(over, 0, reward), ends | over)

    def _locate(self, pair: Array, level: Array) -> Array:
        """The first outcome of `pair` whose cumulative probability reaches `level`."""
        width = self.cumulative.shape[1]
        regular = pair * width + first_reaching(self.cumulative, pair, level)
        running, bounds = self.extra_cumulative, self.extra_bounds
        if running is None or bounds is None:
            return regular
        extra = _bisect(running, bounds[pair], bounds[pair + 1] - 1, level, len(running))
        return jnp.where(level <= self.cumulative[pair, -1], regular, self.cumulative.size + extra)


def draw_words(key: Array, shape: tuple[int, ...]) -> Array:
    """Random 32-bit words. A longer first axis extends them."""
    # XLA compiles a flat draw several times faster than one with more axes.
    words: Array = lax.optimization_barrier(jax.random.bits(key, (math.prod(shape),), jnp.uint32))
    return words.reshape(shape)


def draw_levels(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """Uniform numbers strictly between 0 and 1, the same to rounding in either precision."""
    return _as_levels(draw_words(key, shape), dtype)


def few_levels(key: Array, count: int, dtype: Any) -> list[Array]:
    """A handful of levels for one step, at a tenth of the cost of `draw_levels`.

    They come from a Feistel network on the key's own 64 bits. It is a bijection, so for a random
    key any two in a row are exactly independent, and it scrambles keys such as `key(0), key(1)`.
    """
    data = jax.random.key_data(key)
    words = [data[0], data[-1]]
    for turn in range(1, count + 3):
        x = words[-1] + np.uint32(turn * 0x9E3779B9 % 2**32)
        x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
        x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
        words.append(words[-2] + (x ^ (x >> 16)))
    return [_as_levels(word, dtype) for word in words[4:]]


def _as_levels(words: Array, dtype: Any) -> Array:
    levels = (words.astype(dtype) + 0.5) * 2.0**-32
    return jnp.minimum(levels, 1 - jnp.finfo(dtype).epsneg)


def chooser(probs: Array) -> Callable[[Array, Array], Array]:
    """The function from a row of `probs` and a uniform level to a column drawn from that row."""
    cumulative = running_sums(probs)
    return functools.partial(first_reaching, _shares(cumulative, cumulative[:, -1:]))


def _shares(sums: Array, totals: Array) -> Array:
    """Running sums that end in exactly 1, so no level lands on an outcome of probability 0."""
    return jnp.where(sums >= totals, 1, sums / totals)


def running_sums(chances: Array) -> Array:
    """Cumulative sums along the last axis, which rise only at a chance above 0."""
    # `cumsum` adds in a tree, so its rounding can leave a step where the chance is 0.
    return lax.cummax(jnp.where(chances > 0, chances.cumsum(-1), 0), chances.ndim - 1)


def entry_at(table: Array, index: Any) -> Array:
    """`table[index]` for an index that is known to be in range."""
    return table.at[unsigned(index)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def unsigned(index: Any) -> Any:
    """Indices that XLA need not clamp from below, which a chain of lookups would wait for."""
    return jax.tree.map(lambda i: i.astype(jnp.uint32) if isinstance(i, Array) else i, index)


def first_reaching(cumulative: Array, row: Array, level: Array) -> Array:
    """The first column at which a row of running sums reaches `level`, or else the last."""
    width = cumulative.shape[1]
    if width <= _SCANNED:
        return (entry_at(cumulative, row)[:-1] < level).sum(dtype=jnp.int32)
    first = row * width
    return _bisect(cumulative.ravel(), first, first + width - 1, level, width) - first


def _bisect(rising: Array, low: Array, high: Array, level: Array, longest: int) -> Array:
    """The first index from `low` to `high` at which `rising` reaches `level`, or else `high`."""

    def halve(_: int, span: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = span
        middle = low + ((high - low) >> 1)
        beyond = (low < high) & (rising.at[middle].get(mode="clip") < level)
        return jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)

    found: Array = lax.fori_loop(0, (longest - 1).bit_length(), halve, (low, high))[0]
    return found


def _chances(outcomes: Outcomes) -> Array:
    return outcomes.probs if outcomes.ending is None else outcomes.probs + outcomes.ending


def _cumsum_by_run(run: Array, values: Array) -> Array:
    """Running sums that restart whenever the sorted `run` changes."""

    def join(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return right[0], right[1] + jnp.where(left[0] == right[0], left[1], 0)

    return lax.associative_scan(join, (run, values))[1]


def _with_noise(mdp: MDP, mean: Array, state: Array, action: Array, level: Array) -> Array:
    if mdp._bernoulli:
        return (level < mean).astype(mean.dtype)
    if mdp._noise is None:
        return mean
    scale = jnp.broadcast_to(mdp._noise.astype(mean.dtype), (mdp.num_actions, mdp.num_states))
    return mean + entry_at(scale, (action, state)) * jax.scipy.special.ndtri(level)
