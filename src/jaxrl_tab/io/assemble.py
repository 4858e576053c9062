"""From a table of outcomes to an `MDP`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_tab.errors import InputError, ModelError
from jaxrl_tab.io.table import Column, Table, find_columns
from jaxrl_tab.mdp import MDP, Labels

if TYPE_CHECKING:
    import pandas as pd


def from_pandas(
    frame: "pd.DataFrame", discount: Any, *, normalize: bool = False, dtype: Any = None
) -> MDP:
    """A model from a table with one row for each outcome, under the rules of a CSV file.

    Named index levels count as columns, and an id may be any hashable value, such as a tuple.
    """
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"from_pandas needs a DataFrame, not {type(frame).__name__}")
    levels: list[Any] = [
        name for name in frame.index.names if name is not None and name not in frame
    ]
    series = [frame.index.get_level_values(name) for name in levels]
    series += [frame.iloc[:, i] for i in range(frame.shape[1])]  # type: ignore[misc]
    found = find_columns([*levels, *frame.columns], "the table")
    columns = {name: series[i].to_numpy() for name, i in found.items()}
    for name, column in columns.items():
        if column.dtype.kind not in "biufO":  # Dates, for one, keep their type only as objects.
            columns[name] = series[found[name]].astype(object).to_numpy()
    table = Table(columns, lambda row: f"row {frame.index[row : row + 1].tolist()[0]!r}")
    return from_table(table, discount, normalize=normalize, dtype=dtype)


def from_table(table: Table, discount: Any, *, normalize: bool, dtype: Any) -> MDP:
    """The model of `table`, with its labels."""
    from jaxrl_tab.io.ids import indexed

    if not len(table.columns["state"]):
        raise ModelError("there are no rows below the header")
    probability, reward = table.numbers("probability"), table.numbers("reward")
    for name, column, least in (("probability", probability, 0), ("reward", reward, -np.inf)):
        if not (column.min() >= least and column.max() < np.inf):
            row = np.argmin((column >= least) & (column < np.inf))
            raise table.fault(row, f"the {name} is {column[row]}")
    terminated = table.flags("terminated") if "terminated" in table.columns else None
    (state, next_state), states = indexed(table, "state", "next_state")
    (action,), actions = indexed(table, "action")
    model, models = None, None
    if "model" in table.columns:
        (model,), models = indexed(table, "model")
        if len(models) == 1:
            model, models = None, None
    labels = _Locating(states, actions, models)
    labels.table, labels.keys = table, [x for x in (model, state, action) if x is not None]
    mdp = MDP.from_outcomes(
        state,
        action,
        next_state,
        probability,
        reward,
        discount,
        terminated=terminated,
        model=model,
        num_states=len(states),
        num_actions=len(actions),
        normalize=normalize,
        dtype=dtype,
        labels=labels,
    )
    return mdp.replace(labels=Labels(states, actions, mdp.labels.models))


class _Locating(Labels):
    """Labels that add the first row of a state or a pair to the constructor's refusals."""

    table: Table
    keys: list[Column]

    def place(self, index: Sequence[int], *axes: str) -> str:
        words = super().place(index, *axes)
        if not axes:
            return words
        rows = np.all([key == i for key, i in zip(self.keys, index, strict=False)], 0)
        return f"{self.table.where(int(np.argmax(rows)))}: {words}"
