"""A user's own algorithm that draws from its keys, and small models to run it on."""

import functools
from typing import NamedTuple

import jax
import numpy as np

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


ALGORITHMS = {"noisy": Noisy(jt.grid(0.25, 0.5)), "quiet": Noisy(0.5, 0.0)}
OPTIONS = {"steps": 20, "seeds": 2, "records": 4, "metrics": ["v_error"]}


def study(mdps=None, algorithms=ALGORITHMS, key=KEY, **options):
    """Three configurations on six MDPs, by default in nine chunks of one shape."""
    mdps = jt.family(jt.envs.garnet, 6, **SIZES) if mdps is None else mdps
    return jt.sweep(algorithms, mdps, key, **OPTIONS | {"chunk_size": 4} | options)


def by_run(algo, mdps, **options):
    return jt.run(algo, mdps, KEY, **OPTIONS | options).metrics["v_error"]


@functools.cache
def undisturbed():
    """The metric of `study()`, from one call of `run` for each configuration."""
    each = Noisy(0.25), Noisy(0.5), Noisy(0.5, 0.0)
    return np.array([by_run(algo, garnets(6)) for algo in each])


def assert_finished(dataset):
    assert dataset["done"].all() and not dataset["diverged"].any()
    np.testing.assert_array_equal(dataset["v_error"], undisturbed())
