"""CPI, natural policy gradient and roll-out labels as one would write them without this library."""

import numba
import numpy as np


def numpy_iterations(P, R, discount, steps, improve):
    """The last policy of `policy = improve(policy, q)`, batched. It computes no occupancy."""
    batch, states, actions = R.shape
    policy, rows = np.full(R.shape, 1 / actions), P.reshape(batch, -1, states)
    for _ in range(steps):
        system = np.eye(states) - discount * (policy[:, :, None] @ P)[:, :, 0]
        v = np.linalg.solve(system, (policy * R).sum(-1, keepdims=True))
        policy = improve(policy, R + discount * (rows @ v).reshape(R.shape))
    return policy


def mixed(step_size, policy, q):
    """A step of CPI."""
    return (1 - step_size) * policy + step_size * np.eye(q.shape[-1])[q.argmax(-1)]


def tilted(exponent, policy, q):
    """A step of natural policy gradient."""
    weights = policy * np.exp(exponent * (q - q.max(-1, keepdims=True)))
    return weights / weights.sum(-1, keepdims=True)


@numba.njit(inline="always")
def _draw(cumulative, first, width):
    # Counting has no branch to mispredict, and beats a search that stops early.
    level, found = np.random.random(), 0
    for column in range(width - 1):
        found += cumulative[np.uint64(first + column)] < level
    return found


@numba.njit(parallel=True)
def numba_labels(next_states, cumulative, rewards, policy_sums, discount, samples):
    """Each member's mean roll-out label `[s, a]` at roll-in states, and its transitions."""
    members, states, actions, width = next_states.shape
    means, transitions = np.zeros((members, states, actions)), np.zeros(members)
    for member in numba.prange(members):
        moves, odds = next_states[member].ravel(), cumulative[member].ravel()
        pays, choices = rewards[member].ravel(), policy_sums[member].ravel()
        sums, counts, taken = np.zeros(states * actions), np.zeros(states * actions), 0
        for _ in range(samples):
            state = np.random.randint(states)
            before, after = np.random.geometric(1 - discount) - 1, np.random.geometric(1 - discount)
            for _ in range(before):
                pair = state * actions + _draw(choices, state * actions, actions)
                state = moves[pair * width + _draw(odds, pair * width, width)]
            labelled = pair = state * actions + np.random.randint(actions)
            label = pays[pair]
            for _ in range(after - 1):
                state = moves[pair * width + _draw(odds, pair * width, width)]
                pair = state * actions + _draw(choices, state * actions, actions)
                label += pays[pair]
            sums[labelled] += label
            counts[labelled] += 1
            taken += before + after
        means[member] = (sums / np.maximum(counts, 1)).reshape(states, actions)
        transitions[member] = taken
    return means, transitions
