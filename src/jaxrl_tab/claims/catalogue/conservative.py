"""Conservative policy iteration."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tab import ops
from jaxrl_tab.algorithms.conservative.step_rules import guaranteed_gain, guaranteed_step
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, at_most
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategies import policies
from jaxrl_tab.mdp import MDP


class _Step(NamedTuple):
    """The guaranteed step, cut to 1, towards the greedy policy and towards a careless one."""

    bound: Array
    gains: Array
    fits: Array  # whether the step needed no cutting


def _step(mdp: MDP, policy: Array, elsewhere: Array) -> _Step:
    v, visits = ops.policy_values(mdp, policy), ops.occupancy(mdp, policy)
    q = ops.q_values(mdp, v)
    advantage = visits @ (q.max(-1) - v)
    size = guaranteed_step(advantage, mdp.discount)
    weight = jnp.clip(size, 0, 1)

    def gain(target: Array) -> Array:
        return mdp.initial @ (ops.policy_values(mdp, (1 - weight) * policy + weight * target) - v)

    greedy = jax.nn.one_hot(ops.greedy(mdp, q), mdp.num_actions, dtype=q.dtype)
    targets = jnp.stack([greedy, jnp.where(visits[:, None] > 0, greedy, elsewhere)])
    # Not `size <= 1`, which would excuse a NaN.
    return _Step(guaranteed_gain(advantage, mdp.discount), jax.vmap(gain)(targets), ~(size > 1))


@given(mdp=mdps(rewards=(0, 1)), policy=policies(), elsewhere=policies())
def cpi_improvement(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """A step of (1 - discount)^2 A / (4 discount) <= 1 gains >= (1 - discount) A^2 / (8 discount).

    Rewards are in `[0, 1]`, and `A` is the mean of the greatest advantage under the occupancy of
    `policy`. The two elements are two targets: the greedy policy, and one that is greedy only in
    the states that `policy` visits and follows `elsewhere` in the rest.
    """
    step = _step(mdp, policy, elsewhere)
    return at_most(step.bound, step.gains, where=step.fits)


@cpi_improvement.control
def seven_quarters_of_the_bound(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """The greedy target gains 7/4 times the bound, as it does on nearly every random MDP."""
    step = _step(mdp, policy, elsewhere)
    return at_most(7 / 4 * step.bound, step.gains[0], where=step.fits)


@cpi_improvement.control
def step_cut_to_one(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """A step above 1 may be cut to 1."""
    step = _step(mdp, policy, elsewhere)
    return at_most(step.bound, step.gains[0])


@cpi_improvement.control
def without_one_minus_discount(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """The gain is at least A^2 / (8 discount)."""
    step = _step(mdp, policy, elsewhere)
    return at_most(step.bound / (1 - mdp.discount), step.gains[0], where=step.fits)


def _extremal(successors: list[list[int]], rewards: Any, discount: float) -> dict[str, Any]:
    """A deterministic case: start in state 0 and take action 0, with action 1 for `elsewhere`."""
    states, actions = np.eye(len(successors)), np.eye(2)
    return {
        "mdp": MDP.from_dense(states[successors], rewards, discount, initial=states[0]),
        "policy": actions[[0] * len(states)],
        "elsewhere": actions[[1] * len(states)],
    }


def toggle(discount: float) -> dict[str, Any]:
    """From a discount of 1/5 up, the two targets gain 8/5 and 4/3 times the bound."""
    return _extremal([[0, 1], [1, 0]], [[0, 1], [1, 0]], discount)


def gate(discount: float, nudge: float = 1e-9) -> dict[str, Any]:
    """For a discount g <= 1/2 they gain 2 (3 + g) / (4 + g) and 2 (1 + g) / (2 + g) times it.

    The second tends to 1 with g, so the bound's constant is sharp. `nudge` breaks a tie in state 0.
    """
    rewards = [[discount / (1 - discount), nudge], [0, 1], [1, 0]]
    return _extremal([[1, 2], [1, 2], [2, 1]], rewards, discount)


for _case in [*map(toggle, (0.1, 0.25, 0.5, 0.9, 0.99)), *map(gate, (0.001, 0.01, 0.1, 0.5))]:
    cpi_improvement.example(**_case)
