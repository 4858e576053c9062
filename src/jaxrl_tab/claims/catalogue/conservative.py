"""Conservative policy iteration: what a step of size α towards a target policy gains.

The gain is the rise in the return J, and A is the policy advantage: the mean, under the occupancy
of the present policy, of the advantage of the target.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_tab import ops
from jaxrl_tab.algorithms.conservative import step_rules as rules
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.extremal import taking
from jaxrl_tab.claims.catalogue.terms import greedy_in, horizon, mixture
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import floats
from jaxrl_tab.claims.tables import policies, q_values
from jaxrl_tab.mdp import MDP


class _Start:
    """A policy with its values and occupancy, from which to step."""

    def __init__(self, mdp: MDP, policy: Array) -> None:
        self.mdp, self.policy = mdp, policy
        self.v, self.visits = ops.policy_values(mdp, policy), ops.occupancy(mdp, policy)
        self.q = ops.q_values(mdp, self.v)
        self.best_advantage = self.visits @ (self.q.max(1) - self.v)

    def towards(self, target: Array) -> rules.Direction:
        return rules.Direction.of(self.mdp, self.policy, target, self.q, self.visits)

    def gain(self, target: Array, step: Array) -> Array:
        """The gain of each of the steps, cut to `[0, 1]`."""

        def one(step: Array) -> Array:
            mixed = mixture(self.policy, target, jnp.clip(step, 0, 1))
            return self.mdp.initial @ (ops.policy_values(self.mdp, mixed) - self.v)

        return jax.vmap(one)(step) if step.ndim else one(step)


def _guaranteed(mdp: MDP, policy: Array, elsewhere: Array) -> tuple[Array, Array, Array]:
    """The bound, the gains towards the greedy and a careless target, and whether the step fits."""
    start = _Start(mdp, policy)
    step, greedy = (
        rules.guaranteed_step(start.best_advantage, mdp.discount),
        greedy_in(mdp, start.q),
    )
    targets = jnp.stack([greedy, jnp.where(start.visits[:, None] > 0, greedy, elsewhere)])
    gains = jax.vmap(start.gain, (0, None))(targets, step)
    # Not `step <= 1`, which would excuse a NaN.
    return rules.guaranteed_gain(start.best_advantage, mdp.discount), gains, ~(step > 1)


@given(mdp=mdps(rewards=(0, 1)), policy=policies(), elsewhere=policies())
def cpi_improvement(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """A greedy step of α = (1 - γ)²A / (4γ) gains at least (1 - γ)A² / (8γ), if α ≤ 1.

    Rewards are in [0, 1]. The two elements are two targets: the greedy policy, and one that is
    greedy only in the states that `policy` visits and follows `elsewhere` in the rest. The second
    attains the bound on three states as γ tends to 0.
    """
    bound, gains, fits = _guaranteed(mdp, policy, elsewhere)
    return at_most(bound, gains, where=fits)


@cpi_improvement.control
def seven_quarters_of_the_bound(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """The greedy target gains 7/4 times the bound, as it does on nearly every random MDP."""
    bound, gains, fits = _guaranteed(mdp, policy, elsewhere)
    return at_most(7 / 4 * bound, gains[0], where=fits)


@cpi_improvement.control
def step_cut_to_one(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """A step above 1 may be cut to 1."""
    bound, gains, _ = _guaranteed(mdp, policy, elsewhere)
    return at_most(bound, gains[0])


@cpi_improvement.control
def without_one_minus_discount(mdp: MDP, policy: Array, elsewhere: Array) -> Comparison:
    """The gain is at least A² / (8γ)."""
    bound, gains, fits = _guaranteed(mdp, policy, elsewhere)
    return at_most(bound * horizon(mdp), gains[0], where=fits)


for _mdp in [*map(extremal.toggle, (0.1, 0.5, 0.9)), *map(extremal.gate, (0.01, 0.5))]:
    _zeros, _ones = (taking(*[action] * _mdp.num_states) for action in (0, 1))
    cpi_improvement.example(mdp=_mdp, policy=_zeros, elsewhere=_ones)

_any_step = given(mdp=mdps(rewards=(0, 1)), policy=policies(), target=policies(), step=floats(0, 1))


def _general_step(mdp: MDP, policy: Array, target: Array, step: Array, penalty: int) -> Comparison:
    start = _Start(mdp, policy)
    bound = rules.general_bound(step, start.towards(target).advantage, mdp.discount, penalty / 2)
    return at_most(bound, start.gain(target, step))


@_any_step
def cpi_general_step(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """Any step α towards any target gains at least αH(A - 2γαH²).

    Rewards are in [0, 1]. The penalty is attained on two states as α tends to 0.
    """
    return _general_step(mdp, policy, target, step, 2)


@cpi_general_step.control
def half_the_general_penalty(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The gain is at least αH(A - γαH²)."""
    return _general_step(mdp, policy, target, step, 1)


@cpi_general_step.control
def no_penalty(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The gain is at least αHA."""
    return _general_step(mdp, policy, target, step, 0)


cpi_general_step.example(
    mdp=extremal.toggle(0.5), policy=taking(0, 0), target=taking(1, 1), step=0.01
)


def _fitted(start: _Start, estimate: Array) -> tuple[Array, Array, Array]:
    """The policy greedy in `estimate`, its policy advantage, and the error of the estimate."""
    target = greedy_in(start.mdp, estimate)
    error = (start.visits @ (estimate - start.q) ** 2).max()
    return target, start.towards(target).advantage, error


@given(mdp=mdps(rewards=(0, 1)), policy=policies(), estimate=q_values(), step=floats(0, 1))
def cpi_regression_error(mdp: MDP, policy: Array, estimate: Array, step: Array) -> Comparison:
    """A target greedy in an estimate of Qπ has A ≥ B = A* - √(2|A|ε), and gains as if A were B.

    Rewards are in [0, 1], A* is the advantage of the greedy policy, and ε is the largest mean
    squared error of an action under dπ. Any step gains at least αH(B - 2γαH²), and a step of
    (1 - γ)²B / (4γ) in (0, 1] at least (1 - γ)B² / (8γ). A bandit attains A = B.
    """
    start = _Start(mdp, policy)
    target, advantage, error = _fitted(start, estimate)
    least = start.best_advantage - jnp.sqrt(2 * mdp.num_actions * error)
    chosen = rules.guaranteed_step(least, mdp.discount)
    gains = start.gain(target, jnp.stack([step, chosen]))
    return all_of(
        at_most(least, advantage),
        at_most(rules.general_bound(step, least, mdp.discount), gains[0]),
        at_most(
            rules.guaranteed_gain(least, mdp.discount), gains[1], where=(chosen > 0) & (chosen <= 1)
        ),
    )


@cpi_regression_error.control
def error_without_the_root(mdp: MDP, policy: Array, estimate: Array, step: Array) -> Comparison:
    """A ≥ A* - 2ε."""
    start = _Start(mdp, policy)
    _, advantage, error = _fitted(start, estimate)
    return at_most(start.best_advantage - 2 * error, advantage)


cpi_regression_error.example(
    mdp=extremal.bandit(0.5),
    policy=taking(0, 0),
    estimate=[[0.5 + extremal.NUDGE, 0.5]] * 2,
    step=0.1,
)


def _kakade_langford(start: _Start, target: Array, step: Array, penalty: float) -> Comparison:
    advantage, largest, *_ = start.towards(target)
    bound = rules.kakade_langford_bound(step, advantage, start.mdp.discount, penalty / 2 * largest)
    return at_most(bound, start.gain(target, step))


def _fixed_step(start: _Start, target: Array, scale: Array | float = 1.0) -> Comparison:
    """Their step and its gain, both times `scale`."""
    advantage, discount = start.towards(target).advantage, start.mdp.discount
    gain = start.gain(target, scale * rules.kakade_langford_step(advantage, discount))
    least = scale * rules.kakade_langford_gain(advantage, discount)
    return at_most(least, gain, where=advantage >= 0)


@_any_step
def kakade_langford(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """A step gains at least αH(A - 2αγe / (1 - γ(1 - α))), for advantages up to e in size.

    With rewards in [0, 1] and A ≥ 0, a step of (1 - γ)²A / 4 gains at least (1 - γ)A² / 8. A leak
    attains the first bound for every α. Due to Kakade and Langford (2002).
    """
    start = _Start(mdp, policy)
    general = _kakade_langford(start, target, step, 2)
    return all_of(general, _fixed_step(start, target))


@kakade_langford.control
def half_their_penalty(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The same with 1 for the 2 in the penalty."""
    return _kakade_langford(_Start(mdp, policy), target, step, 1)


@kakade_langford.control
def ten_percent_less_penalty(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The same with 1.8 for the 2 in the penalty."""
    return _kakade_langford(_Start(mdp, policy), target, step, 1.8)


@kakade_langford.control
def misquoted_scale(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """A step of (1 - γ)A / 4 gains A² / 8, which is true only of values scaled by 1 - γ."""
    return _fixed_step(_Start(mdp, policy), target, horizon(mdp))


kakade_langford.example(mdp=extremal.leak(0.9), policy=taking(0, 0), target=taking(1, 1), step=0.05)
kakade_langford.example(
    mdp=extremal.toggle(0.9), policy=taking(0, 0), target=taking(1, 0), step=0.05
)


@_any_step
def safe_pi(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """A step gains at least αHA - α²γH²Δ sp / 2, and the best step at least A² / (2γΔ sp).

    Δ is the largest L1 distance between the two policies, and sp the span of the target's
    advantages. The best step is (1 - γ)A / (γΔ sp), if that is in (0, 1). A leak attains the
    penalty as α tends to 0. Due to Pirotta, Restelli, Pecorino and Calandriello (2013).
    """
    start = _Start(mdp, policy)
    advantage, _, span, distance = start.towards(target)
    terms = advantage, mdp.discount, distance, span
    best = rules.safe_step(*terms)
    gains = start.gain(target, jnp.stack([step, best]))
    return all_of(
        at_most(rules.safe_bound(step, *terms), gains[0]),
        at_most(rules.safe_gain(*terms), gains[1], where=(best > 0) & (best < 1)),
    )


@safe_pi.control
def half_the_safe_penalty(mdp: MDP, policy: Array, target: Array, step: Array) -> Comparison:
    """The gain is at least αHA - α²γH²Δ sp / 4."""
    start = _Start(mdp, policy)
    advantage, _, span, distance = start.towards(target)
    bound = rules.safe_bound(step, advantage, mdp.discount, distance, span / 2)
    return at_most(bound, start.gain(target, step))


safe_pi.example(mdp=extremal.leak(0.9), policy=taking(0, 0), target=taking(1, 1), step=0.01)


def _mismatch(above: Array, below: Array) -> Array:
    return jnp.where(above > 0, above / below, 0).max()


@given(mdp=mdps(), policy=policies())
def cpi_optimality_gap(mdp: MDP, policy: Array) -> Comparison:
    """J* - J(π) ≤ H‖d*/dπ‖A* ≤ H²‖d*/μ‖A*, where d* is the occupancy of an optimal policy.

    A* is the advantage of the greedy policy. A bound is void where a ratio is x/0 with x > 0. A
    bandit attains the first.
    """
    start, best, H = _Start(mdp, policy), ops.optimal_values(mdp), horizon(mdp)
    ideal = ops.occupancy(mdp, ops.greedy(mdp, ops.q_values(mdp, best)))
    own, first = _mismatch(ideal, start.visits), _mismatch(ideal, mdp.initial)
    bound = H * own * start.best_advantage
    return all_of(
        at_most(mdp.initial @ (best - start.v), bound, where=own < jnp.inf),
        at_most(bound, H**2 * first * start.best_advantage, where=first < jnp.inf),
    )


@cpi_optimality_gap.control
def no_mismatch(mdp: MDP, policy: Array) -> Comparison:
    """J* - J(π) ≤ HA*."""
    start = _Start(mdp, policy)
    gap = mdp.initial @ (ops.optimal_values(mdp) - start.v)
    return at_most(gap, horizon(mdp) * start.best_advantage)


cpi_optimality_gap.example(mdp=extremal.bandit(0.9), policy=taking(0, 0))
cpi_optimality_gap.example(mdp=extremal.chain(0.9), policy=taking(0, 0, 0))
