"""How far conservative policy iteration moves, and what the move is proven to gain.

The move is from `policy` to `(1 - step) * policy + step * target`, and the gain is what it adds to
the return. `advantage` is the policy advantage: the mean, under the occupancy of `policy`, of the
advantage of `target` in each state. Values are not normalised. A function named for a step returns
its formula, which may exceed 1; `RULES` cuts it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.policies import policy_mean
from jaxrl_tab.mdp import MDP


class Direction(NamedTuple):
    """What the rules need to know of a move from a policy towards a target."""

    advantage: Array
    largest: Array  # the largest size of the target's advantage in a state
    span: Array  # the span of that advantage over the states
    distance: Array  # the largest L1 distance between the two policies in a state

    @classmethod
    def of(cls, mdp: MDP, policy: Array, target: Array, q: Array, occupancy: Array) -> "Direction":
        """From the probabilities `[s, a]` of both, and the `q` and occupancy of `policy`."""
        # Measured from the best action, a greedy target's advantage cannot round below 0.
        gaps = q - q.max(-1, keepdims=True)
        by_state = mdp.while_live(policy_mean(target, gaps) - policy_mean(policy, gaps))
        low, high = _with_end(mdp, by_state.min(), by_state.max())
        distance = mdp.while_live(abs(target - policy).sum(-1)).max()
        return cls((occupancy * by_state).sum(), abs(by_state).max(), high - low, distance)


def guaranteed_step(advantage: Array, discount: Array, reward_range: Array | float = 1.0) -> Array:
    """`(1 - discount)**2 * advantage / (4 * discount * reward_range)`, which may exceed 1."""
    return (1 - discount) ** 2 * advantage / (4 * discount * reward_range)


def guaranteed_gain(advantage: Array, discount: Array, reward_range: Array | float = 1.0) -> Array:
    """The least that `guaranteed_step` adds to the return, provided that it is at most 1."""
    return (1 - discount) * advantage**2 / (8 * discount * reward_range)


def general_bound(
    step: Array, advantage: Array, discount: Array, reward_range: Array | float = 1.0
) -> Array:
    """The least that any step gains, for any target. `guaranteed_step` maximises it."""
    horizon = 1 / (1 - discount)
    return step * horizon * (advantage - 2 * discount * step * horizon**2 * reward_range)


def kakade_langford_step(
    advantage: Array, discount: Array, reward_range: Array | float = 1.0
) -> Array:
    """`(1 - discount)**2 * advantage / (4 * reward_range)`: Kakade and Langford (2002)."""
    return (1 - discount) ** 2 * advantage / (4 * reward_range)


def kakade_langford_gain(
    advantage: Array, discount: Array, reward_range: Array | float = 1.0
) -> Array:
    """The least that `kakade_langford_step` gains, if `advantage` is not negative."""
    return (1 - discount) * advantage**2 / (8 * reward_range)


def kakade_langford_bound(step: Array, advantage: Array, discount: Array, largest: Array) -> Array:
    """The least that any step gains, by their theorem."""
    penalty = 2 * step * discount * largest / (1 - discount * (1 - step))
    return step * (advantage - penalty) / (1 - discount)


def safe_step(advantage: Array, discount: Array, distance: Array, span: Array) -> Array:
    """The step that maximises `safe_bound`, or 1 if that has no penalty: Pirotta et al. (2013)."""
    curvature = discount * distance * span
    flat = curvature == 0
    return jnp.where(flat, 1, (1 - discount) * advantage / jnp.where(flat, 1, curvature))


def safe_gain(advantage: Array, discount: Array, distance: Array, span: Array) -> Array:
    """The least that `safe_step` gains, provided that it is below 1."""
    return advantage**2 / (2 * discount * distance * span)


def safe_bound(
    step: Array, advantage: Array, discount: Array, distance: Array, span: Array
) -> Array:
    """The least that any step gains, by Pirotta's theorem."""
    horizon = 1 / (1 - discount)
    return step * horizon * (advantage - step * discount * horizon * distance * span / 2)


def reward_range(mdp: MDP) -> Array:
    """The width that the guarantee needs: 1 for rewards in `[0, 1]`, else that of the rewards.

    The 0 that follows the end of an episode counts as a reward.
    """
    table = mdp.reward_table
    low, high = _with_end(mdp, mdp.restrict(table, jnp.inf).min(), mdp.restrict(table).max())
    return jnp.where((low >= 0) & (high <= 1) | (high == low), 1, high - low)


def _with_end(mdp: MDP, low: Array, high: Array) -> tuple[Array, Array]:
    """A range, widened to the 0 of the state that follows an episode, if one can end."""
    can_end = mdp.can_end()
    return jnp.where(can_end, jnp.minimum(low, 0), low), jnp.where(
        can_end, jnp.maximum(high, 0), high
    )


class Rule(NamedTuple):
    """A formula for the step, and the lower bound on any step's gain that it comes from."""

    formula: Callable[[MDP, Direction], Array]
    bound: Callable[[MDP, Direction, Array], Array]

    def step(self, mdp: MDP, direction: Direction) -> Array:
        """The formula, cut to `[0, 1]`."""
        size = self.formula(mdp, direction)
        # At a discount of 0, no advantage gives 0 / 0.
        unwanted = (direction.advantage < 0) | (direction.advantage == 0) & jnp.isnan(size)
        return jnp.where(unwanted, 0, jnp.minimum(size, 1))


RULES = {
    "guaranteed": Rule(
        lambda mdp, x: guaranteed_step(x.advantage, mdp.discount, reward_range(mdp)),
        lambda mdp, x, step: general_bound(step, x.advantage, mdp.discount, reward_range(mdp)),
    ),
    "kakade_langford": Rule(
        lambda mdp, x: kakade_langford_step(x.advantage, mdp.discount, reward_range(mdp)),
        lambda mdp, x, step: kakade_langford_bound(step, x.advantage, mdp.discount, x.largest),
    ),
    "safe": Rule(
        lambda mdp, x: safe_step(x.advantage, mdp.discount, x.distance, x.span),
        lambda mdp, x, step: safe_bound(step, x.advantage, mdp.discount, x.distance, x.span),
    ),
}
