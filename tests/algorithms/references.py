"""Models and plain NumPy answers for the tests of the methods that keep a stochastic policy."""

import jax
import numpy as np

import jaxrl_tab as jt
from tests.models import chain, numpy_policy_values, random_arrays

KEY = jax.random.key(0)
DISCOUNT = 0.9
P, R = random_arrays(3, 5, 3, concentration=0.4)
START = np.array([0.6, 0.3, 0.1, 0, 0])
POLICY = np.random.default_rng(1).dirichlet(np.ones(3), 5)
UNIFORM = np.full((5, 3), 1 / 3)
ENDS = np.random.default_rng(2).random(P.shape) < 0.2


def model(ending=False, discount=DISCOUNT, rewards=R):
    """The shared model, and its chances of going on."""
    ends = {"terminated": ENDS} if ending else {}
    return jt.MDP.from_dense(P, rewards, discount, initial=START, **ends), P * ~(ENDS & ending)


def truth(policy, P=P, R=R, discount=DISCOUNT, start=START):
    """`v`, `q` and the occupancy."""
    v = numpy_policy_values(P, R, discount, policy)
    system = np.eye(len(P)) - discount * chain(P, R, policy)[0]
    return v, R + discount * P @ v, (1 - discount) * np.linalg.solve(system.T, start)


def _policy(mdp, state):
    return state.policy


def path(algo, mdp, steps, *names, **options):
    """The policy and the named metrics after each step, of the first seed."""
    metrics = {"policy": _policy} | {name: name for name in names}
    out = jt.run(algo, mdp, KEY, steps=steps, records=steps, metrics=metrics, **options)
    return {name: out.metrics[name].take(0, len(mdp.batch_shape)) for name in metrics}


def assert_mean(samples, expected, errors=4.5):
    """The mean along the first axis is within some standard errors of `expected`."""
    samples = np.asarray(samples, float)
    allowed = errors * samples.std(0) / np.sqrt(len(samples)) + 1e-9
    np.testing.assert_array_less(abs(samples.mean(0) - expected), allowed)
