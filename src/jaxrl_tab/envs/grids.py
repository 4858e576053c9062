"""Grid worlds from a text map, and the named ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl_tab.engine import count
from jaxrl_tab.envs import moves
from jaxrl_tab.envs.arguments import number, require_outcomes
from jaxrl_tab.errors import ModelError
from jaxrl_tab.mdp import MDP, Labels

_LEGEND = "'.' or 'F' floor, '#' wall, 'S' start, 'G' goal, 'H' pit, 'C' cliff"
_FOUR_ROOMS = """
    #############
    #S....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #.....#.....#
    ##.####.....#
    #.....###.###
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#....G#
    #############
"""


def gridworld(
    layout: str | Sequence[str],
    *,
    slip: float = 0.0,
    step_reward: float = 0.0,
    goal_reward: float = 1.0,
    pit_reward: float = -1.0,
    cliff_reward: float = -100.0,
    discount: Any = 0.99,
) -> MDP:
    """A grid world from a map, given as one text or as its rows.

    The cells are `.` or `F` floor, `#` wall, `S` start, `G` goal, `H` pit and `C` cliff. Entering a
    goal or a pit ends the episode, and entering a cliff returns to the start; each pays its own
    reward in place of `step_reward`. Episodes start uniformly on the `S` cells, or on the floor if
    there is none.

    The actions are up, right, down and left. A move goes as meant with probability `1 - slip` and
    to each side with `slip / 2`; at a wall or the edge it stays. The states are the cells other
    than walls, row by row, and `labels.states` has `row * width + column` for each.
    """
    grid, slip = _parse(layout), number("slip", slip, 0, 1)
    cells, directions = grid.ravel(), moves.SLIPS if slip else moves.SLIPS[:1]
    require_outcomes(directions.size * cells.size)
    places = np.flatnonzero(cells != "#")
    kinds, starts = cells[places], cells[places] == "S"
    height, width = grid.shape
    targets = moves.neighbours(height, width, directions).T[places]
    targets = np.where(cells[targets] == "#", places[:, None, None], targets)
    next_states = (np.cumsum(cells != "#", dtype=np.int32) - 1)[targets]
    pays = np.full(len(places), number("step_reward", step_reward))
    pays[kinds == "G"] = number("goal_reward", goal_reward)
    pays[kinds == "H"] = number("pit_reward", pit_reward)
    pays[kinds == "C"] = number("cliff_reward", cliff_reward)
    rewards = pays[next_states]
    if "C" in kinds:
        if starts.sum() != 1:
            raise ModelError(f"a map with a cliff needs one 'S' to return to, not {starts.sum()}")
        next_states[kinds[next_states] == "C"] = starts.argmax()
    return MDP.from_successors(
        next_states,
        np.broadcast_to(moves.slip_probs(slip)[: len(directions)], next_states.shape),
        rewards,
        discount,
        terminal=np.isin(kinds, list("GHC")),
        initial=starts / starts.sum() if starts.any() else None,
        labels=Labels(None if len(places) == len(cells) else places.tolist(), moves.ACTIONS),
    )


def _parse(layout: str | Sequence[str]) -> Any:
    """The characters `[row, column]` of a map."""
    lines = layout.splitlines() if isinstance(layout, str) else layout
    if not isinstance(lines, Sequence) or not all(isinstance(line, str) for line in lines):
        raise ModelError("a map must be a text, or a list of texts with one for each row")
    rows = [line.strip() for line in lines if line.strip()]
    for index, row in enumerate(rows):
        if unknown := set(row) - set(".F#SGHC"):
            column = min(map(row.index, unknown))
            raise ModelError(
                f"row {index}, column {column} of the map is {row[column]!r}; use {_LEGEND}"
            )
        if len(row) != len(rows[0]):
            raise ModelError(
                f"row {index} of the map has {len(row)} cells, but row 0 has {len(rows[0])}"
            )
    if not any(set(row) & set(".FS") for row in rows):
        raise ModelError(f"the map has no cell to stand on; use {_LEGEND}")
    return np.array(rows).view("U1").reshape(len(rows), -1)


def four_rooms(*, slip: float = 0.0, discount: Any = 0.99) -> MDP:
    """The 104 cells of Sutton, Precup and Singh (1999); the corner opposite the start pays 1."""
    return gridworld(_FOUR_ROOMS, slip=slip, discount=discount)


def corner_gridworld(size: int = 4, *, discount: Any = 1.0) -> MDP:
    """Example 4.1 of Sutton and Barto: each step pays -1, until the top left or bottom right."""
    size = count("size", size, 2)
    require_outcomes(4 * size**2)
    floor = "." * (size - 1)
    rows = ["G" + floor, *["." + floor] * (size - 2), floor + "G"]
    return gridworld(rows, step_reward=-1, goal_reward=-1, discount=discount)


def cliff_walking(
    height: int = 4, width: int = 12, *, slip: float = 0.0, discount: Any = 1.0
) -> MDP:
    """Example 6.6 of Sutton and Barto: from the bottom left to the bottom right, at -1 a step.

    The cells between the two are a cliff, which pays -100 and returns to the start.
    """
    height, width = count("height", height, 2), count("width", width, 2)
    require_outcomes(4 * height * width)
    rows = [*["." * width] * (height - 1), "S" + "C" * (width - 2) + "G"]
    return gridworld(rows, slip=slip, step_reward=-1, goal_reward=-1, discount=discount)


def jump_gridworld(*, discount: Any = 0.9) -> MDP:
    """Example 3.5 of Sutton and Barto: 5 by 5 cells, in which a move off the edge pays -1.

    Any action in cell (0, 1) pays 10 and jumps to (4, 1); any in (0, 3) pays 5 and jumps to (2, 3).
    """
    next_states = moves.neighbours(5, 5, moves.SLIPS[:1]).T
    rewards = np.where(next_states[..., 0] == np.arange(25)[:, None], -1, 0)
    next_states[1], rewards[1] = 21, 10
    next_states[3], rewards[3] = 13, 5
    probs, labels = np.ones(next_states.shape), Labels(actions=moves.ACTIONS)
    return MDP.from_successors(next_states, probs, rewards, discount, labels=labels)
