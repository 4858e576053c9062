"""Sampled outcomes of one model, from tables that are built once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp.layouts import Outcomes, all_outcomes
from jaxrl_tab.mdp.model import MDP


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
        cumulative = _chances(regular).reshape(pairs, -1).cumsum(-1)
        outcomes, totals = all_outcomes(mdp.transitions), cumulative[:, -1]
        if extra is None:
            return cls(mdp, outcomes, cumulative, totals, None, None)
        pair = extra.state * mdp.num_actions + extra.action
        running = totals[pair] + _cumsum_by_run(pair, _chances(extra))
        bounds = jnp.searchsorted(pair, jnp.arange(pairs + 1, dtype=pair.dtype))
        return cls(mdp, outcomes, cumulative, totals.at[pair].max(running), running, bounds)

    def sample(self, state: Array, action: Array, key: Array) -> Sample:
        """One outcome of an allowed action. A terminal state stays put, pays 0 and ends."""
        mdp, outcomes = self.mdp, self.outcomes
        outcome_key, reward_key = jax.random.split(key)
        pair = state * mdp.num_actions + action
        # A level in (0, total] never lands on an outcome of probability 0.
        level = (1 - jax.random.uniform(outcome_key, dtype=mdp.dtype)) * self.totals[pair]
        index = self._locate(pair, level)
        rewards = outcomes.rewards
        reward = mdp.reward_table[action, state] if rewards is None else rewards[index]
        reward = _with_noise(mdp, reward, state, action, reward_key)
        ends = jnp.array(False) if outcomes.ending is None else outcomes.ending[index] > 0
        over = self.totals[pair] == 0
        next_state = jnp.where(over, state, outcomes.next_state[index]).astype(jnp.int32)
        return Sample(next_state, jnp.where(over, 0, reward), ends | over)

    def _locate(self, pair: Array, level: Array) -> Array:
        """The first outcome of `pair` whose cumulative probability reaches `level`."""
        width = self.cumulative.shape[1]
        slot = (self.cumulative[pair] < level).sum(dtype=jnp.int32)
        running, bounds = self.extra_cumulative, self.extra_bounds
        if running is None or bounds is None:
            return pair * width + slot

        def halve(_: int, span: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = span
            middle = (low + high) // 2
            beyond = (low < high) & (running[middle] < level)
            return jnp.where(beyond, middle + 1, low), jnp.where(beyond, high, middle)

        span = bounds[pair], bounds[pair + 1] - 1
        found, _ = jax.lax.fori_loop(0, len(running).bit_length(), halve, span)
        return jnp.where(slot < width, pair * width + slot, self.cumulative.size + found)


def _chances(outcomes: Outcomes) -> Array:
    return outcomes.probs if outcomes.ending is None else outcomes.probs + outcomes.ending


def _cumsum_by_run(run: Array, values: Array) -> Array:
    """Running sums that restart whenever the sorted `run` changes."""

    def join(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
        return right[0], right[1] + jnp.where(left[0] == right[0], left[1], 0)

    return jax.lax.associative_scan(join, (run, values))[1]


def _with_noise(mdp: MDP, mean: Array, state: Array, action: Array, key: Array) -> Array:
    if mdp._bernoulli:
        return jax.random.bernoulli(key, mean).astype(mean.dtype)
    if mdp._noise is None:
        return mean
    scale = jnp.broadcast_to(mdp._noise.astype(mean.dtype), (mdp.num_actions, mdp.num_states))
    return mean + scale[action, state] * jax.random.normal(key, dtype=mean.dtype)
