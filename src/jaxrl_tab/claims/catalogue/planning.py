"""Value iteration, policy iteration, and greedy policies."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab import ops
from jaxrl_tab.algorithms import ModifiedPolicyIteration, PolicyIteration, ValueIteration
from jaxrl_tab.claims.catalogue import extremal
from jaxrl_tab.claims.catalogue.terms import after, horizon, norm
from jaxrl_tab.claims.claim import given
from jaxrl_tab.claims.comparisons import Comparison, all_of, at_most
from jaxrl_tab.claims.models import mdps
from jaxrl_tab.claims.strategy import integers
from jaxrl_tab.claims.tables import policies, q_values, values
from jaxrl_tab.mdp import MDP

_STEPS = 4


def _errors(mdp: MDP, v: Array, k: Array) -> tuple[Array, Array]:
    """The distance to `v*` after `k` steps of value iteration, and before them."""
    best = ops.optimal_values(mdp)
    return norm(after(ValueIteration(initial_v=v), mdp, k).v - best), norm(v - best)


@given(mdp=mdps(), v=values(), k=integers(1, 20))
def vi_rate(mdp: MDP, v: Array, k: Array) -> Comparison:
    """‖TᵏV - V*‖ ≤ γᵏ‖V - V*‖, and ‖V - V*‖ ≤ H‖TV - V‖.

    V = V* + c attains both.
    """
    last, first = _errors(mdp, v, k)
    residual = norm(ops.bellman(mdp, v) - v)
    return all_of(at_most(last, mdp.discount**k * first), at_most(first, horizon(mdp) * residual))


@vi_rate.control
def one_more_discount(mdp: MDP, v: Array, k: Array) -> Comparison:
    """‖TᵏV - V*‖ ≤ γᵏ⁺¹‖V - V*‖."""
    last, first = _errors(mdp, v, k)
    return at_most(last, mdp.discount ** (k + 1) * first)


@vi_rate.control
def residual_without_horizon(mdp: MDP, v: Array, k: Array) -> Comparison:
    """‖V - V*‖ ≤ ‖TV - V‖."""
    return at_most(_errors(mdp, v, k)[1], norm(ops.bellman(mdp, v) - v))


def _between_bounds(mdp: MDP, v: Array, reach: Array) -> Comparison:
    improved, best = ops.bellman(mdp, v), ops.optimal_values(mdp)
    own = ops.policy_values(mdp, ops.greedy(mdp, ops.q_values(mdp, v)))
    low, high = improved + reach * (improved - v).min(), improved + reach * (improved - v).max()
    return all_of(at_most(low, own), at_most(own, best), at_most(best, high))


@given(mdp=mdps(), v=values())
def span_bounds(mdp: MDP, v: Array) -> Comparison:
    """TV + γH min b ≤ Vπ ≤ V* ≤ TV + γH max b, for b = TV - V and π greedy in V.

    No episode ends. V = V* + c makes all four equal. Due to MacQueen and to Porteus.
    """
    return _between_bounds(mdp, v, mdp.discount * horizon(mdp))


@span_bounds.control
def one_step_of_reach(mdp: MDP, v: Array) -> Comparison:
    """The same with γ in place of γH."""
    return _between_bounds(mdp, v, mdp.discount)


def _greedy_loss(mdp: MDP, table: Array, factor: Any) -> Comparison:
    """The loss of the policy greedy in values or in action values is `factor * H` their error."""
    best = ops.optimal_values(mdp)
    q, truth = (
        (table, ops.q_values(mdp, best)) if table.ndim > 1 else (ops.q_values(mdp, table), best)
    )
    loss = norm(best - ops.policy_values(mdp, ops.greedy(mdp, q)))
    return at_most(loss, factor * horizon(mdp) * norm(table - truth))


@given(mdp=mdps(), v=values(), q=q_values())
def greedy_loss(mdp: MDP, v: Array, q: Array) -> Comparison:
    """A policy greedy in V loses at most 2γH‖V - V*‖; one greedy in Q, at most 2H‖Q - Q*‖.

    The loss is ‖V* - Vπ‖. Both bounds are attained on two states. Due to Singh and Yee.
    """
    return all_of(_greedy_loss(mdp, v, 2 * mdp.discount), _greedy_loss(mdp, q, 2))


@greedy_loss.control
def ten_percent_less_loss(mdp: MDP, v: Array, q: Array) -> Comparison:
    """The loss is at most 1.8γH‖V - V*‖."""
    return _greedy_loss(mdp, v, 1.8 * mdp.discount)


@greedy_loss.control
def discount_in_the_q_form(mdp: MDP, v: Array, q: Array) -> Comparison:
    """The loss is at most 2γH‖Q - Q*‖."""
    return _greedy_loss(mdp, q, 2 * mdp.discount)


greedy_loss.example(mdp=extremal.trap(0.9, 0.5), v=[0.5, -0.5], q=[[-0.9, 0], [0, 0]])
greedy_loss.example(mdp=extremal.bandit(0.9), v=[10, 10], q=[[9.5 + extremal.NUDGE, 9.5]] * 2)


def _improvement(mdp: MDP, policy: Array) -> tuple[Array, Array]:
    """The values before and after one step of policy iteration."""
    algo = PolicyIteration(initial_policy=policy)
    start = algo.init(mdp)
    return start.v, algo.step(mdp, start).v


@given(mdp=mdps(), policy=policies())
def pi_improvement(mdp: MDP, policy: Array) -> Comparison:
    """Vπ ≤ TVπ ≤ Vπ' in every state, for π' greedy in Vπ.

    Vπ = TVπ only if π is optimal.
    """
    old, new = _improvement(mdp, policy)
    return all_of(at_most(old, ops.bellman(mdp, old)), at_most(ops.bellman(mdp, old), new))


@pi_improvement.control
def greedy_in_the_reward(mdp: MDP, policy: Array) -> Comparison:
    """A policy greedy in the reward alone improves on π too."""
    myopic = ops.greedy(mdp, mdp.rewards)
    return at_most(ops.policy_values(mdp, policy), ops.policy_values(mdp, myopic))


def _pi_rate(mdp: MDP, policy: Array, rate: Array) -> Comparison:
    best, (old, new) = ops.optimal_values(mdp), _improvement(mdp, policy)
    return at_most(norm(best - new), rate * norm(best - old))


@given(mdp=mdps(), policy=policies())
def pi_rate(mdp: MDP, policy: Array) -> Comparison:
    """‖V* - Vπ'‖ ≤ γ‖V* - Vπ‖, for π' greedy in Vπ.

    A corridor attains it in every step but the last.
    """
    return _pi_rate(mdp, policy, mdp.discount)


@pi_rate.control
def rate_squared(mdp: MDP, policy: Array) -> Comparison:
    """The error shrinks by γ²."""
    return _pi_rate(mdp, policy, mdp.discount**2)


@pi_rate.control
def ten_percent_faster(mdp: MDP, policy: Array) -> Comparison:
    """The error shrinks by 0.9γ."""
    return _pi_rate(mdp, policy, 0.9 * mdp.discount)


pi_rate.example(mdp=extremal.chain(0.9), policy=extremal.taking(0, 0, 0))


def _changes(mdp: MDP, policy: Array, most: Array | int) -> Array:
    """How often policy iteration changes its policy, counted up to one more than `most`."""
    algo = PolicyIteration(initial_policy=policy.argmax(1))

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state = algo.step(mdp, carry[0])
        changed = (state.policy != carry[0].policy).any()
        return state, carry[1] + changed, changed

    start = algo.init(mdp), jnp.int32(0), jnp.array(True)
    count: Array = lax.while_loop(lambda carry: carry[2] & (carry[1] <= most), step, start)[1]
    return count


@given(mdp=mdps(), policy=policies())
def pi_iterations(mdp: MDP, policy: Array) -> Comparison:
    """Policy iteration changes its policy at most |S|(|A| - 1)⌈H ln H⌉ times.

    It starts from the likeliest actions of `policy`, and keeps its action on a tie. Due to
    Scherrer (2013).
    """
    rounds = jnp.ceil(horizon(mdp) * jnp.log(horizon(mdp)))
    most = mdp.num_states * (mdp.num_actions - 1) * rounds
    return at_most(_changes(mdp, policy, most), most)


@pi_iterations.control
def one_change_for_each_state(mdp: MDP, policy: Array) -> Comparison:
    """It changes its policy at most |S| times."""
    return at_most(_changes(mdp, policy, mdp.num_states), mdp.num_states)


pi_iterations.example(mdp=extremal.stairs(), policy=extremal.taking(0, 0, among=4))


@given(mdp=mdps(), v=values(), m=integers(1, 6))
def mpi_sandwich(mdp: MDP, v: Array, m: Array) -> Comparison:
    """If TV₀ ≥ V₀, modified policy iteration rises, and TᵏV₀ ≤ Vₖ ≤ V*.

    A step is m sweeps of the greedy policy, so m = 1 is value iteration. V₀ is `v` plus the
    greatest constant that meets the assumption, and k runs to 4.
    """
    start = v + horizon(mdp) * (ops.bellman(mdp, v) - v).min()
    algo = ModifiedPolicyIteration(sweeps=m, initial_v=start)

    def step(carry: tuple[Any, Array], _: None) -> tuple[Any, Any]:
        state, swept = algo.step(mdp, carry[0]), ops.bellman(mdp, carry[1])
        return (state, swept), (carry[0].v, swept, state.v)

    old, swept, new = lax.scan(step, (algo.init(mdp), start), length=_STEPS)[1]
    return all_of(at_most(old, new), at_most(swept, new), at_most(new, ops.optimal_values(mdp)))


@mpi_sandwich.control
def contracts_from_any_start(mdp: MDP, v: Array, m: Array) -> Comparison:
    """From any start, a step shrinks ‖V - V*‖ by γ."""
    best, new = (
        ops.optimal_values(mdp),
        after(ModifiedPolicyIteration(sweeps=m, initial_v=v), mdp, 1),
    )
    return at_most(norm(new.v - best), mdp.discount * norm(v - best))


mpi_sandwich.example(mdp=extremal.trap(0.9, 0.5), v=[0.5, -0.5], m=2)
