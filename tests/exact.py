"""Discounted values in exact fractions, and the hard models that a certificate is tested on."""

from fractions import Fraction

import numpy as np

HARD_KINDS = ["random", "periodic", "classes", "tied", "ending", "deterministic", "corridor"]


def hard_model(kind, seed, states, actions):
    """Integer weights, rewards, and the outcomes that end the episode."""
    rng = np.random.default_rng(seed)
    shape, source, target = (states, actions, states), *np.ogrid[:states, :states]
    weights = rng.integers(1, 20, shape)
    rewards = rng.integers(-9, 10, shape[:2])
    ends = np.zeros(shape, bool)
    if kind == "periodic":
        weights *= ((target - source) % 3 == 1)[:, None]
    elif kind in ("classes", "tied"):
        weights *= (target % 3 == source % 3)[:, None]
        rewards = np.full(shape[:2], 7) if kind == "tied" else rewards
    elif kind == "ending":
        weights *= 1000
        ends = rng.random(shape) < 0.1
        weights[ends] = 1
    elif kind == "deterministic":
        weights = np.eye(states, dtype=int)[rng.integers(states, size=shape[:2])]
    elif kind == "corridor":
        weights *= (abs(target - source) <= 1)[:, None]
        rewards *= np.arange(states)[:, None] == states - 1
    return weights, rewards, ends


class ExactModel:
    """The model that integer weights stand for, with nothing rounded."""

    def __init__(self, weights, rewards, ends, discount):
        fractions = np.vectorize(lambda x: Fraction(str(x)), otypes=[object])
        self.P = fractions(weights * ~ends) / fractions(weights.sum(-1, keepdims=True))
        self.R, self.discount = fractions(rewards), Fraction(str(discount))

    def values(self, policy):
        """For integers `[s]`, or for integer weights `[s, a]`."""
        size = len(self.P)
        policy = np.eye(self.R.shape[1], dtype=int)[policy] if policy.ndim == 1 else policy
        policy = np.array([[Fraction(int(x), int(row.sum())) for x in row] for row in policy])
        chain = (policy[..., None] * self.P).sum(1)
        system = np.eye(size, dtype=int) - self.discount * chain
        rows = np.column_stack([system, (policy * self.R).sum(1)])
        for pivot in range(size):
            row = rows[pivot] / rows[pivot, pivot]
            rows = rows - np.outer(rows[:, pivot], row)
            rows[pivot] = row
        return rows[:, -1]

    def q(self, v):
        return self.R + self.discount * (self.P @ v)

    def optimal_values(self, policy):
        while ((q := self.q(v := self.values(policy))).max(-1) > v).any():
            policy = q.argmax(-1)
        return v


def distance(floats, fractions):
    return max(
        abs(Fraction(float(x)) - y) for x, y in zip(floats.flat, fractions.flat, strict=True)
    )
