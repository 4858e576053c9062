"""Where learners settle, worked out exactly from the model."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.learning import choices
from jaxrl_tab.algorithms.learning.functions import feature_sizes
from jaxrl_tab.mdp import MDP, uniform_policy
from jaxrl_tab.mdp.policies import single_table
from jaxrl_tab.ops.backups import chain_of, q_table
from jaxrl_tab.ops.linear import ChainSystem
from jaxrl_tab.ops.values import values_of_chain
from jaxrl_tab.precision import dot

_MOST_IMPROVEMENTS = 10_000


def epsilon_greedy_values(mdp: MDP, epsilon: Any, undiscounted: bool) -> Array:
    """The values of the best epsilon-greedy policy, by policy iteration among those."""
    allowed, rounding = mdp.action_mask, 64 * jnp.finfo(mdp.dtype).eps

    def improve(carry: Any) -> Any:
        v, _, count = carry
        rule = jax.vmap(choices.epsilon_greedy, (1, 0, None))
        better = values_of_chain(mdp.under(rule(q_table(mdp, v), allowed, epsilon)), undiscounted)
        return better, (better - v).max() > rounding * abs(better).max(), count + 1

    start = values_of_chain(mdp.under(uniform_policy(mdp)), undiscounted), True, 0
    v, unsettled, _ = lax.while_loop(lambda c: c[1] & (c[2] < _MOST_IMPROVEMENTS), improve, start)
    return jnp.where(unsettled, jnp.nan, v)


def visit_shares(mdp: MDP, policy: Any, horizon: Any = None) -> Array:
    """The share of its steps that a learner spends in each state, restarts included."""
    shares: Array = _visit_shares(chain_of(mdp, policy, "visit_shares"), mdp.initial, horizon)
    return shares


@jax.jit
def _visit_shares(chain: MDP, initial: Array, horizon: Any) -> Array:
    if horizon is None:
        # Discounted visits tend to the shares, whether or not episodes end.
        patient = chain.replace(discount=1 - jnp.finfo(chain.dtype).eps ** (2 / 3))
        visits = ChainSystem.of(patient).solve(initial, transposed=True)
    else:

        def later(_: Any, visits: Array) -> Array:
            return initial + chain.transitions.push(visits[None])

        visits = lax.fori_loop(1, horizon, later, initial)
    return visits / visits.sum()


def td_fixed_point(
    mdp: MDP,
    features: Any,
    policy: Any,
    *,
    lambda_: Any = 0.0,
    behaviour: Any = None,
    state_weights: Any = None,
) -> Array:
    """The weights `[d]` at which linear TD(lambda) stands still: LSTD with the true model.

    They solve `F' D (I - lambda g P)^-1 (r + g P F w - F w) = 0`, for the features `F[s, d]`, the
    discount `g` and the chain of `policy`; of several solutions this is the shortest. `D` holds
    `state_weights`, by default the share of steps that `behaviour`, or else `policy`, spends in
    each state. Source: Tsitsiklis and Van Roy (1997), An Analysis of Temporal-Difference Learning
    with Function Approximation.
    """
    chain, features = chain_of(mdp, policy, "td_fixed_point"), jnp.asarray(features, mdp.dtype)
    feature_sizes(features, (mdp.num_states,))
    if state_weights is None:
        state_weights = visit_shares(mdp, policy if behaviour is None else behaviour)
    shares = mdp.while_live(single_table(mdp, "state_weights", state_weights, 1, "td_fixed_point"))
    weights: Array = _standstill(chain, features, shares, lambda_)
    return weights


@jax.jit
def _standstill(chain: MDP, features: Array, shares: Array, lambda_: Any) -> Array:
    onward = jax.vmap(lambda column: chain.transitions.expect(column)[0])(features.T)
    sides = jnp.vstack([features.T - chain.discount * onward, chain.reward_table])
    traced = ChainSystem.of(chain.replace(discount=lambda_ * chain.discount))
    projected = dot(features.T * shares, lax.map(traced.solve, sides).T)
    return shortest_solution(projected[:, :-1], projected[:, -1])


def shortest_solution(matrix: Array, side: Array) -> Array:
    """The least-squares solution of least length."""
    solution: Array = jnp.linalg.lstsq(matrix, side)[0]
    return solution
