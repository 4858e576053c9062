"""`Log`: recorded transitions, from `simulate` or from a user's table."""

import re
from collections.abc import Hashable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.checks import Checker, entry
from jaxrl_tab.mdp.policies import joint_batch

_REQUIRED = ("state", "action", "reward", "next_state")
_OPTIONAL = ("terminated", "truncated", "probability", "episode")
# Ignoring one of these would change the result, and "done" may or may not include a time limit.
_LOOKALIKES = {
    "terminated": r"(is_)?(done|termin|end(s|ed)?$)",
    "truncated": r"(is_)?(trunc|time_?(out|limit))",
    "probability": r"(\w+_)?(prob(s|abilit(y|ies))?|propensit\w+)$",
    "episode": r"(episode|trajectory)(s|_id|_index|_number)?$",
}


class Log(NamedTuple):
    """Transitions in the order that they happened, with one axis for the rows after any batch.

    Make one with `Log.of` or `Log.from_table`. Every episode's last row is `terminated` or
    `truncated`. `probabilities` are the behaviour's, of the actions taken, or `None`.
    """

    states: Any
    actions: Any
    rewards: Any
    next_states: Any
    terminated: Any
    truncated: Any
    probabilities: Any = None

    @classmethod
    def of(cls, trajectories: Any) -> "Log":
        """The result of `simulate` as one log for each MDP, with its seeds end to end."""
        if isinstance(trajectories, Log):
            return trajectories
        log = cls(*(getattr(trajectories, name) for name in cls._fields))
        steps = log.states.shape[-1]
        log = log._replace(truncated=(log.truncated | (np.arange(steps) == steps - 1)))
        log = log._replace(truncated=log.truncated & ~log.terminated)
        return cls(*(x if x is None else x.reshape(*x.shape[:-2], -1) for x in log))

    @classmethod
    def from_table(cls, table: Any, mdp: MDP | None = None) -> "Log":
        """Read a pandas table or a dict of columns, with a row for each transition, in order.

        The columns are `state`, `action`, `reward` and `next_state`, and optionally `terminated`,
        `truncated`, `probability` and `episode`, in any letter case. States and actions are the
        labels of `mdp`, if it has any, or else indices. With `episode`, the rows of several
        may be mixed. Without it, one is also cut where a row does not start where the last led.
        """
        columns = _columns(table)
        labels = getattr(mdp, "labels", None)
        states, next_states = (
            _indices(name, columns[name], labels and labels.states)
            for name in ("state", "next_state")
        )
        actions = _indices("action", columns["action"], labels and labels.actions)
        check, none = Checker(error=InputError), np.zeros(len(states), bool)
        ended, cut = (
            check.flags(name, columns.get(name, none), none.shape, "row")
            for name in ("terminated", "truncated")
        )
        rewards, chances = (
            check.array(name, columns[name]).astype(float) if name in columns else None
            for name in ("reward", "probability")
        )
        log = cls(states, actions, rewards, next_states, ended, cut, chances)
        if mdp is not None:
            # Checked in the table's own order, so that a message names the right row.
            ended = log.checked(mdp).terminated.reshape(-1, len(states)).all(0)
        return _in_episodes(log._replace(terminated=ended), columns.get("episode"))

    def checked(self, mdp: MDP) -> "Log":
        """The log in the types that a learner reads, if it fits `mdp`."""
        check = Checker(self, mdp._allowed, mdp._terminal, labels=mdp.labels, error=InputError)
        xp, shape = check.xp, np.shape(self.states)
        if not shape or not shape[-1] or any(np.shape(x) != shape for x in self if x is not None):
            raise InputError("a log needs at least one row, and columns of one shape")
        batch = joint_batch(mdp, log=shape[:-1])
        log = Log(*(x if x is None else check.array("a log", x) for x in self))

        def refuse(faults: Any, name: str, column: Any, reason: str) -> None:
            def describe(at: tuple[int, ...]) -> str:
                where = f"{check.place(at[:-1])}row {at[-1]} of the log"
                return f"{where} has the {name} {entry(column, at)}, {reason}"

            check.refuse(faults, 1, describe)

        for name, column, size in (
            ("state", log.states, mdp.num_states),
            ("next state", log.next_states, mdp.num_states),
            ("action", log.actions, mdp.num_actions),
        ):
            faults = ~((column >= 0) & (column < size) & (column % 1 == 0))
            refuse(faults, name, column, f"but they run from 0 to {size - 1}")
        refuse(~xp.isfinite(log.rewards), "reward", log.rewards, "which is not finite")
        if (chances := log.probabilities) is not None:
            reason = "but that of an action that was taken is above 0 and at most 1"
            refuse(~((chances > 0) & (chances <= 1 + 1e-6)), "probability", chances, reason)
        states, actions, next_states = (x.astype(np.int32) for x in (*log[:2], log.next_states))
        log = Log(states, actions, log.rewards * 1.0, next_states, *log[4:])
        if mdp._allowed is not None:
            allowed = log.lookup(xp.asarray(mdp._allowed).swapaxes(-1, -2), batch, xp)
            refuse(~allowed, "action", actions, "which its state does not allow")
        last = np.arange(shape[-1]) == shape[-1] - 1
        ended = log.terminated.astype(bool)
        if mdp._terminal is not None:
            ended = ended | _entries(xp.asarray(mdp._terminal), next_states, batch, xp)
        cut = log.truncated.astype(bool) | last | (next_states != xp.roll(states, -1, -1))
        log = log._replace(terminated=ended, truncated=cut & ~ended)
        return Log(*(x if x is None else xp.broadcast_to(x, ended.shape) for x in log))

    def lookup(self, table: Any, batch: tuple[int, ...], xp: Any) -> Any:
        """The entry of `table[..., s, a]` for each row."""
        pairs = self.states * table.shape[-1] + self.actions
        return _entries(table.reshape(*table.shape[:-2], -1), pairs, batch, xp)


def _in_episodes(log: Log, episodes: Any) -> Log:
    """The log with the rows of each episode together, and the last of each marked."""
    import pandas as pd

    rows, last = np.arange(len(log.states)), np.zeros(len(log.states), bool)
    if episodes is not None:
        numbers = pd.factorize(episodes, use_na_sentinel=False)[0]
        rows = np.argsort(numbers, kind="stable")
        log = Log(*(x if x is None else x[rows] for x in log))
        last[:-1] = np.diff(numbers[rows]) != 0
    last[-1] = True
    jumps = (log.next_states != np.roll(log.states, -1)) & ~(last | log.terminated | log.truncated)
    if episodes is not None and jumps.any():
        raise InputError(
            f"row {rows[jumps.argmax() + 1]} of the log does not start where the last row of its "
            "episode led; sort each episode by time, and mark any gap in it as truncated"
        )
    return log._replace(truncated=(log.truncated | last | jumps) & ~log.terminated)


def _entries(table: Any, index: Any, batch: tuple[int, ...], xp: Any) -> Any:
    wide = (xp.broadcast_to(x, (*batch, x.shape[-1])) for x in (table, index))
    return xp.take_along_axis(*wide, -1)


def _columns(table: Any) -> dict[str, Any]:
    if not hasattr(table, "items"):
        raise InputError(
            f"a log is read from a pandas table or a dict of columns, not {type(table).__name__}"
        )
    columns: dict[str, Any] = {}
    unread = {}
    for title, column in table.items():
        name = str(title).strip().lower().replace(" ", "_")
        if name in columns:
            raise InputError(f"the table has two columns for {name}")
        if name in _REQUIRED + _OPTIONAL:
            columns[name] = np.asarray(column)
        elif wanted := next((x for x, like in _LOOKALIKES.items() if re.match(like, name)), None):
            unread[wanted] = title
    for wanted, title in unread.items():
        if wanted not in columns:
            raise InputError(
                f"rename the column {title!r} to {wanted}, if it says that, or drop it"
            )
    if missing := [name for name in _REQUIRED if name not in columns]:
        raise InputError(f"the table has no column {missing[0]}; it needs {', '.join(_REQUIRED)}")
    shapes = {column.shape for column in columns.values()}
    if len(shapes) > 1 or columns["state"].ndim != 1 or not columns["state"].size:
        raise InputError("the table needs at least one row, and columns of one length")
    return columns


def _indices(name: str, column: Any, labels: Sequence[Hashable] | None) -> Any:
    """The index of each label in a column."""
    import pandas as pd

    # Whole numbers can only be indices if no label is a number.
    if labels is not None and (
        column.dtype.kind not in "iu" or any(isinstance(x, Number) for x in labels)
    ):
        found = pd.Index(list(labels), tupleize_cols=False).get_indexer(pd.Index(column))
        reason = "which the MDP does not have"
    else:
        numbers = pd.to_numeric(pd.Series(column), errors="coerce").to_numpy(float)
        found = np.where(
            (numbers >= 0) & (numbers < 2**31) & (np.floor(numbers) == numbers), numbers, -1
        )
        reason = "which is not an index; to read labels, pass the MDP that has them"
    if (found < 0).any():
        row = int(np.argmax(found < 0))
        raise InputError(f"row {row} of the log has the {name} {column.tolist()[row]!r}, {reason}")
    return found.astype(np.int32)
