"""A user's own algorithm that draws from its keys, and small models to run it on."""

from typing import NamedTuple

import jax

import jaxrl_tab as jt

KEY = jax.random.key(3)
SIZES = {"num_states": 5, "num_actions": 2, "branching": 2}


class State(NamedTuple):
    v: jax.Array


class Noisy(NamedTuple):
    rate: float
    noise: float = 0.1

    def init(self, mdp, key):
        return State(jax.random.uniform(key, (mdp.num_states,)))

    def step(self, mdp, state, key):
        target = jt.ops.bellman(mdp, state.v) + self.noise * (jax.random.uniform(key) - 0.5)
        return State(state.v + self.rate * (target - state.v))


def garnets(count, **settings):
    return jt.envs.garnet(KEY, **SIZES | settings, batch=count)
