"""The cases of a claim, in blocks of a fixed size so that one compiled program serves them all."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxrl_tab import engine, memory
from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.models import SIZES, MDPs
from jaxrl_tab.claims.strategies import Block, Table
from jaxrl_tab.mdp import MDP

_BLOCK_CASES = 1024
_BLOCK_BYTES = 2**24
_WORKING_COPIES = 12

Sizes = dict[str, tuple[int, int]]


@dataclasses.dataclass(frozen=True)
class Cases:
    """Arguments that lead with an axis of `capacity` cases, of which the first `count` matter."""

    arguments: dict[str, Any]
    families: Table
    count: int

    @property
    def capacity(self) -> int:
        """The length of the leading axis."""
        return len(self.families)

    def case(self, index: int) -> dict[str, Any]:
        """The arguments of one case by name, as float64 JAX arrays and MDPs."""
        taken = jax.tree.map(lambda x: np.array(np.asarray(x)[index]), self.arguments)
        return {name: memory.adopt(taken[name]) for name in self.arguments}

    def describe(self) -> dict[str, Table]:
        """Columns that say where each case comes from, and its arguments that are numbers."""
        columns = {name: x for name, x in self.arguments.items() if getattr(x, "ndim", 0) == 1}
        columns["family"] = self.families
        for mdp in [x for x in self.arguments.values() if isinstance(x, MDP)][:1]:
            columns["states"] = np.full(self.capacity, mdp.num_states)
            columns["actions"] = np.full(self.capacity, mdp.num_actions)
            columns["discount"] = np.asarray(mdp.discount)
        return {name: column[: self.count] for name, column in columns.items()}


def _capacity(sizes: Any) -> int:
    """How many cases with MDPs of these sizes make a block."""
    nbytes = sum(8 * states**2 * actions for states, actions in sizes)
    memory.require_room(_WORKING_COPIES * nbytes, "one case", "ask for fewer states")
    return int(np.clip(_BLOCK_BYTES // max(nbytes, 1), 1, _BLOCK_CASES))


def _distinct_sizes(claim: Claim) -> list[Sizes]:
    levels: list[Sizes] = []
    for level in range(SIZES):
        sizes: Sizes = {}
        for name, strategy in claim.strategies.items():
            if isinstance(strategy, MDPs):
                sizes[name] = sizes[strategy.near] if strategy.near else strategy.size(level)
        _capacity(sizes.values())
        if sizes not in levels:
            levels.append(sizes)
    return levels


def random_cases(claim: Claim, key: jax.Array, total: int) -> list[Iterator[Cases]]:
    """`total` cases, as the blocks of each size from the smallest up. More cases extend fewer."""
    levels = _distinct_sizes(claim)
    seed = [*np.asarray(jax.random.key_data(key)).tolist(), int(engine.Stream.CLAIM)]

    def blocks(level: int, count: int) -> Iterator[Cases]:
        capacity = _capacity(levels[level].values())
        for start in range(0, count, capacity):
            rng = np.random.default_rng([*seed, level, start])
            block = Block(rng, capacity, levels[level], claim.strategies)
            for name, strategy in claim.strategies.items():
                block.arguments[name] = strategy.draw(block, name)
            families = np.full(capacity, "random") if block.families is None else block.families
            yield Cases(block.arguments, families, min(capacity, count - start))

    counts = [len(range(level, total, len(levels))) for level in range(len(levels))]
    return [blocks(level, count) for level, count in enumerate(counts) if count]


def example_cases(claim: Claim) -> list[Iterator[Cases]]:
    """The explicit examples, as the blocks of each shape."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for example in claim.examples:
        leaves, structure = jax.tree.flatten(example)
        groups.setdefault((structure, *(x.shape for x in leaves)), []).append(example)

    def blocks(examples: list[dict[str, Any]]) -> Iterator[Cases]:
        models = [x for x in examples[0].values() if isinstance(x, MDP)]
        capacity = _capacity((mdp.num_states, mdp.num_actions) for mdp in models)
        for start in range(0, len(examples), capacity):
            some = examples[start : start + capacity]
            padded = np.arange(capacity) % len(some)
            stacked = jax.tree.map(lambda *x, padded=padded: np.stack(x)[padded], *some)
            arguments = {name: stacked[name] for name in claim.strategies}
            yield Cases(arguments, np.full(capacity, "example"), len(some))

    return [blocks(examples) for examples in groups.values()]
