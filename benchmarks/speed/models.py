"""Benchmark models as NumPy arrays, so that every library starts from the same numbers."""

from typing import NamedTuple

import numpy as np

import jaxrl_tab as jt


class Arrays(NamedTuple):
    """A batch: `probs` and `next_states` are `[b, s, a, k]`; no `next_states` means dense."""

    next_states: np.ndarray | None
    probs: np.ndarray
    rewards: np.ndarray

    def build(self, discount: float) -> jt.MDP:
        """The batch as an `MDP`."""
        if self.next_states is None:
            return jt.MDP.from_dense(self.probs, self.rewards, discount)
        return jt.MDP.from_successors(*self, discount)


def dense(rng, batch, states, actions):
    """Dirichlet(1) rows and uniform rewards."""
    probs = rng.standard_exponential((batch, states, actions, states))
    probs /= probs.sum(-1, keepdims=True)
    return Arrays(None, probs, rng.random((batch, states, actions)))


def garnet(rng, batch, states, actions, branching=4):
    """Distinct random successors with Dirichlet(1) weights, and uniform rewards."""
    shape = (batch, states, actions, branching)
    next_states = np.sort(rng.integers(states - branching + 1, size=shape)) + np.arange(branching)
    return Arrays(next_states, rng.dirichlet(np.ones(branching), shape[:3]), rng.random(shape[:3]))


def grid(rng, batch, side):
    """Moves go as meant with 0.8 and to each side with 0.1; a cell pays a uniform to the 8th."""
    row, column = np.divmod(np.arange(side**2), side)
    moves = np.stack(
        [
            (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
            for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1))
        ],
        axis=-1,
    )
    next_states = np.stack([np.roll(moves, turn, -1) for turn in (0, 1, -1)], axis=-1)
    rewards = np.repeat(rng.random((batch, side**2, 1)) ** 8, 4, -1)
    return _repeated(next_states, [0.8, 0.1, 0.1], rewards)


def maze(rng, batch, side):
    """A slippery grid that costs 1 a step, until the last corner, which absorbs."""
    next_states, probs, rewards = grid(rng, batch, side)
    next_states[:, -1], rewards[:, :-1], rewards[:, -1] = side**2 - 1, -1, 0
    return Arrays(next_states, probs, rewards)


def repair(rng, batch, states):
    """A machine wears by up to two levels a step and costs more to run, until it is replaced."""
    wear = np.arange(states)
    worn = (wear[:, None] + np.arange(3)).clip(0, states - 1)
    next_states = np.stack([worn, np.broadcast_to(worn[0], worn.shape)], 1)
    costs = np.stack(
        np.broadcast_arrays(wear / states, states / 20 * (1 + rng.random((batch, 1)))), -1
    )
    return _repeated(next_states, [0.35, 0.6, 0.05], -costs)


def ring(rng, batch, states):
    """A periodic chain: each action moves one or three states on, with its own odds."""
    next_states = (np.arange(states)[:, None, None] + np.array([[1, 3], [1, 3]])) % states
    return _repeated(next_states, [[0.9, 0.1], [0.6, 0.4]], rng.random((batch, states, 2)))


def queue(rng, batch, states):
    """A birth-death chain: faster service costs more, and so does a longer queue."""
    length = np.arange(states)
    next_states = (length[:, None, None] + np.tile([1, -1], (3, 1))).clip(0, states - 1)
    costs = length[:, None] / states + rng.random((batch, 1, 1)) * [0, 0.1, 0.3]
    return _repeated(next_states, [[0.55, 0.45], [0.5, 0.5], [0.4, 0.6]], -costs)


def river(rng, batch, states):
    """A corridor: drifting left is safe, and swimming right reaches the one large reward."""
    place = np.arange(states)[:, None, None]
    next_states = (place + np.tile([-1, 0, 1], (2, 1))).clip(0, states - 1)
    rewards = np.zeros((batch, states, 2))
    rewards[:, 0, 0], rewards[:, -1, 1] = 0.005, 1 + rng.random(batch)
    return _repeated(next_states, [[1, 0, 0], [0.05, 0.6, 0.35]], rewards)


def closed_classes(rng, batch, states, classes=4):
    """Several Garnets side by side, with no way from one to another."""
    size = states // classes
    parts = [garnet(rng, batch, size, 4) for _ in range(classes)]
    parts = [part._replace(next_states=part.next_states + i * size) for i, part in enumerate(parts)]
    return Arrays(*(np.concatenate(arrays, 1) for arrays in zip(*parts, strict=True)))


def _repeated(next_states, probs, rewards):
    shape = (len(rewards), *next_states.shape)
    return Arrays(*(np.broadcast_to(x, shape).copy() for x in (next_states, probs)), rewards)
