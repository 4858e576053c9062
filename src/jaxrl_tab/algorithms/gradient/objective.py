"""The return with an entropy bonus, and its exact gradients.

The objective is `E sum_t discount**t * (r_t - entropy * log policy(a_t | s_t))` from `mdp.initial`.
A logit of -inf, which an action that is not allowed has, stays there.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.policies import Evaluation, evaluation, policy_mean, policy_table
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.policies import single_table
from jaxrl_tab.ops.values import require_discounted


def surprise(policy: Array) -> Array:
    """`-log policy`, kept finite where the policy is 0."""
    return -jnp.log(jnp.maximum(policy, jnp.finfo(policy.dtype).eps ** 2))


def soft_evaluation(mdp: MDP, policy: Array, entropy: Any) -> Evaluation:
    """Values that count the bonus: `v = mean(q - entropy * log policy)`."""
    return evaluation(mdp, policy, mdp.initial, entropy * policy_mean(policy, surprise(policy)))


def soft_advantages(mdp: MDP, policy: Array, q: Array, entropy: Any) -> Array:
    """`q - entropy * log policy` less its mean; 0 in terminal states and for barred actions."""
    worth = q + entropy * surprise(policy)
    gaps = worth - policy_mean(policy, worth)[:, None]
    return mdp.restrict(mdp.while_live(gaps.T), 0).T


def slopes(mdp: MDP, policy: Array, values: Evaluation, entropy: Any) -> Array:
    """The gradient in the probabilities, along the simplex."""
    weights = values.occupancy / (1 - mdp.discount)
    return weights[:, None] * soft_advantages(mdp, policy, values.q, entropy)


def softmax_gradient(mdp: MDP, logits: Any, entropy: Any = 0.0) -> Array:
    """The gradient of the return in `logits[s, a]`: `d(s) * policy * A / (1 - discount)`.

    The softmax is over the allowed actions.
    """
    logits = single_table(mdp, "logits", logits, 2, "softmax_gradient")
    require_discounted(mdp, "softmax_gradient")
    policy = jax.nn.softmax(mdp.restrict(logits.T).T)
    return policy * slopes(mdp, policy, soft_evaluation(mdp, policy, entropy), entropy)


def direct_gradient(mdp: MDP, policy: Any, entropy: Any = 0.0) -> Array:
    """The gradient of the return in `policy[s, a]`: `d(s) * A / (1 - discount)`.

    With `q` in place of `A` it differs by a constant in each state, which no move between
    policies sees.
    """
    policy = policy_table(mdp, policy, "direct_gradient")
    require_discounted(mdp, "direct_gradient")
    return slopes(mdp, policy, soft_evaluation(mdp, policy, entropy), entropy)
