"""Q-learning as one would write it without this library: in Numba, and as plain JAX."""

import functools

import jax
import jax.numpy as jnp
import numba
import numpy as np


@numba.njit(parallel=True)
def numba_q_learning(next_states, cumulative, rewards, discount, step_size, epsilon, steps):
    """The last `q[member, s, a]`. It takes the first of tied actions, which is the cheaper way."""
    members, states, actions, width = next_states.shape
    tables = np.zeros((members, states, actions))
    for member in numba.prange(members):
        q, state = tables[member], np.random.randint(states)
        for _ in range(steps):
            action = 0
            if np.random.random() < epsilon:
                action = np.random.randint(actions)
            else:
                for other in range(1, actions):
                    if q[state, other] > q[state, action]:
                        action = other
            level, outcome = np.random.random(), 0
            while outcome < width - 1 and cumulative[member, state, action, outcome] < level:
                outcome += 1
            there = next_states[member, state, action, outcome]
            best = q[there, 0]
            for other in range(1, actions):
                best = max(best, q[there, other])
            target = rewards[member, state, action] + discount * best
            q[state, action] += step_size * (target - q[state, action])
            state = there
    return tables


@functools.partial(jax.jit, static_argnames="steps")
def jax_q_learning(next_states, cumulative, rewards, discount, step_size, epsilon, steps):
    """The same as `jit(vmap(scan))`, with a key split at each step."""
    members, states, actions, _ = next_states.shape

    def run(next_states, cumulative, rewards, key):
        def step(carry, _):
            q, state, key = carry
            key, explore, choose, move = jax.random.split(key, 4)
            random = jax.random.randint(choose, (), 0, actions)
            action = jnp.where(jax.random.uniform(explore) < epsilon, random, q[state].argmax())
            outcome = (cumulative[state, action, :-1] < jax.random.uniform(move)).sum()
            there = next_states[state, action, outcome]
            error = rewards[state, action] + discount * q[there].max() - q[state, action]
            return (q.at[state, action].add(step_size * error), there, key), None

        start = jnp.zeros((states, actions)), jnp.zeros((), next_states.dtype), key
        return jax.lax.scan(step, start, length=steps)[0][0]

    keys = jax.random.split(jax.random.key(0), members)
    return jax.vmap(run)(next_states, cumulative, rewards, keys)
