"""One random MDP from one key, as pure JAX in the caller's precision.

Sizes are static; `discount`, `concentration` and `slip` may be traced. Nothing is checked here.
Member `i` of a family is what these give for `engine.derive(key, engine.Stream.FAMILY, i)`.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.envs import draws, moves
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import Dense, Successors
from jaxrl_tab.precision import caller_dtype, float_dtype, is_traced


def _uniform_rewards(key: Array, states: int, actions: int, dtype: Any) -> Array:
    rewards: Array = draws.in_blocks(
        lambda key, count: draws.uniform(key, (actions, count), dtype), key, states, actions
    )
    return rewards


def garnet(
    key: Array,
    *,
    num_states: int,
    num_actions: int,
    branching: int,
    discount: Any = 0.9,
    dtype: Any = None,
) -> MDP:
    """One member of `envs.garnet`."""
    dtype = caller_dtype(float_dtype(dtype))
    transition_key, reward_key = jax.random.split(key)

    def draw(key: Array, count: int) -> Successors:
        state_key, chance_key = jax.random.split(key)
        shape = (branching, num_actions, count)
        next_states = draws.subsets(state_key, branching, num_states, shape[1:])
        if branching == 1:
            return Successors(next_states, jnp.ones(shape, dtype))
        return Successors(next_states, draws.partitions(chance_key, shape, 0, dtype))

    transitions = draws.in_blocks(draw, transition_key, num_states, branching * num_actions)
    rewards = _uniform_rewards(reward_key, num_states, num_actions, dtype)
    return MDP(transitions, rewards, jnp.asarray(discount, dtype))


def deterministic(
    key: Array, *, num_states: int, num_actions: int, discount: Any = 0.9, dtype: Any = None
) -> MDP:
    """One member of `envs.deterministic`."""
    sizes = {"num_states": num_states, "num_actions": num_actions}
    return garnet(key, **sizes, branching=1, discount=discount, dtype=dtype)


def dirichlet(
    key: Array,
    *,
    num_states: int,
    num_actions: int,
    concentration: Any = 1.0,
    discount: Any = 0.9,
    dtype: Any = None,
) -> MDP:
    """One member of `envs.dirichlet`."""
    dtype = caller_dtype(float_dtype(dtype))
    transition_key, reward_key = jax.random.split(key)

    def draw(key: Array, count: int) -> Array:
        shape = (num_actions, count, num_states)
        branches = (
            lambda: draws.partitions(key, shape, -1, dtype),
            lambda: draws.dirichlet_rows(key, concentration, shape, dtype),
        )
        if is_traced(concentration):
            rows: Array = jax.lax.cond(concentration == 1, *branches)
            return rows
        return branches[0 if concentration == 1 else 1]()

    probs = draws.in_blocks(draw, transition_key, num_states, num_actions * num_states, axis=1)
    rewards = _uniform_rewards(reward_key, num_states, num_actions, dtype)
    return MDP(Dense(probs), rewards, jnp.asarray(discount, dtype))


def slippery_grid(
    key: Array, *, height: int, width: int, slip: Any = 0.2, discount: Any = 0.9, dtype: Any = None
) -> MDP:
    """One member of `envs.slippery_grid`."""
    dtype = caller_dtype(float_dtype(dtype))
    next_states = moves.neighbours(height, width, moves.SLIPS, jnp)
    probs = moves.slip_probs(jnp.asarray(slip, dtype), jnp)[:, None, None]
    rewards = _uniform_rewards(key, height * width, 1, dtype) ** 8
    return MDP(
        Successors(next_states, jnp.broadcast_to(probs, next_states.shape)),
        jnp.broadcast_to(rewards, next_states.shape[1:]),
        jnp.asarray(discount, dtype),
    )
