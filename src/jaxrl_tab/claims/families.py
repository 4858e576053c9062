"""The random transitions and discounts of the MDP strategy."""

import math

import numpy as np

from jaxrl_tab.claims.draws import Draws, between, each, normalised
from jaxrl_tab.claims.genes import Table
from jaxrl_tab.envs import moves

_CONCENTRATIONS = {"dirichlet-0.05": 0.05, "dirichlet-0.3": 0.3, "dirichlet-1": 1.0}
FAMILIES = (*_CONCENTRATIONS, "garnet", "deterministic", "grid")
_SHARES = np.array([1, 1, 1, 1.5, 2.5, 1]) / 8
_MOST_SUCCESSORS = 4
_USUAL_DISCOUNTS = (0.5, 0.9, 0.99)


def transitions(draws: Draws, states: int, actions: int) -> Table:
    """`P[case, s, a, s']`, each from its family."""
    families = draws.rng.choice(len(FAMILIES), draws.count, p=_SHARES)
    names = np.array(FAMILIES)[families]
    if draws.families is None:
        draws.families = names
    concentrations = np.array([_CONCENTRATIONS.get(name, 1.0) for name in FAMILIES])[families]
    P = draws.dirichlet(concentrations, states, actions, states)
    # A Garnet row is a Dirichlet(1) row on a few of the states.
    successors = np.where(names == "deterministic", 1, states)
    few = draws.rng.integers(2, _MOST_SUCCESSORS, draws.count, endpoint=True)
    successors = np.where(names == "garnet", few, successors)
    ranks = draws.rng.permuted(np.broadcast_to(np.arange(states), P.shape), axis=-1)
    P = normalised(P * (ranks < each(successors, 3)))
    slips = draws.choose(0, 0.2, draws.rng.random(draws.count))
    P[names == "grid"] = _grids(slips[names == "grid"], states, actions)
    return P


def _grids(slips: Table, states: int, actions: int) -> Table:
    """The squarest grid of `states` cells; with two actions, they are right and left."""
    height = max(n for n in range(1, math.isqrt(states) + 1) if states % n == 0)
    next_states = moves.neighbours(height, states // height, moves.SLIPS, np)
    arrives = next_states[:, np.resize([1, 3, 2, 0], actions), :, None] == np.arange(states)
    P: Table = np.einsum("kc,kast->csat", moves.slip_probs(slips, np), arrives)
    return P


def discounts(draws: Draws, low: float, high: float) -> Table:
    """Uniform, log-uniform in the horizon, at an end of the range, or a usual one within it."""
    uniform = draws.rng.random(draws.count)
    by_horizon = 1 - (1 - low) ** (1 - uniform) * max(1 - high, 1e-6 * (high == 1)) ** uniform
    special = [low, high, *(x for x in _USUAL_DISCOUNTS if low < x < high)]
    drawn = between(low, high, uniform), by_horizon, draws.rng.choice(special, draws.count)
    return draws.choose(*drawn).clip(low, high)
