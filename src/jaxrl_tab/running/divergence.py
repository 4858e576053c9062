"""Whether a run has diverged."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp import MDP

_MARGIN = 1e6


def _value_size(mdp: MDP, state: Any) -> Array:
    """The largest value in a state, in size; or NaN or 0, if it has neither `q` nor `v`."""
    pairs = (mdp.num_states, mdp.num_actions)
    if jnp.shape(q := _array(state, "q")) == pairs:
        return abs(mdp.restrict(q.T, 0)).max()
    if jnp.shape(v := _array(state, "v")) == pairs[:1]:
        return abs(v).max()  # type: ignore[no-any-return]
    floats = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
    sound = jnp.array([(x < jnp.inf).all() for x in floats]).all()
    return jnp.where(sound, 0, jnp.nan)


def has_diverged(mdp: MDP, first: Any, state: Any, steps: Array) -> Array:
    """Whether a value is not finite, or a million times any that the start and rewards explain."""
    reward = abs(mdp.reward_table).max()
    for spread in (mdp.transitions.rewards, mdp._noise):
        reward += 0 if spread is None else abs(spread).max().astype(mdp.dtype)
    reach = jnp.minimum(1 / (1 - mdp.discount), jnp.maximum(steps, mdp.num_states))
    limit = _MARGIN * jnp.maximum(_value_size(mdp, first) + reward * reach, 1)
    return ~(_value_size(mdp, state) <= limit)


def _array(state: Any, name: str) -> Any:
    found = getattr(state, name, None)
    return found if isinstance(found, Array) else 0
