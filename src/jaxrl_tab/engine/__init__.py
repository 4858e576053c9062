"""Runs a function of one MDP over a batch: cores or an accelerator, keys, chunks, progress."""

from jaxrl_tab.engine.keys import Stream, checked_key, derive, init_key, position, run_key, strides
from jaxrl_tab.engine.mapping import configure, count, map_members

__all__ = [
    "Stream",
    "checked_key",
    "configure",
    "count",
    "derive",
    "init_key",
    "map_members",
    "position",
    "run_key",
    "strides",
]
