"""Safeguarded Anderson acceleration."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.component import static
from jaxrl_tab.algorithms.planning.base import Planner
from jaxrl_tab.algorithms.planning.safeguard import no_envelope, safeguarded
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup
from jaxrl_tab.precision import dot


class _History(NamedTuple):
    improved: Array  # [history, s], the newest first
    residuals: Array
    known: Array
    envelope: Array


@algorithm
class AndersonValueIteration(Planner):
    """`v <- sum_i w_i T v_i` over the present iterate and `history` earlier ones.

    The weights sum to 1 and minimise the Euclidean norm of `sum_i w_i (T v_i - v_i)`. A safeguard
    keeps `|T v - v|` within `discount**k` of its start, at the cost of a second backup a step.
    Source: Geist and Scherrer (2018), Anderson Acceleration for Reinforcement Learning.
    """

    history: int = static(5)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count("history", 1, 100)

    def remember(self, mdp: MDP, v: Array) -> _History:
        """An empty history."""
        empty = jnp.zeros((self.history, *v.shape), v.dtype)
        return _History(empty, empty, jnp.zeros(self.history, bool), no_envelope(mdp))

    def propose(self, mdp: MDP, backup: Backup, memory: _History) -> tuple[Array, _History]:
        """Least squares on columns of unit size, with a ridge for those that are dependent."""
        differences = jnp.where(memory.known[:, None], backup.residual - memory.residuals, 0)
        sizes = abs(differences).max(1)
        sizes = jnp.where(sizes > 0, sizes, 1)
        columns = differences / sizes[:, None]
        gram = dot(columns, columns.T)
        ridge = 16 * jnp.finfo(gram.dtype).eps * (1 + jnp.trace(gram))
        target = dot(columns, backup.residual)
        weights = jnp.linalg.solve(gram + ridge * jnp.eye(self.history, dtype=gram.dtype), target)
        moves = backup.improved - memory.improved
        candidate = backup.improved - dot(weights / sizes, moves)
        v, envelope = safeguarded(mdp, backup, candidate, memory.envelope)

        def push(newest: Array, older: Array) -> Array:
            return jnp.concatenate([newest[None], older[:-1]])

        return v, _History(
            push(backup.improved, memory.improved),
            push(backup.residual, memory.residuals),
            push(jnp.array(True), memory.known),
            envelope,
        )
