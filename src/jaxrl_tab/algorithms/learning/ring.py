"""The latest transitions, for n-step windows and for replay."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import Component, static
from jaxrl_tab.algorithms.learning.experience import Transition
from jaxrl_tab.mdp.sampling import entry_at
from jaxrl_tab.ops.branches import put


@algorithm
class Replay(Component):
    """Keep the last `capacity` transitions, and step on the mean loss of `batch_size` of them."""

    capacity: int = static(10_000)
    batch_size: int = static(32)

    def __post_init__(self) -> None:
        self._check_count("capacity", 1, 2**30)
        self._check_count("batch_size", 1, 2**20)


class Ring(NamedTuple):
    """Holds the last `size` transitions that were added."""

    rows: Transition
    head: Array  # where the next one goes
    size: Array

    @classmethod
    def empty(cls, like: Transition, capacity: int) -> "Ring":
        """Room for `capacity` transitions with the fields of `like`."""
        rows = jax.tree.map(lambda x: jnp.zeros(capacity, x.dtype), like)
        return cls(rows, jnp.int32(0), jnp.int32(0))

    @property
    def capacity(self) -> int:
        """The most that it holds."""
        return len(self.rows.state)

    def add(self, seen: Transition) -> "Ring":
        """With one more transition, in place of the oldest if it is full."""
        rows = jax.tree.map(lambda column, x: put(column, (self.head,), x), self.rows, seen)
        head = jnp.where(self.head + 1 == self.capacity, 0, self.head + 1)
        return Ring(rows, head, jnp.minimum(self.size + 1, self.capacity))

    def back(self, age: Any) -> Transition:
        """The transition that was added `age` before the newest, for `age` below the capacity."""
        slot = self.head - 1 - age
        slot = jnp.where(slot < 0, slot + self.capacity, slot)
        found: Transition = jax.tree.map(lambda column: entry_at(column, slot), self.rows)
        return found
