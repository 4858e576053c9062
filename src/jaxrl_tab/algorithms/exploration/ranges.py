"""The range of rewards: all that an exploring agent is told beyond the sizes and the masks."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import all_outcomes


class RewardRange(NamedTuple):
    """Rewards lie from `low` to `high`, apart from normal noise of at most this deviation."""

    low: Array
    high: Array
    noise: Array

    @classmethod
    def of(cls, mdp: MDP, given: Any = None) -> "RewardRange":
        """The range `given`, or else the tightest one. It holds 0 if an episode can end."""
        zero = jnp.zeros((), mdp.dtype)
        noise = zero if mdp._noise is None else mdp._noise.astype(mdp.dtype).max()
        low, high = _extent(mdp) if given is None else jnp.asarray(given, mdp.dtype)
        if mdp.transitions.ending is not None:
            low, high = jnp.minimum(low, 0), jnp.maximum(high, 0)
        return cls(low, high, noise)

    @property
    def width(self) -> Array:
        """`high - low`, or 1 where every reward is the same."""
        return jnp.where(self.high > self.low, self.high - self.low, 1)

    @property
    def spread(self) -> Array:
        """The width of a bounded reward whose tails are as heavy as these, noise included."""
        return jnp.hypot(self.width, 2 * self.noise)

    def clip(self, rewards: Any) -> Array:
        """Mean rewards, brought into the range."""
        return jnp.clip(rewards, self.low, self.high)


def _extent(mdp: MDP) -> tuple[Array, Array]:
    if mdp._bernoulli:
        return jnp.zeros((), mdp.dtype), jnp.ones((), mdp.dtype)
    rewards, paid = mdp.rewards, mdp.action_mask
    if mdp.transitions.rewards is not None:
        outcomes = all_outcomes(mdp.transitions)
        rewards, paid = outcomes.rewards, outcomes.probs > 0  # type: ignore[assignment]
        paid |= False if outcomes.ending is None else outcomes.ending > 0
    return rewards.min(where=paid, initial=jnp.inf), rewards.max(where=paid, initial=-jnp.inf)
