"""A model that stops in chosen states, for questions about getting there."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp.layouts import Dense, Transitions
from jaxrl_tab.mdp.model import MDP


def travel_model(mdp: MDP, targets: Array) -> MDP:
    """One model that never ends, made to pay -1 for each step until it is in one of `targets`."""
    stopped, layout = targets | mdp.terminal, mdp.transitions
    probs = jnp.where(stopped[:, None] if isinstance(layout, Dense) else stopped, 0, layout.probs)
    kept: Transitions = dataclasses.replace(
        layout, probs=probs, ending=jnp.zeros_like(probs), rewards=None
    )
    if not isinstance(kept, Dense) and (extra := kept.overflow) is not None:
        rest = jnp.where(stopped[extra.state], 0, extra.probs)
        extra = extra._replace(probs=rest, ending=jnp.zeros_like(rest), rewards=None)
        kept = dataclasses.replace(kept, overflow=extra)
    rewards = mdp.restrict(jnp.where(stopped, 0, -jnp.ones_like(mdp.reward_table)), 0)
    return MDP(kept, rewards, jnp.ones((), mdp.dtype), mdp._allowed, stopped)
