"""The strategy for MDPs: several families, sizes and discounts."""

import dataclasses
import math
from typing import Any, ClassVar

import numpy as np

from jaxrl_tab import engine
from jaxrl_tab.claims.strategies import Block, Strategy, Table, between, interval, normalised
from jaxrl_tab.envs import moves
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP

SIZES = 5  # Each size is a program to compile, and compiling is most of the time of a check.
_ACTION_LEVELS = (1, 0, 0.25, 0.5, 1)  # The fewest states come with the most actions, too.
_CONCENTRATIONS = {"dirichlet-0.05": 0.05, "dirichlet-0.3": 0.3, "dirichlet-1": 1.0}
FAMILIES = (*_CONCENTRATIONS, "garnet", "deterministic", "grid")
_SHARES = np.array([1, 1, 1, 1.5, 2.5, 1]) / 8
_MOST_SUCCESSORS = 4
_USUAL_DISCOUNTS = (0.5, 0.9, 0.99)


@dataclasses.dataclass(frozen=True)
class MDPs(Strategy):
    """MDPs within ranges. A model `near` another takes the ranges that are `None` from it."""

    states: Any
    actions: Any
    discount: Any
    rewards: Any
    ending: bool
    is_model: ClassVar[bool] = True

    def size(self, level: int) -> tuple[int, int]:
        """The states and actions at one of the `SIZES` levels, from the fewest states up."""
        states, actions = self.states, self.actions
        return (
            round(states[0] * (states[1] / states[0]) ** (level / (SIZES - 1))),
            round(actions[0] + (actions[1] - actions[0]) * _ACTION_LEVELS[level]),
        )

    def accept(self, name: str, value: Any) -> MDP:
        if not isinstance(value, MDP) or value.batch_shape:
            raise InputError(f"{name} must be one MDP, not {value!r}")
        return value.astype(np.float64)

    def draw(self, block: Block, name: str) -> MDP:
        states, actions = block.sizes[name]
        families = block.rng.choice(len(FAMILIES), block.count, p=_SHARES)
        if block.families is None:
            block.families = np.array(FAMILIES)[families]
        parts = {"P": _transitions(block, families, states, actions)}
        if self.near is None:
            low, high = self.rewards
            parts["R"] = between(low, high, block.unit(states, actions))
            parts["discount"] = _discounts(block, *self.discount)
            parts["initial"] = block.simplex(states)
            parts |= _endings(block, states, actions) if self.ending else {}
        else:
            parts = self._beside(block, block.parts[self.near], parts["P"])
        block.parts[name] = parts
        options: dict[str, Any] = parts
        return MDP.from_dense(**options)

    def _reward_range(self, block: Block) -> Any:
        other: Any = block.strategies.get(self.near or "")
        return self.rewards or other._reward_range(block)

    def _beside(self, block: Block, first: dict[str, Table], P: Table) -> dict[str, Table]:
        """The `first` model with its transitions, its rewards or both moved, a little or a lot."""
        low, high = self._reward_range(block)
        R = between(low, high, block.unit(*first["R"].shape[1:]))
        same = block.rng.integers(6, size=block.count)
        changed = {}
        for index, (part, far) in enumerate({"P": P, "R": R}.items()):
            moved = block.choose(*[block.towards(first[part], far)] * 3, far)
            changed[part] = np.where(block.each(same == index, far.ndim - 1), first[part], moved)
        return first | changed | {"R": changed["R"].clip(low, high)}


def _transitions(block: Block, families: Table, states: int, actions: int) -> Table:
    """`P[case, s, a, s']`, each from its family."""
    names = np.array(FAMILIES)[families]
    concentrations = np.array([_CONCENTRATIONS.get(name, 1.0) for name in FAMILIES])[families]
    P = block.dirichlet(concentrations, states, actions, states)
    # A Garnet row is a Dirichlet(1) row on a few of the states.
    successors = np.where(names == "deterministic", 1, states)
    few = block.rng.integers(2, _MOST_SUCCESSORS, block.count, endpoint=True)
    successors = np.where(names == "garnet", few, successors)
    ranks = block.rng.permuted(np.broadcast_to(np.arange(states), P.shape), axis=-1)
    P = normalised(P * (ranks < block.each(successors, 3)))
    slips = block.choose(0, 0.2, block.rng.random(block.count))
    P[names == "grid"] = _grids(slips[names == "grid"], states, actions)
    return P


def _grids(slips: Table, states: int, actions: int) -> Table:
    """The squarest grid of `states` cells; with two actions, they are right and left."""
    height = max(n for n in range(1, math.isqrt(states) + 1) if states % n == 0)
    next_states = moves.neighbours(height, states // height, moves.SLIPS, np)
    arrives = next_states[:, np.resize([1, 3, 2, 0], actions), :, None] == np.arange(states)
    P: Table = np.einsum("kc,kast->csat", moves.slip_probs(slips, np), arrives)
    return P


def _discounts(block: Block, low: float, high: float) -> Table:
    """Uniform, log-uniform in the horizon, at an end of the range, or a usual one within it."""
    uniform = block.rng.random(block.count)
    by_horizon = 1 - (1 - low) ** (1 - uniform) * max(1 - high, 1e-6 * (high == 1)) ** uniform
    special = [low, high, *(x for x in _USUAL_DISCOUNTS if low < x < high)]
    drawn = between(low, high, uniform), by_horizon, block.rng.choice(special, block.count)
    return block.choose(*drawn).clip(low, high)


def _endings(block: Block, states: int, actions: int) -> dict[str, Table]:
    """Outcomes that end the episode, and terminal states other than state 0."""
    chance = block.rng.random(block.count) / 2
    terminated = block.rng.random((block.count, states, actions, states)) < block.each(chance, 3)
    terminal = block.rng.random((block.count, states)) < block.each(chance / 2, 1)
    return {"terminated": terminated, "terminal": terminal & (np.arange(states) > 0)}


def mdps(
    *,
    states: Any = None,
    actions: Any = None,
    discount: Any = None,
    rewards: Any = None,
    ending: bool = False,
    near: str | None = None,
) -> Strategy:
    """Dirichlet, Garnet, deterministic and grid MDPs, each with a start distribution of its own.

    A range is `(low, high)`, both included, or one number.

    Args:
        states: by default `(1, 12)`. At most five sizes are drawn, the ends among them.
        actions: by default `(2, 4)`.
        discount: by default `(0.01, 0.999)`.
        rewards: by default `(-1, 1)`. Many cases have every reward at an end of the range.
        ending: also draw terminal states and outcomes that end the episode.
        near: the name of another MDP argument. This one then has its size, discount, start and
            endings, and transitions and rewards that differ from it on a log-uniform scale.
    """
    if near is not None:
        if ending or any(x is not None for x in (states, actions, discount)):
            raise InputError(f"a model near {near!r} has that model's size, discount and endings")
        limits = None if rewards is None else interval("rewards", rewards)
        return MDPs(None, None, None, limits, False, near=near)
    return MDPs(
        _counts("states", (1, 12) if states is None else states),
        _counts("actions", (2, 4) if actions is None else actions),
        interval("discount", (0.01, 0.999) if discount is None else discount, 0, 1),
        interval("rewards", (-1, 1) if rewards is None else rewards),
        bool(ending),
    )


def _counts(name: str, ends: Any) -> tuple[int, ...]:
    return tuple(engine.count(name, end) for end in interval(name, ends))
