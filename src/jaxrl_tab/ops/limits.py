"""Where a chain is in the long run: its Cesaro limit `P* = lim (I + P + ... + P^(n-1)) / n`.

The limit exists for every chain, periodic or with several classes. One state of each class is
made a stop; the visits between two returns to it give the stationary distribution of the class.
The discount is ignored, and an episode that ends takes its probability with it.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.absorbing import Absorbing
from jaxrl_tab.ops.graphs import recurrent_classes
from jaxrl_tab.ops.linear import ChainSystem
from jaxrl_tab.ops.outcomes import drift


def with_discount(mdp: MDP, discount: Any) -> MDP:
    """One model with another discount, which is not checked."""
    return dataclasses.replace(mdp, _discount=jnp.asarray(discount, mdp.dtype))


def _slots(classes: Array) -> Array:
    """Indices for a table with an entry for each class; those of transient states are outside."""
    return jnp.where(classes >= 0, classes, len(classes))


def _class_sums(classes: Array, x: Array) -> Array:
    """At each recurrent state the sum of `x` over its class; 0 at the others."""
    sums = jnp.zeros_like(x).at[_slots(classes)].add(x, mode="drop")
    return jnp.where(classes >= 0, sums[classes], 0)


def _anchors(chain: MDP, classes: Array) -> Array:
    """A much visited state of each class, since returns to a rare one could take for ever."""
    states, slots = chain.num_states, _slots(classes)
    patient = with_discount(chain, 1 - jnp.finfo(chain.dtype).eps ** 0.4)
    visits = ChainSystem.of(patient).solve((classes >= 0).astype(chain.dtype), transposed=True)
    most = jnp.zeros_like(visits).at[slots].max(visits, mode="drop")
    index = jnp.arange(states, dtype=jnp.int32)
    candidates = jnp.where(visits < most[classes], states, index)
    first = jnp.full(states, states, jnp.int32).at[slots].min(candidates, mode="drop")
    return (classes >= 0) & (first[classes] == index)


class Limits(NamedTuple):
    """The long run of a one-action model, factorised once. Its methods are linear."""

    classes: Array  # as `recurrent_classes` gives them
    weights: Array  # the stationary distribution of each class, and 0 at transient states
    anchored: Absorbing
    refined: bool

    @classmethod
    def of(cls, chain: MDP, *, refined: bool = False) -> "Limits":
        """The limits of `mdp.under(policy)`: differentiable, or `refined` to the last digits."""
        chain = with_discount(chain, 1)
        classes = recurrent_classes(chain)
        anchors = _anchors(lax.stop_gradient(chain), classes)
        anchored = Absorbing.of(chain, anchors)
        leaving = chain.transitions.push(anchors[None].astype(chain.dtype))
        visits = jnp.where(classes >= 0, anchored.visits(leaving, refined=refined), 0)
        weights = visits / jnp.where(classes >= 0, _class_sums(classes, visits), 1)
        return cls(classes, weights, anchored, refined)

    def class_means(self, x: Array) -> Array:
        """At each recurrent state the stationary mean of `x` in its class; 0 at the others."""
        return _class_sums(self.classes, self.weights * x)

    def spread_out(self, means: Array) -> Array:
        """`means`, with those of one class at the transient states: exact if it is the only one."""
        return jnp.where(self.classes >= 0, means, means[self.classes.max()])

    def mean(self, x: Array) -> Array:
        """`P* x`: the long-run average of `x` from each state."""
        guess = self.spread_out(self.class_means(x))
        return guess + self.anchored.total(drift(self.anchored.chain, guess)[0])

    def deviation(self, x: Array) -> Array:
        """`D x`: the `h` with `h = x - P* x + P h` and `P* h = 0`."""
        h = self.anchored.total(x - self.mean(x))
        return h - self.mean(h)

    def distribution(self, initial: Array) -> Array:
        """`initial P*`: the long-run share of time in each state."""
        arrivals = self.anchored.visits(initial, refined=self.refined)
        absorbed = _class_sums(self.classes, jnp.where(self.anchored.stopped, arrivals, 0))
        return self.weights * absorbed


@jax.custom_jvp
def _limiting_distribution(chain: MDP, initial: Array) -> Array:
    return Limits.of(chain, refined=True).distribution(initial)


@_limiting_distribution.defjvp
def _distribution_tangent(primals: tuple[MDP, Array], tangents: Any) -> tuple[Array, Array]:
    """`d P* = P* dP D + D dP P*` (Schweitzer, 1968), which holds where a probability is 0 too."""
    chain, initial = primals
    limits = Limits.of(chain)
    shares = _limiting_distribution(chain, initial)

    def deviation(weights: Array) -> Array:
        result: Array = jax.linear_transpose(limits.deviation, initial)(weights)[0]
        return result

    def pushed(weights: Array) -> Array:
        result: Array = jax.jvp(
            lambda c: c.transitions.push(weights[None]), (chain,), tangents[:1]
        )[1]
        return result

    arriving = limits.distribution(tangents[1] + pushed(deviation(initial)))
    return shares, arriving + deviation(pushed(shares))


@jax.jit
def limiting_distribution(chain: MDP, initial: Array) -> Array:
    """The long-run share of time that `mdp.under(policy)` spends in each state, from `initial`.

    It sums to the chance that the episode never ends. It is NaN if some part of the chain is left
    so rarely that rounding hides how often.
    """
    return _limiting_distribution(chain, initial)
