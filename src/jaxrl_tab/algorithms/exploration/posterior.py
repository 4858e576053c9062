"""Draws from the posterior over MDPs, with a gamma sampler that fits inside one kernel.

Logarithms are float32 in every mode, so that the same candidates are accepted in each.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.exploration.counts import Counts
from jaxrl_tab.envs.draws import gamma_candidates
from jaxrl_tab.mdp.sampling import few_levels


def levels_at(key: Array, use: Any, index: Array, count: int, dtype: Any) -> list[Array]:
    """`count` uniform numbers for each `index`, apart from the key's own and other uses'."""
    data = jax.random.key_data(key)
    first = data[0] + (jnp.uint32(use) + 1) * jnp.uint32(0x9E3779B9)
    words = jnp.broadcast_arrays(first, data[-1] + index.astype(jnp.uint32))
    keys = jax.random.wrap_key_data(jnp.stack(words, -1), impl="threefry2x32")
    return jax.vmap(lambda own: few_levels(own, count, dtype))(keys)


def _levels(key: Array, use: Any, size: int, count: int) -> list[Array]:
    return levels_at(key, use, jnp.arange(size, dtype=jnp.uint32), count, jnp.float32)


def log_gammas(key: Array, shapes: Array) -> Array:
    """The logarithm of a Gamma(shape) number for each of a vector of shapes.

    Below 1, Gamma(c) is Gamma(c + 1) * U ** (1 / c). A rejected candidate is NaN until redrawn.
    """
    shapes = shapes.astype(jnp.float32)
    d = jnp.where(shapes < 1, shapes + 2 / 3, shapes - 1 / 3)

    def redraw(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        logs, accepted = gamma_candidates(d, *_levels(key, carry[1], len(d), 2))
        return jnp.where(jnp.isnan(carry[0]) & accepted, logs, carry[0]), carry[1] + 1

    # Each round accepts 95% or more, so only a shape of NaN meets the cap.
    logs, _ = lax.while_loop(
        lambda carry: jnp.isnan(carry[0].sum()) & (carry[1] < 32),
        redraw,
        (jnp.full_like(d, jnp.nan), jnp.int32(2)),
    )
    power = jnp.log(_levels(key, 0, len(d), 1)[0]) / shapes
    return logs + jnp.log(d) + jnp.where(shapes < 1, power, 0)


class NormalGamma(NamedTuple):
    """The prior of the mean and precision of normal rewards, worth `strength` observations."""

    mean: Array
    deviation: Array
    strength: Array

    def shapes(self, counts: Counts) -> Array:
        """The gamma shapes `[1, s, a]` that a draw needs: those of the precision."""
        return ((self.strength + counts.visits) / 2)[None]

    def draw(self, counts: Counts, logs: Array, key: Array) -> Array:
        """Mean rewards `[s, a]`, given the logarithms of such gamma numbers."""
        weight, distance = self.strength + counts.visits, counts.reward_mean - self.mean
        share = counts.visits / weight
        scatter = self.strength * (self.deviation**2 + share * distance**2) + counts.reward_scatter
        level = _levels(key, 1, weight.size, 1)[0].reshape(weight.shape)
        normal = lax.erf_inv(jnp.maximum(2 * level - 1, -1 + 2.0**-24))  # of variance 1/2
        noise = normal * jnp.exp(-jnp.maximum(logs[0], -80) / 2)
        return self.mean + share * distance + noise * jnp.sqrt(scatter / weight)


class Beta(NamedTuple):
    """The prior Beta(`strength`, `strength`) on a range, which is exact for rewards at its ends."""

    low: Array
    width: Array
    strength: Array

    def shapes(self, counts: Counts) -> Array:
        """The gamma shapes `[2, s, a]` that a draw needs: successes, and failures."""
        rate = jnp.clip((counts.reward_mean - self.low) / self.width, 0, 1)
        return self.strength + counts.visits * jnp.stack([rate, 1 - rate])

    def draw(self, counts: Counts, logs: Array, key: Array) -> Array:
        """Mean rewards `[s, a]`, given the logarithms of such gamma numbers."""
        return self.low + self.width * jax.nn.sigmoid(logs[0] - logs[1])


def draw_model(
    key: Array, counts: Counts, concentration: Any, prior: NormalGamma | Beta
) -> tuple[Array, Array]:
    """Chances `[s, a, outcome]` from Dirichlet(`concentration` + counts), and mean rewards."""
    rows, rewards = concentration + counts.outcomes.astype(jnp.float32), prior.shapes(counts)
    shapes = [x.astype(jnp.float32).ravel() for x in (rows, rewards)]
    logs = log_gammas(key, jnp.concatenate(shapes))
    logits = jnp.where(counts.possible, logs[: rows.size].reshape(rows.shape), -jnp.inf)
    # Without the barrier XLA may round the largest logit and its own copy differently.
    logits = lax.optimization_barrier(logits)
    weights = jnp.exp(logits - logits.max(-1, keepdims=True)).astype(counts.reward_mean.dtype)
    means = prior.draw(counts, logs[rows.size :].reshape(rewards.shape), key)
    return weights / weights.sum(-1, keepdims=True), means
