"""Models with known answers, and plain NumPy references that share no code with the package."""

from pathlib import Path

import numpy as np
import pytest

import jaxrl_tab as jt

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public MDP tables are absent")

P = np.array([[[0.5, 0.5], [0, 1]], [[0.25, 0.75], [1, 0]]])
R = np.array([[1.0, 0], [2, 3]])
V_STAR = {
    0: np.array([1.0, 3]),
    0.9: np.array([470, 510]) / 29,
    0.99: np.array([49700, 50100]) / 299,
    0.999: np.array([4997000, 5001000]) / 2999,
    0.9999: np.array([499970000, 500010000]) / 29999,
}
LAYOUTS = ["dense", "successors"]


def build(layout, P, R, discount, **options):
    """The same dense arrays in either layout."""
    if layout == "dense":
        return jt.MDP.from_dense(P, R, discount, **options)
    next_states = np.broadcast_to(np.arange(np.shape(P)[-1]), np.shape(P))
    return jt.MDP.from_successors(next_states, P, R, discount, **options)


def model_m(discount=0.9, layout="dense", **options):
    return build(layout, P, R, discount, **options)


def random_arrays(seed, states, actions, batch=(), concentration=1.0):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(states, concentration), (*batch, states, actions))
    return P, rng.random((*batch, states, actions))


def chain(P, R, policy):
    """The transition matrix and the rewards of a policy."""
    policy = np.asarray(policy)
    if policy.ndim == 1:
        policy = np.eye(P.shape[1])[policy]
    return np.einsum("sa,sat->st", policy, P), (policy * np.where(policy > 0, R, 0)).sum(-1)


def numpy_policy_values(P, R, discount, policy):
    matrix, rewards = chain(P, R, policy)
    return np.linalg.solve(np.eye(len(P)) - discount * matrix, rewards)


def numpy_optimal_values(P, R, discount):
    policy = R.argmax(-1)
    while True:
        v = numpy_policy_values(P, R, discount, policy)
        q = R + discount * P @ v
        better = q.max(-1) > q[np.arange(len(P)), policy] + 1e-13 * abs(v).max()
        if not better.any():
            return v
        policy = np.where(better, q.argmax(-1), policy)
