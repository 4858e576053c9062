"""The configurations of a study: each algorithm and family, with one value from each grid."""

import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_tab.algorithms.base import Algorithm
from jaxrl_tab.algorithms.grid import Choices, expand, is_plain, parts
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.precision import is_traced
from jaxrl_tab.study.families import Batch, Family


@dataclasses.dataclass(frozen=True, eq=False)
class Config:
    """One algorithm on one set of MDPs, and the choices that led to them."""

    name: str
    algo: Any
    source: Batch | Family
    choices: Choices
    source_choices: Choices

    @property
    def label(self) -> str:
        """Words for it, such as "q step_size=0.1"."""
        chosen = [*self.choices.items(), *self.source_choices.items()]
        return " ".join([self.name, *(f"{'.'.join(path)}={x}" for path, x in chosen if path)])

    def member_tables(self) -> dict[str, Any]:
        """The algorithm's arrays that have an entry for each MDP, with one flat batch axis."""
        if not (isinstance(self.algo, Algorithm) and isinstance(self.source, Batch)):
            return {}
        batch, tables = self.source.mdps.batch_shape, {}
        for name, (checked, rank) in self.algo.tables(self.source.mdps).items():
            leads = [x.shape[: x.ndim - rank] for x in jax.tree.leaves(checked)]
            if not any(leads):
                continue
            if any(np.broadcast_shapes(lead, batch) != batch for lead in leads):
                raise InputError(f"{name} has a batch of its own; give its members as a grid")
            # Checking a policy rescales it, which must happen once, as in one call of `run`.
            given = np.asarray(getattr(self.algo, name)) if hasattr(checked, "shape") else checked
            tables[name] = jax.tree.map(functools.partial(_flat, batch, rank), given)
        return tables


def _flat(batch: tuple[int, ...], rank: int, table: Any) -> Any:
    within = table.shape[table.ndim - rank :]
    return np.broadcast_to(table, batch + within).reshape(-1, *within)


def configurations(algorithms: Any, mdps: Any) -> list[Config]:
    """Every configuration: by algorithm, then by its grids, then by the grids of the family."""
    sources = _sources(mdps)
    return [
        Config(name, algo, source, choices, source_choices)
        for name, swept in _by_name(algorithms).items()
        for choices, algo in expand(swept)
        for source_choices, source in sources
    ]


def _by_name(algorithms: Any) -> Mapping[str, Any]:
    if not isinstance(algorithms, Mapping):
        several = type(algorithms) in (list, tuple)
        listed = algorithms if several else [algorithms]
        algorithms = {type(algo).__name__: algo for algo in listed}
        if len(algorithms) < len(listed):
            raise InputError("two algorithms are of one class; name them in a dict")
    if not algorithms or not all(isinstance(name, str) for name in algorithms):
        raise InputError('algorithms must be a dict with names, such as {"vi": ValueIteration()}')
    named: Mapping[str, Any] = algorithms
    return named


def _sources(mdps: Any) -> list[tuple[Choices, Batch | Family]]:
    source = Batch(mdps, {}) if isinstance(mdps, MDP) else mdps
    if not isinstance(source, Batch | Family):
        raise InputError(
            "mdps must be an MDP, a batch (stack joins several) or a family, such as "
            f"family(envs.garnet, 1000, ...), not {type(mdps).__name__}"
        )
    if is_traced(mdps):
        raise InputError("sweep needs concrete MDPs; inside jit, vmap or grad, use run")
    return [(choices, source.with_settings(given)) for choices, given in expand(source.settings)]


def coordinates(configs: list[Config], taken: Collection[str]) -> dict[str, list[Any]]:
    """The name and each swept value, for every configuration; `None` where it has no such field.

    A name that is `taken`, or that the family shares with an algorithm, gets a prefix.
    """
    columns: dict[str, list[Any]] = {"algorithm": [config.name for config in configs]}

    def add(prefix: str, path: tuple[str, ...], column: list[Any]) -> None:
        name = "_".join(path) or "variant"
        while name in columns or name in taken:
            name = f"{prefix}_{name}"
        columns[name] = column

    for path in dict.fromkeys(path for config in configs for path in config.choices):
        add("algorithm", path, [x.choices.get(path, _plain_part(x.algo, path)) for x in configs])
    for path in dict.fromkeys(path for config in configs for path in config.source_choices):
        add("mdp", path, [config.source_choices.get(path) for config in configs])
    return columns


def _plain_part(value: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        value = parts(value).get(name)
    return value if is_plain(value) else None


def column_array(column: list[Any]) -> Any:
    """Numbers with NaN for `None`; or else objects, with "" for it."""
    if any(isinstance(x, str) for x in column):
        return np.array(["" if x is None else x for x in column], object)
    return np.array([math.nan if x is None else x for x in column])
