"""Policy gradient."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab import ops
from jaxrl_tab.algorithms import NaturalPolicyGradient
from jaxrl_tab.algorithms.gradient.objective import softmax_gradient
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.terms import after, horizon, never_above, norm, policy_q
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most, equal
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import floats, integers
from jaxrl_tab.claims.tables import q_values
from jaxrl_tab.mdp import MDP


def _by_autodiff(mdp: MDP, logits: Array) -> Array:
    gradient: Array = jax.grad(lambda x: mdp.initial @ ops.policy_values(mdp, jax.nn.softmax(x)))(
        logits
    )
    return gradient


def _by_scores(mdp: MDP, logits: Array, visits: Array) -> Array:
    """`H` times the mean of `grad(log pi) * q_pi`, with states weighed by `visits`."""
    policy = jax.nn.softmax(logits)
    weights = horizon(mdp) * visits[:, None] * policy * policy_q(mdp, policy)
    gradient: Array = jax.grad(lambda x: (weights * jax.nn.log_softmax(x)).sum())(logits)
    return gradient


@given(mdp=mdps(), logits=q_values(-5, 5))
def policy_gradient(mdp: MDP, logits: Array) -> Comparison:
    """∇J = H E[∇log π(a|s) Qπ(s, a)] under dπ; for a softmax table, H dπ(s) π(a|s) Aπ(s, a).

    Both are compared with automatic differentiation through the linear solve.
    """
    exact, visits = _by_autodiff(mdp, logits), ops.occupancy(mdp, jax.nn.softmax(logits))
    return all_of(
        equal(exact, _by_scores(mdp, logits, visits)), equal(exact, softmax_gradient(mdp, logits))
    )


@policy_gradient.control
def under_the_start_distribution(mdp: MDP, logits: Array) -> Comparison:
    """The same with μ in place of dπ."""
    return equal(_by_autodiff(mdp, logits), _by_scores(mdp, logits, mdp.initial))


def _natural_steps(mdp: MDP, step_size: Array, steps: Array, entropy: Any) -> Comparison:
    algo = NaturalPolicyGradient(step_size=step_size)
    before = after(algo, mdp, steps - 1)
    last = algo.step(mdp, before)
    bound = (entropy / step_size + horizon(mdp) ** 2) / steps
    return all_of(
        at_most(norm(ops.optimal_values(mdp) - last.v), bound), never_above(before.v, last.v)
    )


@given(mdp=mdps(rewards=(0, 1)), step_size=floats(1e-4, 10), steps=integers(1, 24))
def npg_rate(mdp: MDP, step_size: Array, steps: Array) -> Comparison:
    """Under π ∝ π exp(ηH Aπ) no value falls, and after T steps ‖V* - V‖ ≤ ln|A| / (ηT) + H² / T.

    Rewards are in [0, 1], and the first policy is uniform. Due to Agarwal, Kakade, Lee and
    Mahajan (2021).
    """
    return _natural_steps(mdp, step_size, steps, jnp.log(mdp.num_actions))


@npg_rate.control
def without_the_logarithm(mdp: MDP, step_size: Array, steps: Array) -> Comparison:
    """The loss is at most H² / T."""
    return _natural_steps(mdp, step_size, steps, 0)


npg_rate.example(mdp=extremal.bandit(0.9), step_size=1e-4, steps=24)
