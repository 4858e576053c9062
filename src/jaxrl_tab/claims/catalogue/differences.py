"""How returns and occupancies differ between two policies, or between two models."""

from typing import Any

import numpy as np
from jax import Array

from jaxrl_tab import ops
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.terms import distances, horizon, mixture, norm
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most, equal
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import floats
from jaxrl_tab.claims.tables import policies
from jaxrl_tab.mdp import MDP


def _performance_difference(mdp: MDP, policy: Array, other: Array, visiting: Array) -> Comparison:
    gain = mdp.initial @ (ops.policy_values(mdp, other) - ops.policy_values(mdp, policy))
    advantages = (other * ops.advantages(mdp, policy)).sum(1)
    return equal(gain, horizon(mdp) * ops.occupancy(mdp, visiting) @ advantages)


@given(mdp=mdps(), policy=policies(), other=policies())
def performance_difference(mdp: MDP, policy: Array, other: Array) -> Comparison:
    """J(π') - J(π) = H Σ dπ'(s) π'(a|s) Aπ(s, a), for any two policies and any start."""
    return _performance_difference(mdp, policy, other, other)


@performance_difference.control
def under_the_old_occupancy(mdp: MDP, policy: Array, other: Array) -> Comparison:
    """The same with dπ in place of dπ'."""
    return _performance_difference(mdp, policy, other, policy)


@given(mdp=mdps(), policy=policies(), target=policies(), step=floats(0, 1))
def mixture_distance(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """In each state the mixture (1 - α)π + απ' is at L1 distance α‖π' - π‖₁ ≤ 2α from π.

    Policies that share no action attain the bound.
    """
    moved = distances(mixture(policy, target, step), policy)
    return all_of(equal(moved, step * distances(target, policy)), at_most(moved, 2 * step))


@mixture_distance.control
def at_most_the_step(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The distance is at most α."""
    return at_most(distances(mixture(policy, target, step), policy), step)


def _shift(mdp: MDP, policy: Array, other: Array) -> tuple[Array, Array, Array]:
    """The distance between the occupancies, and its two bounds."""
    visits = ops.occupancy(mdp, policy)
    apart = mdp.discount * horizon(mdp) * distances(other, policy)
    return distances(ops.occupancy(mdp, other), visits), visits @ apart, apart.max()


@given(mdp=mdps(), policy=policies(), target=policies(), step=floats(0, 1))
def occupancy_shift(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """‖dπ' - dπ‖₁ ≤ γH Σ dπ(s)‖π' - π‖₁ ≤ γH max ‖π' - π‖₁ ≤ 2γHα.

    Here π' mixes a share α of `target` into π, so α = 1 gives any policy. A leak out of the start
    state attains all three as α tends to 0.
    """
    shift, mean, worst = _shift(mdp, policy, mixture(policy, target, step))
    loosest = 2 * mdp.discount * horizon(mdp) * step
    return all_of(at_most(shift, mean), at_most(mean, worst), at_most(worst, loosest))


@occupancy_shift.control
def half_the_shift(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The shift is at most γH max ‖π' - π‖₁ / 2."""
    shift, _, worst = _shift(mdp, policy, mixture(policy, target, step))
    return at_most(shift, worst / 2)


@occupancy_shift.control
def ten_percent_less_shift(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The shift is at most 0.9γH max ‖π' - π‖₁."""
    shift, _, worst = _shift(mdp, policy, mixture(policy, target, step))
    return at_most(shift, 0.9 * worst)


occupancy_shift.example(
    mdp=extremal.leak(0.9), policy=extremal.taking(0, 0), target=extremal.taking(1, 1), step=1e-5
)


def _model_difference(mdp: MDP, model: MDP, policy: Array, visiting: MDP) -> Comparison:
    v = ops.policy_values(mdp, policy)
    errors = ops.q_values(model, v) - ops.q_values(mdp, v)
    mean = (ops.state_action_occupancy(visiting, policy) * errors).sum()
    return equal(mdp.initial @ (ops.policy_values(model, policy) - v), horizon(mdp) * mean)


def _model_bound(mdp: MDP, model: MDP, policy: Array, factor: Any) -> Comparison:
    (P, R), (other_P, other_R) = mdp.to_dense(), model.to_dense()
    bound = norm(other_R - R) + factor * mdp.discount * distances(other_P, P).max()
    error = norm(ops.policy_values(model, policy) - ops.policy_values(mdp, policy))
    return at_most(error, horizon(mdp) * bound)


@given(mdp=mdps(rewards=(0, 1)), model=mdps(near="mdp"), policy=policies())
def simulation_lemma(mdp: MDP, model: MDP, policy: Array) -> Comparison:
    """In a second model, ‖V'π - Vπ‖ ≤ H ε_r + γH² ε_P / 2; and J' - J = H E[r' - r + γ(P' - P)Vπ].

    Rewards are in [0, 1] and differ by at most ε_r, and rows of P by at most ε_P in L1. The mean is
    under the occupancy in the second model. A slow leak attains the bound.
    """
    bound = _model_bound(mdp, model, policy, horizon(mdp) / 2)
    return all_of(bound, _model_difference(mdp, model, policy, model))


@simulation_lemma.control
def under_the_true_occupancy(mdp: MDP, model: MDP, policy: Array) -> Comparison:
    """The identity holds under the occupancy in the first model."""
    return _model_difference(mdp, model, policy, mdp)


@simulation_lemma.control
def one_horizon_for_transitions(mdp: MDP, model: MDP, policy: Array) -> Comparison:
    """The last term is γH ε_P."""
    return _model_bound(mdp, model, policy, 1)


@simulation_lemma.control
def ten_percent_less_error(mdp: MDP, model: MDP, policy: Array) -> Comparison:
    """With equal rewards, the error is at most 0.45γH² ε_P."""
    model = model.with_reward_table(mdp.reward_table)
    return _model_bound(mdp, model, policy, 0.45 * horizon(mdp))


def _leaking(rate: float) -> MDP:
    P = np.array([[1 - rate, rate], [0, 1]])[:, None].repeat(2, 1)
    return MDP.from_dense(P, [[1, 1], [0, 0]], 0.9, initial=[1, 0])


simulation_lemma.example(mdp=_leaking(0), model=_leaking(1e-5), policy=extremal.taking(0, 0))
