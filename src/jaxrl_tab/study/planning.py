"""Rehearses every configuration of a study, so that bad input is refused before any work."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrl_tab.engine import mapping
from jaxrl_tab.engine.mapping import Cost
from jaxrl_tab.errors import InputError
from jaxrl_tab.precision import float_dtype
from jaxrl_tab.study import digests, identity
from jaxrl_tab.study.chunks import Chunk
from jaxrl_tab.study.configs import Config, coordinates
from jaxrl_tab.study.families import Batch, Family
from jaxrl_tab.study.results import RESERVED, Layout
from jaxrl_tab.study.running import Runner


@dataclasses.dataclass(frozen=True)
class Plan:
    """A study that is ready to run: how, into what, and at what cost for one run of each kind."""

    runner: Runner
    layout: Layout
    costs: list[Cost]


def plan(configs: list[Config], key: Array, seeds: int, options: dict[str, Any]) -> Plan:
    """Check the study. `options` are further arguments of `run`."""
    tables = []
    for config in configs:
        with _blaming(config):
            tables.append(config.member_tables())
    runner = Runner(
        [config.algo for config in configs],
        [config.source for config in configs],
        tables,
        np.asarray(jax.random.key_data(key)),
        str(jax.random.key_impl(key)),
        options,
        mapping.settings(),
    )
    metrics = _named(options["metrics"])
    costs, kinds, described, traced = {}, {}, {}, {}  # type: ignore[var-annotated]
    families = {}
    # The configurations of one source go together, so that its first MDP is made once.
    order = {source: i for i, source in enumerate(dict.fromkeys(runner.sources))}
    for index, config in sorted(enumerate(configs), key=lambda x: order[x[1].source]):
        with _blaming(config):
            first = Chunk(index, range(1), range(1))
            mdps, own = runner.inputs(first)
            with mapping.rehearsal() as jobs:
                out = runner.call(first, mdps, own)
            costs[index] = Cost(*map(max, zip(*jobs, strict=True)))
            for name, records in out.metrics.items():
                kinds[name] = _common_kind(name, records, mdps.batch_shape, kinds.get(name))
            algo = config.algo.with_fields({x: own[x][0] for x in own}) if own else config.algo
            mdp = mdps[(0,) * len(mdps.batch_shape)] if mdps.batch_shape else mdps
            if config.source not in families:
                families[config.source] = _described(config.source, key)
            described[index] = {
                "algorithm": identity.describe(config.algo),
                "mdps": families[config.source],
                "code of": identity.user_code(algo, mdp, key, metrics, traced),
            }
    clock = "step" if options.get("episodes") is None else "episode"
    marks = np.asarray(out.steps)
    study = {
        "key": {"kind": runner.key_kind, "data": runner.key_data.tolist()},
        f"{clock}s": int(marks[-1]),
        "records": len(marks),
        "metrics": identity.describe(metrics),
        "dtype": None if options["dtype"] is None else float_dtype(options["dtype"]).name,
        "configs": _by_label(configs, described),
        "coordinates": coordinates(configs, [*RESERVED, *metrics]),
    }
    source = configs[0].source
    layout = Layout(study, (len(configs), source.count, seeds), clock, marks, kinds)
    return Plan(runner, layout, [costs[index] for index in range(len(configs))])


def with_digests(layout: Layout, source: Batch | Family) -> Layout:
    """`layout` for a store, which must know each MDP of a batch again."""
    if isinstance(source, Family):
        return layout
    return dataclasses.replace(layout, digests=digests.of_members(source.mdps))


@contextlib.contextmanager
def _blaming(config: Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{config.label}: {error}") from None


def _named(metrics: Any) -> dict[str, Any]:
    """The metrics by name. `run` checks what they are."""
    if isinstance(metrics, str):
        metrics = [metrics]
    if isinstance(metrics, list | tuple) and all(isinstance(name, str) for name in metrics):
        metrics = {name: name for name in metrics}
    if not metrics or not isinstance(metrics, Mapping):
        raise InputError(
            'a sweep keeps only metrics: give names such as ["v_error"], or a dict from names to '
            "functions (mdp, state)"
        )
    for name in metrics:
        if name in RESERVED or not re.fullmatch(r"(?!__|zarr\.json)\w[\w .+=()-]*", str(name)):
            raise InputError(f"a metric cannot be named {name!r}; choose another word")
    return dict(metrics)


def _common_kind(name: str, records: Any, batch: tuple[int, ...], others: Any) -> Any:
    """The type in which a metric is kept: a float, so that NaN can mark an unfinished run."""
    if not isinstance(records, np.ndarray) or records.dtype.kind not in "biuf":
        raise InputError(f"the metric {name} must be one array of real numbers")
    if math.prod(records.shape[: len(batch)]) > 1 or records.shape[len(batch)] > 1:
        raise InputError("the algorithm has a batch of tables that is not the batch of the MDPs")
    shape = records.shape[len(batch) + 1 :]
    if others is not None and others.shape != shape:
        raise InputError(
            f"the metric {name} has shape {shape[1:]} here and {others.shape[1:]} elsewhere in "
            "the study; reduce it to one shape"
        )
    narrow = records.dtype == np.float32 and (others is None or others.dtype == np.float32)
    return np.empty(shape, np.float32 if narrow else np.float64)


def _described(source: Batch | Family, key: Array) -> Any:
    if isinstance(source, Batch):
        return "a batch"
    return {"family": source.code(key), "settings": identity.describe(source.settings)}


def _by_label(configs: list[Config], described: dict[int, Any]) -> dict[str, Any]:
    labels = [config.label for config in configs]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({index})" for index, label in enumerate(labels)]
    return {label: described[index] for index, label in enumerate(labels)}
