"""The small MDPs that attain the bounds of the catalogue.

Unless noted, they are deterministic, start in state 0, and are meant for the policy that always
takes action 0. Where a tie is the point, `NUDGE` breaks it the way that hurts.
"""

from typing import Any

import numpy as np

from jaxrl_tab.mdp import MDP

NUDGE = 1e-6


def _deterministic(successors: Any, rewards: Any, discount: float, start: int = 0) -> MDP:
    states = np.eye(len(successors))
    return MDP.from_dense(states[successors], rewards, discount, initial=states[start])


def taking(*actions: int, among: int = 2) -> Any:
    """The policy that takes these actions, one for each state, as probabilities."""
    return np.eye(among)[list(actions)]


def bandit(discount: float) -> MDP:
    """Action 1 pays 1 and action 0 nothing. State 1, never reached, is a copy of state 0."""
    return _deterministic([[0, 0], [1, 1]], [[0, 1], [0, 1]], discount)


def leak(discount: float, rewards: Any = ((0.5, 1), (0.5, 0))) -> MDP:
    """Action 1 leaves state 0 for good."""
    return _deterministic([[0, 1], [1, 1]], rewards, discount)


def trap(discount: float, error: float) -> MDP:
    """`v* = 0`, but under the values `(error, -error)` it looks best to stay and pay for ever."""
    return leak(discount, [[-2 * discount * error * (1 - NUDGE), 0], [0, 0]])


def toggle(discount: float) -> MDP:
    """Each state pays for the action that changes the state."""
    return _deterministic([[0, 1], [1, 0]], [[0, 1], [1, 0]], discount)


def gate(discount: float, nudge: float = NUDGE) -> MDP:
    """For a discount up to 1/2: a first step that opens the way to a toggle."""
    rewards = [[discount / (1 - discount), nudge], [0, 1], [1, 0]]
    return _deterministic([[1, 2], [1, 2], [2, 1]], rewards, discount)


def _corridor(rewards: Any, discount: float) -> MDP:
    """Action 0 stays and action 1 steps towards state 0, from a start at the far end."""
    steps = [[state, max(state - 1, 0)] for state in range(len(rewards))]
    return _deterministic(steps, rewards, discount, start=-1)


def chain(discount: float, states: int = 3) -> MDP:
    """Only state 0 pays, and policy iteration learns that one state at a time."""
    return _corridor([[1, 1]] + [[0, 0]] * (states - 1), discount)


def api_chain(discount: float, error: float, states: int) -> MDP:
    """`v* = 0`, and errors of this size can talk policy `k` into staying in state `k`."""
    costs = 2 * discount * error * (1 - discount ** np.arange(states)) / (1 - discount)
    nudged = costs * (1 - NUDGE * np.arange(states))
    return _corridor(np.stack([-nudged, np.zeros(states)], 1), discount)


def stairs() -> MDP:
    """Policy iteration tries all four actions of state 0 in turn. Its moves are random."""
    stay = np.array([[0, 0, 0.5, 1], [0, 0, 0, 0]])
    return MDP.from_dense(np.stack([stay, 1 - stay], -1), [[0, 1, 0.7, 0.15], [0] * 4], 0.9)


def aliased(discount: float) -> MDP:
    """From a uniform start, the best action is the one that the other state would not take."""
    return _deterministic([[0, 1], [0, 1]], [[0, 1], [1, 0]], discount).replace(initial=[0.5, 0.5])
