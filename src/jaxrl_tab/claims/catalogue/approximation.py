"""Approximate policy iteration."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab import ops
from jaxrl_tab.algorithms import API
from jaxrl_tab.algorithms.conservative.estimators import Exact
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.terms import greedy_in, horizon, norm, policy_q
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, at_most, equal
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.tables import policies, q_values
from jaxrl_tab.mdp import MDP


def _losses(mdp: MDP, policy: Array, errors: Array) -> tuple[Array, Array]:
    """The loss after each step with these errors in Q, and what is left of the first by then."""
    algo = API(estimator=Exact(noise=lambda _key, _q, k: errors[k]), initial_policy=policy)
    key = jax.random.key(0)

    def step(state: Any, _: None) -> tuple[Any, Array]:
        return algo.step(mdp, state, key), ops.policy_values(mdp, state.policy)

    values = lax.scan(step, algo.init(mdp, key), length=len(errors) + 1)[1]
    losses = abs(ops.optimal_values(mdp) - values).max(1)
    return losses[1:], _decay(mdp, errors) * losses[0]


def _through_v(mdp: MDP, errors: Array) -> tuple[Array, Array]:
    """The errors in Q that follow from their first columns in V, and the bound on them."""
    in_q = jnp.einsum("sat,kt->ksa", mdp.to_dense()[0], errors[..., 0])
    return mdp.discount * in_q, mdp.discount * norm(errors[..., 0])


def _decay(mdp: MDP, errors: Array) -> Array:
    return mdp.discount ** jnp.arange(1, len(errors) + 1)


_ERRORS: dict[str, Any] = dict.fromkeys(("first", "second", "third"), q_values(-1, 1))


@given(mdp=mdps(), policy=policies(), **_ERRORS)
def api_bound(mdp: MDP, policy: Array, first: Array, second: Array, third: Array) -> Comparison:
    """With errors up to ε in V, ‖V* - Vπₖ‖ ≤ γᵏ‖V* - Vπ₀‖ + 2γε(1 - γᵏ)H²; in Q, 2ε for 2γε.

    Each policy is greedy in the values of the one before plus an error, for three steps. The
    arguments are the errors in Q, and their first columns those in V. A corridor attains the bound
    for every k. Due to Bertsekas and Tsitsiklis.
    """

    def bound(errors: Array, size: Array) -> Comparison:
        losses, left = _losses(mdp, policy, errors)
        return at_most(losses, left + 2 * size * (1 - _decay(mdp, errors)) * horizon(mdp) ** 2)

    errors = jnp.stack([first, second, third])
    forms = zip(_through_v(mdp, errors), (errors, norm(errors)), strict=True)
    return jax.vmap(bound)(*map(jnp.stack, forms))


@api_bound.control
def limit_with_one_horizon(mdp: MDP, policy: Array, **errors: Array) -> Comparison:
    """The errors add at most 2γεH."""
    in_q, size = _through_v(mdp, jnp.stack([errors[x] for x in _ERRORS]))
    losses, left = _losses(mdp, policy, in_q)
    return at_most(losses, left + 2 * size * horizon(mdp))


def _state_blind_step(mdp: MDP) -> Callable[[Array], Array]:
    def step(policy: Array) -> Array:
        fit = ops.occupancy(mdp, policy) @ policy_q(mdp, policy)
        return greedy_in(mdp, jnp.broadcast_to(fit, policy.shape))

    return step


@api_bound.control
def api_converges(mdp: MDP, policy: Array, **_: Array) -> Comparison:
    """With a least-squares Q that cannot see the state, it never cycles between two policies."""
    step = _state_blind_step(mdp)
    one, two, three = lax.scan(lambda x, _: (step(x),) * 2, policy, length=3)[1]
    return equal(one, two, where=(one == three).all())


_errors = 0.1 * (np.eye(3, 4, 1) - np.eye(3, 4))[..., None].repeat(2, -1)
api_bound.example(
    mdp=extremal.api_chain(0.9, 0.1, states=4),
    policy=extremal.taking(1, 1, 1, 1),
    **dict(zip(_ERRORS, _errors, strict=True)),
)
api_bound.example(
    mdp=extremal.aliased(0.9),
    policy=extremal.taking(0, 0),
    **dict.fromkeys(_ERRORS, np.zeros((2, 2))),
)
