"""What makes two studies the same, as JSON, and words for how two differ."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrl_tab.algorithms.grid import is_plain, parts
from jaxrl_tab.engine.jobs import cached_job
from jaxrl_tab.mdp import MDP
from jaxrl_tab.precision import float64
from jaxrl_tab.running.run import split_numbers, with_numbers
from jaxrl_tab.study import digests

_SHOWN_DIFFERENCES = 4
_SHOWN_CHARACTERS = 80

# The code that was last seen for each algorithm and metrics, by their hash.
_last_seen: dict[int, dict[str, str]] = {}


def describe(value: Any) -> Any:
    """Settings as JSON. An array is known by its hash, and a function by `user_code`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or is_plain(value):
        return value
    if isinstance(value, np.ndarray | jax.Array):
        return digests.of_array(value)
    if isinstance(value, np.dtype | type):
        return getattr(value, "__name__", str(value))
    if isinstance(value, MDP):
        return digests.of_array(digests.of_members(value))
    fields = {name: describe(part) for name, part in parts(value).items()}
    if type(value) in (dict, list, tuple):
        return fields
    if not fields and not jax.tree_util.all_leaves([value]):
        fields = {"leaves": describe(jax.tree.leaves(value))}
    return "a function" if callable(value) and not fields else {"class": type(value).__name__} | fields


def _is_ours(value: Any) -> bool:
    if value is None or is_plain(value) or isinstance(value, np.ndarray | np.generic | jax.Array):
        return True
    own_class = type(value).__module__.startswith("jaxrl_tab.") or type(value) in (dict, list, tuple)
    return own_class and all(map(_is_ours, parts(value).values()))


def user_code(
    algo: Any, mdp: MDP, key: Array, metrics: Mapping[str, Any], known: dict[Any, dict[str, str]]
) -> dict[str, str]:
    """Hashes of the algorithm and the metrics on one MDP, where they are not the library's own.

    `known` has those of the study's other configurations, which may differ only in numbers.
    """
    functions = {name: metric for name, metric in metrics.items() if callable(metric)}
    ours = _is_ours(algo)
    if ours and not functions:
        return {}
    numbers, fixed = split_numbers(algo)

    def start(numbers: Any, mdp: MDP, key: Array) -> Any:
        return with_numbers(fixed, numbers).init(mdp, key)

    def advance(numbers: Any, mdp: MDP, key: Array) -> Any:
        algo, state = with_numbers(fixed, numbers), start(numbers, mdp, key)
        state = algo.bind(mdp)(state, key) if hasattr(algo, "bind") else algo.step(mdp, state, key)
        own = algo.metrics() if hasattr(algo, "metrics") else {}
        return state, [own[name](mdp, state) for name in own if name in metrics.values()]

    with float64():
        leaves, structure = jax.tree.flatten((numbers, mdp))
        kind = fixed, structure, tuple(map(jax.typeof, leaves)), tuple(functions.items())
        if kind not in known:
            code = {} if ours else {"the algorithm": digests.of_code(advance, numbers, mdp, key)}
            state = jax.eval_shape(start, numbers, mdp, key) if functions else None
            for name, metric in functions.items():
                code[f"the metric {name}"] = digests.of_code(metric, mdp, state)
            # A global variable has changed, and the compiled code still has its old value.
            if _last_seen.get(hash(kind), code) != code:
                cached_job.cache_clear()
            known[kind] = _last_seen[hash(kind)] = code
    return known[kind]


def differences(asked: Any, stored: Any) -> str:
    """The first ways in which two descriptions differ; empty if there is none."""
    found = list(_differences(json.loads(json.dumps(asked)), stored, ()))
    more = len(found) - _SHOWN_DIFFERENCES
    return "; ".join(found[:_SHOWN_DIFFERENCES] + [f"and {more} more"] * (more > 0))


def _differences(asked: Any, stored: Any, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(asked, dict) and isinstance(stored, dict):
        for name in asked | stored:
            if name in asked and name in stored:
                yield from _differences(asked[name], stored[name], (*path, name))
            else:
                where = "is not" if name in asked else "is only"
                yield f"{' / '.join((*path, name))} {where} in the store"
    elif asked != stored and json.dumps(asked) != json.dumps(stored):  # NaN equals NaN as text.
        here, there = (json.dumps(x)[:_SHOWN_CHARACTERS] for x in (asked, stored))
        yield f"{' / '.join(path)} is {here} here and {there} in the store"
