"""Quantities that several statements of the catalogue use."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab import ops
from jaxrl_tab.claims.comparisons import Comparison, equal
from jaxrl_tab.mdp import MDP


def horizon(mdp: MDP) -> Array:
    """`H = 1 / (1 - discount)`."""
    return 1 / (1 - mdp.discount)


def norm(x: Array) -> Array:
    """The sup norm."""
    return abs(x).max()


def distances(first: Array, second: Array) -> Array:
    """The L1 distance between distributions along the last axis."""
    return abs(first - second).sum(-1)


def mixture(policy: Array, target: Array, step: Any) -> Array:
    """The policy that follows `target` with probability `step`."""
    mixed: Array = (1 - step) * policy + step * target
    return mixed


def greedy_in(mdp: MDP, q: Array) -> Array:
    """The greedy policy, as probabilities."""
    return jax.nn.one_hot(ops.greedy(mdp, q), mdp.num_actions, dtype=q.dtype)


def policy_q(mdp: MDP, policy: Array) -> Array:
    """`q_pi`."""
    return ops.q_values(mdp, ops.policy_values(mdp, policy))


def after(algo: Any, mdp: MDP, steps: Any) -> Any:
    """The state of an algorithm that draws nothing, after some steps."""
    key = jax.random.key(0)
    return lax.fori_loop(0, steps, lambda _, x: algo.step(mdp, x, key), algo.init(mdp, key))


def snapshots(
    algo: Any, mdp: MDP, key: Array, marks: list[int], read: Callable[[Any], Array]
) -> Array:
    """`read(state)` in one run of a learner, after each of these numbers of steps."""
    step, (first, key) = algo.bind(mdp), jax.random.split(key)

    def stretch(state: Any, ends: Array) -> tuple[Any, Array]:
        state = lax.fori_loop(
            ends[0], ends[1], lambda t, x: step(x, jax.random.fold_in(key, t)), state
        )
        return state, read(state)

    return lax.scan(stretch, algo.init(mdp, first), jnp.array([[0, *marks[:-1]], marks]).T)[1]


def never_above(left: Array, right: Array) -> Comparison:
    """`left <= right` as an identity, for a side remark in a claim that reports a residual."""
    return equal(jnp.maximum(left, right), right)
