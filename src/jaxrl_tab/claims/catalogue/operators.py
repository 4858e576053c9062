"""The Bellman operators and their fixed points. In every statement `H = 1 / (1 - γ)`."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxrl_tab import ops
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.terms import horizon, never_above, norm, policy_q
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most, equal
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import floats
from jaxrl_tab.claims.tables import policies, values
from jaxrl_tab.mdp import MDP


def _backups(mdp: MDP, policy: Array, v: Array) -> Array:
    """`T v` and `T_pi v`."""
    return jnp.stack([ops.bellman(mdp, v), ops.bellman_policy(mdp, policy, v)])


def _contraction(
    mdp: MDP, policy: Array, u: Array, v: Array, size: Callable[[Array], Array]
) -> tuple[Array, Array]:
    moved = _backups(mdp, policy, u) - _backups(mdp, policy, v)
    return jnp.stack([size(x) for x in moved]), mdp.discount * size(u - v)


@given(mdp=mdps(), policy=policies(), u=values(), v=values())
def bellman_contraction(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """‖TU - TV‖ ≤ γ‖U - V‖, for T and Tπ, in sup norm and in span.

    No episode ends. In sup norm, U = V + c attains the bound in every MDP.
    """
    return all_of(*(at_most(*_contraction(mdp, policy, u, v, x)) for x in (norm, jnp.ptp)))


@bellman_contraction.control
def with_equality(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """The sup norm shrinks by exactly γ."""
    return equal(*_contraction(mdp, policy, u, v, norm))


@bellman_contraction.control
def in_euclidean_norm(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """The Euclidean norm shrinks by γ too."""
    return at_most(*_contraction(mdp, policy, u, v, jnp.linalg.norm))


for _u in ([0, 1], [1, 0], [1, 1]):
    bellman_contraction.example(
        mdp=extremal.leak(0.9), policy=extremal.taking(1, 1), u=_u, v=[0, 0]
    )


@given(mdp=mdps(), policy=policies(), u=values(), v=values())
def bellman_monotonicity(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """U ≤ V implies TU ≤ TV and TπU ≤ TπV; and TπV ≤ TV.

    U is the smaller of `u` and `v` in each state. A policy greedy in V has TπV = TV.
    """
    upper = _backups(mdp, policy, v)
    lower = _backups(mdp, policy, jnp.minimum(u, v))
    return all_of(at_most(lower, upper), at_most(upper[1], upper[0]))


@bellman_monotonicity.control
def a_backup_never_lowers(mdp: MDP, policy: Array, u: Array, v: Array) -> Comparison:
    """V ≤ TV for every V."""
    return at_most(v, ops.bellman(mdp, v))


@given(mdp=mdps(), policy=policies(), v=values(), c=floats(-10, 10))
def constant_shift(mdp: MDP, policy: Array, v: Array, c: Array) -> Comparison:
    """T(V + c) = TV + γc, for T and Tπ.

    No episode ends.
    """
    return equal(_backups(mdp, policy, v + c), _backups(mdp, policy, v) + mdp.discount * c)


@constant_shift.control
def shift_undiscounted(mdp: MDP, policy: Array, v: Array, c: Array) -> Comparison:
    """T(V + c) = TV + c."""
    return equal(ops.bellman(mdp, v + c), ops.bellman(mdp, v) + c)


@given(mdp=mdps(), policy=policies(), v=values())
def fixed_points(mdp: MDP, policy: Array, v: Array) -> Comparison:
    """Vπ = (I - γPπ)⁻¹rπ is the only fixed point of Tπ, V* is the only one of T, and Vπ ≤ V*.

    "Only" is checked as: any V at distance d from the fixed point moves by at least (1 - γ)d.
    """
    own, best = ops.policy_values(mdp, policy), ops.optimal_values(mdp)
    P, R = mdp.to_dense()
    system = jnp.eye(mdp.num_states) - mdp.discount * (policy[..., None] * P).sum(1)
    away, moved = abs(jnp.stack([best, own]) - v).max(1), abs(_backups(mdp, policy, v) - v).max(1)
    return all_of(
        equal(system @ own, (policy * R).sum(1)),
        equal(ops.bellman_policy(mdp, policy, own), own),
        equal(ops.bellman(mdp, best), best),
        never_above((1 - mdp.discount) * away, moved),
        never_above(own, best),
    )


@fixed_points.control
def every_policy_is_fixed(mdp: MDP, policy: Array, v: Array) -> Comparison:
    """TVπ = Vπ for every policy."""
    own = ops.policy_values(mdp, policy)
    return equal(ops.bellman(mdp, own), own)


@given(mdp=mdps(), policy=policies())
def value_q_relations(mdp: MDP, policy: Array) -> Comparison:
    """Vπ = Σ π Qπ, Σ π Aπ = 0, Qπ = r + γPVπ and V* = max Q*."""
    v, best = ops.policy_values(mdp, policy), ops.optimal_values(mdp)
    (P, R), q, advantages = mdp.to_dense(), ops.q_values(mdp, v), ops.advantages(mdp, policy)
    return all_of(
        equal((policy * q).sum(1), v),
        equal((policy * advantages).sum(1), 0),
        equal(q, R + mdp.discount * P @ v),
        equal(ops.q_values(mdp, best).max(1), best),
    )


@value_q_relations.control
def value_is_the_best_q(mdp: MDP, policy: Array) -> Comparison:
    """Vπ = max Qπ for every policy."""
    return equal(ops.policy_values(mdp, policy), policy_q(mdp, policy).max(1))


def _return_and_mean_reward(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    paid = (ops.state_action_occupancy(mdp, policy) * mdp.rewards).sum()
    return mdp.initial @ ops.policy_values(mdp, policy), paid


@given(mdp=mdps(), policy=policies())
def occupancy_return(mdp: MDP, policy: Array) -> Comparison:
    """J(π) = H dπ·rπ, and dπ ≥ (1 - γ)μ.

    The occupancy dπ starts from μ and sums to 1, and J(π) = μ·Vπ.
    """
    total, paid = _return_and_mean_reward(mdp, policy)
    least = (1 - mdp.discount) * mdp.initial
    return all_of(equal(total, horizon(mdp) * paid), never_above(least, ops.occupancy(mdp, policy)))


@occupancy_return.control
def return_without_horizon(mdp: MDP, policy: Array) -> Comparison:
    """J(π) = dπ·rπ."""
    return equal(*_return_and_mean_reward(mdp, policy))
