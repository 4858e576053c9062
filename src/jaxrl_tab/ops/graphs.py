"""What can and cannot happen in an MDP: questions that depend on which probabilities are 0.

Each is answered by rounds of propagation on the device. A round moves news by one step, so a
large model with long paths goes to the host, where the time is linear in its size.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import all_outcomes
from jaxrl_tab.ops import host_graphs
from jaxrl_tab.ops.branches import once
from jaxrl_tab.ops.host import on_host
from jaxrl_tab.ops.outcomes import ending, over_outcomes

_DEVICE_STATES = 1024
_ROUNDS_BEFORE_HOST = 40


def may_enter(mdp: MDP, states: Array) -> Array:
    """Whether each pair `[a, s]` can go on to one of the flagged states."""
    return mdp.transitions.expect(states.astype(mdp.dtype)) > 0


def _settle(mdp: MDP, update: Callable[[Array, Array], Array], x: Array) -> tuple[Array, Array]:
    """Repeat `update(x, round)` while it changes `x`; also whether the rounds ran out first."""
    limit = mdp.num_states + 1 if mdp.num_states <= _DEVICE_STATES else _ROUNDS_BEFORE_HOST

    def advance(carry: Any) -> Any:
        x, _, count = carry
        updated = update(x, count + 1)
        return updated, (updated != x).any(), count + 1

    start = (x, jnp.array(True), jnp.int32(0))
    return lax.while_loop(lambda c: c[1] & (c[2] < limit), advance, start)[:2]


def _finish(
    mdp: MDP, found: Array, unfinished: Array, answer: Any, usable: Array, *flags: Array
) -> Array:
    """`found`, or what `answer` says on the host if the rounds on the device did not finish."""
    if mdp.num_states <= _DEVICE_STATES:
        return found

    def ask() -> Array:
        outcomes = all_outcomes(lax.stop_gradient(mdp).transitions)
        pairs = outcomes.action * mdp.num_states + outcomes.state
        edges = jnp.where((outcomes.probs > 0) & usable.ravel()[pairs], outcomes.next_state, -1)
        return on_host(answer, found, pairs, edges, usable, *flags)

    return once(unfinished, ask, found)


def steps_to(mdp: MDP, usable: Array, targets: Array) -> Array:
    """The fewest steps in which `usable` pairs can reach a target; `num_states` if they cannot."""
    never = jnp.int32(mdp.num_states)

    def widen(steps: Array, count: Array) -> Array:
        reached = steps < never
        return jnp.where(~reached & (usable & may_enter(mdp, reached)).any(0), count, steps)

    steps, unfinished = _settle(mdp, widen, jnp.where(targets, 0, never))
    return _finish(mdp, steps, unfinished, host_graphs.steps_to, usable, targets)


def reaches(chain: MDP, targets: Array) -> Array:
    """The states from which a one-action model can reach a target, the targets among them."""
    return steps_to(chain, jnp.ones((1, chain.num_states), bool), targets) < chain.num_states


def sustainable(mdp: MDP, usable: Array) -> Array:
    """The `usable` pairs `[a, s]` after which only usable pairs need ever be taken."""

    def keeping_to(states: Array) -> Array:
        return usable & ~may_enter(mdp, ~states)

    states, unfinished = _settle(mdp, lambda states, _: keeping_to(states).any(0), usable.any(0))
    return keeping_to(_finish(mdp, states, unfinished, host_graphs.sustainable, usable))


def recurring(mdp: MDP, usable: Array, targets: Array) -> Array:
    """The `usable` pairs with which the targets can be visited for ever, with certainty."""

    def narrow(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        pairs = sustainable(mdp, carry[0])
        kept = pairs & (steps_to(mdp, pairs, targets & pairs.any(0)) < mdp.num_states)
        return kept, (kept != pairs).any()

    start = (usable & (ending(mdp) == 0), jnp.array(True))
    return lax.while_loop(lambda c: c[1], narrow, start)[0]


def recurrent_classes(chain: MDP) -> Array:
    """For each state of `mdp.under(policy)`, the lowest state of its recurrent class, or -1.

    A state is transient, and has -1, if the chain can leave it for good or end after it.
    """
    chain = lax.stop_gradient(chain)
    index, ends = jnp.arange(chain.num_states, dtype=jnp.int32), ending(chain)[0] > 0
    if chain.num_states > _DEVICE_STATES:
        every = jnp.ones((1, chain.num_states), bool)
        return _finish(chain, index, jnp.array(True), host_graphs.recurrent_classes, every, ends)

    def greatest_reachable(x: Array) -> Array:
        def spread(x: Array, _: Array) -> Array:
            ahead = over_outcomes(chain, lambda p, to, at: jnp.where(p > 0, to, at), x, "max")
            return jnp.maximum(x, ahead[0])

        return _settle(chain, spread, x)[0]

    def follow(reached: Array, _: Array) -> Array:
        return reached | (chain.transitions.push(reached[None].astype(chain.dtype)) > 0)

    # A state heads a class if it is the lowest that can be reached from wherever it leads.
    lowest = -greatest_reachable(jnp.where(ends, 1, -index))
    heads = (lowest == index) & (greatest_reachable(lowest) == index)
    return jnp.where(_settle(chain, follow, heads)[0], lowest, -1)
