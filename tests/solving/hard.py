"""Small models with awkward structure, and exact answers in fractions and by linear programming."""

import functools
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

import jaxrl_tab as jt

COUNT, STATES, ACTIONS = 1000, 6, 3


class Models(NamedTuple):
    """Whole-number weights `[m, s, a, s']`, so that every probability is a known fraction."""

    weights: np.ndarray
    ends: np.ndarray
    rewards: np.ndarray
    mask: np.ndarray

    @property
    def probs(self):
        return self.weights / self.weights.sum(-1, keepdims=True)

    @property
    def going_on(self):
        return np.where(self.ends, 0, self.probs)

    def member(self, index):
        return Models(*(x[index] for x in self))

    def build(self, discount=1.0):
        return jt.MDP.from_dense(
            self.probs, self.rewards, discount, terminated=self.ends, action_mask=self.mask
        )


@functools.cache
def hard_models(seed, ending):
    """Sparse, deterministic, periodic and split models with masks; `ending` is a share of ends."""
    rng = np.random.default_rng(seed)
    shape = (COUNT, STATES, ACTIONS, STATES)
    here, there = np.arange(STATES)[:, None, None], np.arange(STATES)
    patterns = [
        here + there >= 0,
        (here + there) % 2 == 1,
        there % 3 == (here + 1) % 3,
        (there // 2 == here // 2) | (here < 2),
        abs(there - here) <= 1,
    ]
    possible = np.stack(patterns)[rng.integers(len(patterns), size=COUNT)]
    rank = (rng.random(shape) + ~possible).argsort().argsort()
    support = possible & (
        rank < rng.integers(1, rng.integers(2, 5, (COUNT, 1, 1, 1)), (*shape[:3], 1))
    )
    weights = support * rng.integers(1, 4, shape)
    weights[::7] **= 6  # Rare outcomes make for slow chains.
    mask = rng.random(shape[:3]) < rng.choice([0.3, 0.7, 1], (COUNT, 1, 1))
    mask |= np.arange(ACTIONS) == rng.integers(ACTIONS, size=(COUNT, STATES, 1))
    ends = support & (rng.random(shape) < ending * rng.choice([0, 1, 1, 2], (COUNT, 1, 1, 1)))
    ties = rng.integers(-2, 3, shape[:3]) * (rng.random(shape[:3]) < 0.6)
    rewards = np.where(rng.random((COUNT, 1, 1)) < 0.5, ties, rng.normal(size=shape[:3]))
    return Models(weights, ends, rewards, mask)


def padded(rows):
    """The batch shape of `hard_models`, to reuse its compiled code, filled with one small model.

    `rows[s][a]` is `(reward, {next state or "end": weight})`. The other states copy state 0.
    """
    weights, rewards = np.ones((STATES, ACTIONS, STATES), int), np.zeros((STATES, ACTIONS))
    ends, mask = np.zeros(weights.shape, bool), np.zeros(rewards.shape, bool)
    for s, actions in enumerate(rows + rows[:1] * (STATES - len(rows))):
        for a, (reward, outcomes) in enumerate(actions):
            weights[s, a], rewards[s, a], mask[s, a], ends[s, a, -1] = 0, reward, True, True
            for to, weight in outcomes.items():
                weights[s, a, -1 if to == "end" else to] = weight
    return Models(*(np.broadcast_to(x, (COUNT, *x.shape)) for x in (weights, ends, rewards, mask)))


def fractions(x):
    return np.vectorize(Fraction, [object])(np.asarray(x).tolist())


def exact_chain(model, policy):
    """The matrix and the rewards of a policy of either kind, in fractions."""
    shares = fractions(np.eye(ACTIONS)[policy] if policy.ndim == 1 else policy)
    shares = shares / shares.sum(-1, keepdims=True)
    probs = fractions(model.weights * ~model.ends) / fractions(model.weights.sum(-1))[..., None]
    return (shares[..., None] * probs).sum(1), (shares * fractions(model.rewards)).sum(1)


def exact_gain_and_bias(matrix, rewards):
    """Solve `(I - P) g = 0`, `g + (I - P) h = r`, `h + (I - P) w = 0`, which fix `g` and `h`."""
    n = len(rewards)
    one, zero = fractions(np.eye(n)), fractions(np.zeros((n, n)))
    gap = one - matrix
    system = np.block([[zero, zero, gap], [zero, gap, one], [gap, one, zero]])
    system = np.column_stack([system, np.concatenate([zero[0], rewards, zero[0]])])
    x, free = np.zeros(3 * n, object), list(range(3 * n))
    pivots = {}
    for column in range(3 * n):
        if (row := next((r for r in free if system[r, column]), None)) is not None:
            free.remove(row)
            pivots[column], system[row] = row, system[row] / system[row, column]
            for other in np.flatnonzero(system[:, column]):
                if other != row:
                    system[other] = system[other] - system[other, column] * system[row]
    for column, row in pivots.items():
        x[column] = system[row, -1]
    return x[2 * n :], x[n : 2 * n]


def _pair_rows(model):
    """`I - P`, the indicator of the state, and the reward, for each allowed pair."""
    own = np.broadcast_to(np.eye(STATES)[:, None], model.weights.shape)[model.mask]
    return own - model.going_on[model.mask], own, model.rewards[model.mask]


def lp_total(model):
    """The least `v >= r + P v` that is not negative where one can rest; `None` if there is none."""
    resting = np.ones(STATES, bool)
    for _ in range(STATES):
        resting = (model.mask & (model.rewards == 0) & (model.going_on @ ~resting == 0)).any(-1)
    gap, _, rewards = _pair_rows(model)
    limits = [(0 if rests else None, None) for rests in resting]
    return linprog(np.ones(STATES), -gap, -rewards, bounds=limits, method="highs").x


def lp_gains(model):
    """The least `g >= P g` with `g + h >= r + P h` for some `h`: the multichain program."""
    gap, own, rewards = _pair_rows(model)
    rows, limits = np.block([[gap, 0 * gap], [own, gap]]), np.r_[0 * rewards, rewards]
    cost = np.repeat([1, 0], STATES)
    return linprog(cost, -rows, -limits, bounds=(None, None), method="highs").x[:STATES]
