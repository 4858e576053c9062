"""The best mixture of two policies, by their exact returns."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.algorithms.conservative.step_rules import RULES, Direction
from jaxrl_tab.algorithms.policies import evaluation
from jaxrl_tab.mdp import MDP

# The return turns fastest near the two ends, so the points are closest there.
_GRID = np.sin(np.linspace(0, np.pi / 2, 17)) ** 2


def line_search(mdp: MDP, policy: Array, target: Array, start: Array) -> Array:
    """The step from `policy` towards `target` with the greatest return from `start`.

    The return need not be concave. This takes the best of the safe step and 17 others, 0 and 1
    among them, and climbs from it to the nearest maximum by bisection. Of steps that tie to
    rounding it takes the longest, which improves the states that `start` does not reach yet.
    """
    mdp, policy, target, start = lax.stop_gradient((mdp, policy, target, start))
    eps = jnp.finfo(mdp.dtype).eps

    def probe(step: Array) -> tuple[Array, Direction, Array]:
        """The return, an advantage with the sign of its slope, and the size of the values."""
        v, q, visits = evaluation(mdp, (1 - step) * policy + step * target, start)
        return (start * v).sum(), Direction.of(mdp, policy, target, q, visits), abs(v).max()

    def search() -> Array:
        def visit(safe: Array, step: Array) -> Any:
            # The first probe is at 0 and gives the safe step, which the last one tries.
            step = jnp.where(step < 0, safe, step)
            value, direction, size = probe(step)
            safe = jnp.where(step == 0, RULES["safe"].step(mdp, direction), safe)
            return safe, (step, value, direction.advantage, size)

        steps = jnp.asarray([*_GRID, -1], mdp.dtype)
        _, (steps, returns, slopes, sizes) = lax.scan(visit, steps[0], steps)
        rounding = 8 * eps * sizes.max()
        index = jnp.where(returns >= returns.max() - rounding, steps, -1).argmax()
        below = jnp.where(steps < steps[index], steps, 0).max()
        above = jnp.where(steps > steps[index], steps, 1).min()

        def halve(carry: Any) -> Any:
            # The return rises from `best` towards `other`, so a maximum lies between them.
            best, other, value = carry
            middle = (best + other) / 2
            found, direction, _ = probe(middle)
            better = found >= value - rounding
            passed = direction.advantage * (other - best) < 0
            other = jnp.where(better, jnp.where(passed, best, other), middle)
            return jnp.where(better, middle, best), other, jnp.maximum(found, value)

        bracket = steps[index], jnp.where(slopes[index] < 0, below, above), returns[index]
        best: Array = lax.while_loop(lambda x: abs(x[0] - x[1]) > eps**0.7, halve, bracket)[0]
        return best

    step: Array = lax.cond((policy == target).all(), lambda: jnp.ones((), mdp.dtype), search)
    return step


def searched_gain(mdp: MDP, direction: Direction, step: Array) -> Array:
    """The least that the step of `line_search` gains: what the safe step is proven to."""
    safe = RULES["safe"]
    return jnp.where(step > 0, safe.bound(mdp, direction, safe.step(mdp, direction)), 0)
