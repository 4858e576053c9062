"""The geometry that every grid shares. Cell `(row, column)` is number `row * width + column`."""

from typing import Any

import numpy as np

ACTIONS = ("up", "right", "down", "left")
_ROW_STEP, _COLUMN_STEP = np.array([[-1, 0, 1, 0], [0, 1, 0, -1]], np.int32)
# The direction `[k, a]` of each outcome: as meant, and to either side.
SLIPS = (np.arange(4) + np.array([[0], [-1], [1]])) % 4


def neighbours(height: int, width: int, directions: Any, xp: Any = np) -> Any:
    """The cell `[*directions.shape, cell]` that a move leads to; at the edge it stays."""
    row = xp.arange(height, dtype=np.int32)[:, None] + _ROW_STEP[directions][..., None, None]
    column = xp.arange(width, dtype=np.int32) + _COLUMN_STEP[directions][..., None, None]
    cells = row.clip(0, height - 1) * width + column.clip(0, width - 1)
    return cells.reshape(*directions.shape, height * width)


def slip_probs(slip: Any, xp: Any = np) -> Any:
    """The chance `[k]` of each row of `SLIPS`."""
    return xp.stack([1 - slip, slip / 2, slip / 2])
