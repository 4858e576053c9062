"""Sampled states and labels, from which approximate policy iteration learns."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab import ops
from jaxrl_tab.algorithms.conservative.labels import bellman_labels as sampled_labels
from jaxrl_tab.algorithms.conservative.labels import roll_in, roll_out
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.terms import horizon, norm, policy_q
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most, equal
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import samples
from jaxrl_tab.claims.tables import policies, q_values
from jaxrl_tab.mdp import MDP, Sampler

_MODELS = mdps(states=3, actions=2, discount=(0.1, 0.9), rewards=(0, 1))
_sampled = given(mdp=_MODELS, policy=policies(), key=samples(16_000))


def _pairs(mdp: MDP) -> Any:
    return np.indices((mdp.num_states, mdp.num_actions))


def _follow(mdp: MDP, policy: Array, state: Array, key: Array) -> Any:
    """The outcome of one step of the policy."""
    choice, outcome = jax.random.split(key)
    action = jax.random.categorical(choice, jnp.log(policy[state]))
    return Sampler.of(mdp).sample(state, action, outcome)


def _follows_occupancy(mdp: MDP, policy: Array, state: Array) -> Comparison:
    return equal(jnp.arange(mdp.num_states) == state, ops.occupancy(mdp, policy))


@_sampled
def roll_in_distribution(mdp: MDP, policy: Array, key: Array) -> Comparison:
    """Following π from μ for h steps, with P(h) = (1 - γ)γʰ from h = 0, ends in a draw from dπ."""
    return _follows_occupancy(mdp, policy, roll_in(mdp, policy, key, 1)[0])


@roll_in_distribution.control
def horizon_from_one(mdp: MDP, policy: Array, key: Array) -> Comparison:
    """The same with h starting at 1, as a library's geometric sampler does."""
    first, last = jax.random.split(key)
    state = _follow(mdp, policy, roll_in(mdp, policy, first, 1)[0], last).next_state
    return _follows_occupancy(mdp, policy, state)


@_sampled
def roll_out_unbiased(mdp: MDP, policy: Array, key: Array) -> Comparison:
    """From (s, a), the undiscounted sum r₀ + … + rₕ under π has mean Qπ(s, a).

    The horizon has P(h) = (1 - γ)γʰ from h = 0.
    """
    states, actions = _pairs(mdp)
    return equal(roll_out(mdp, policy, states, actions, key), policy_q(mdp, policy))


@roll_out_unbiased.control
def discounted_twice(mdp: MDP, policy: Array, key: Array) -> Comparison:
    """The sum is unbiased when it is discounted too."""
    length, first, later = jax.random.split(key, 3)

    def step(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        outcome = _follow(mdp, policy, carry[0], jax.random.fold_in(later, t))
        return outcome.next_state, carry[1] + mdp.discount**t * outcome.reward

    start = Sampler.of(mdp).sample(jnp.int32(0), jnp.int32(0), first)
    steps = jax.random.geometric(length, 1 - mdp.discount)
    total = lax.fori_loop(1, steps, step, (start.next_state, start.reward))[1]
    return equal(total, policy_q(mdp, policy)[0, 0])


@_sampled
def roll_out_variance(mdp: MDP, policy: Array, key: Array) -> Comparison:
    """The second moment of that sum solves M = r² + 2γ r PVπ + γP(Σ π M), and M ≤ (1 + γ)H².

    Rewards are in [0, 1] and fixed by (s, a). A reward of 1 everywhere attains the bound.
    """
    (states, actions), R = _pairs(mdp), mdp.rewards
    squares = mdp.with_reward_table((R * (2 * policy_q(mdp, policy) - R)).T)
    moment = policy_q(squares, policy)
    return all_of(
        equal(roll_out(mdp, policy, states, actions, key) ** 2, moment),
        at_most(moment, (1 + mdp.discount) * horizon(mdp) ** 2),
    )


@roll_out_variance.control
def variance_within_one_horizon(mdp: MDP, policy: Array, key: Array) -> Comparison:
    """The variance is at most H."""
    error = roll_out(mdp, policy, 0, 0, key) - policy_q(mdp, policy)[0, 0]
    return at_most(error**2, horizon(mdp))


for _claim in (roll_in_distribution, roll_out_unbiased, roll_out_variance):
    _claim.example(mdp=extremal.chain(0.5), policy=extremal.taking(1, 1, 1))
roll_out_variance.example(
    mdp=MDP.from_dense(extremal.chain(0.9).to_dense()[0], np.ones((3, 2)), 0.9),
    policy=extremal.taking(0, 0, 0),
)


def _labels(mdp: MDP, q: Array, key: Array, policy: Array | None = None) -> Array:
    states, actions = _pairs(mdp)
    return sampled_labels(mdp, q, states, actions, key, policy)


@given(mdp=_MODELS, policy=policies(), error=q_values(-1, 1), key=samples(16_000))
def bellman_labels(mdp: MDP, policy: Array, error: Array, key: Array) -> Comparison:
    """The label r + γQ(s', π) is unbiased at Q = Qπ, and otherwise within γ‖Q - Qπ‖ of Qπ.

    Likewise r + γ max Q*(s', ·) is unbiased for Q*. A constant error attains the bound.
    """
    q, best = policy_q(mdp, policy), ops.q_values(mdp, ops.optimal_values(mdp))
    miss = _labels(mdp, q + error, key, policy) - q
    return all_of(
        equal(_labels(mdp, q, key, policy), q),
        equal(_labels(mdp, best, key), best),
        at_most(jnp.stack([miss, -miss]), mdp.discount * norm(error)),
    )


@bellman_labels.control
def unbiased_for_any_estimate(mdp: MDP, policy: Array, error: Array, key: Array) -> Comparison:
    """The label is unbiased for Qπ whatever Q is."""
    q = policy_q(mdp, policy)
    return equal(_labels(mdp, q + error, key, policy), q)


@bellman_labels.control
def maximum_of_noise(mdp: MDP, policy: Array, error: Array, key: Array) -> Comparison:
    """The label for Q* stays unbiased when Q* has noise of mean 0."""
    best, (noise, key) = ops.q_values(mdp, ops.optimal_values(mdp)), jax.random.split(key)
    return equal(_labels(mdp, best + jax.random.rademacher(noise, best.shape), key), best)


bellman_labels.example(
    mdp=extremal.chain(0.9), policy=extremal.taking(0, 0, 0), error=np.ones((3, 2))
)
