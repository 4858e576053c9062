import pickle

import jax
import numpy as np
import pytest
from scipy import optimize, sparse, special

import jaxrl_tab as jt
from benchmarks.speed import models
from jaxrl_tab.solving.methods import METHODS
from tests.models import (
    LAYOUTS,
    V_STAR,
    P,
    R,
    build,
    model_m,
    numpy_optimal_values,
    numpy_policy_values,
    random_arrays,
)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("discount", V_STAR)
def test_model_m_in_float64_with_x64_off(layout, discount):
    solution = jt.solve(model_m(discount, layout))
    assert abs(solution.v - V_STAR[discount]).max() <= solution.error_bound
    assert solution.error_bound <= 1e-8 * V_STAR[discount].max()
    assert solution.policy.tolist() == [0, 1]
    assert type(solution.v) is np.ndarray and solution.v.dtype == np.float64
    assert not jax.config.jax_enable_x64


@pytest.mark.slow_except("value_iteration", "policy_iteration", "vi", "*Iteration")
@pytest.mark.parametrize("method", [*METHODS, "vi", "Policy Iteration", jt.ValueIteration])
def test_every_method_with_its_defaults(method):
    solution = jt.solve(model_m([0.99, 0.999]), method=method)
    np.testing.assert_allclose(solution.v, [V_STAR[0.99], V_STAR[0.999]], rtol=1e-8)


def test_an_iteration_cap_is_kept_and_reported():
    options = {"method": "value_iteration", "max_iterations": 3, "tol": 1e-9}
    with pytest.raises(jt.ConvergenceError, match="after 3 iterations") as raised:
        jt.solve(model_m(), **options)
    assert pickle.loads(pickle.dumps(raised.value)).solution.iterations == 3
    assert not jt.solve(model_m(), throw=False, **options).converged


def test_a_failure_names_the_member_and_keeps_the_batch():
    with pytest.raises(jt.ConvergenceError, match=r"1 of 2 .* member 1.*raise tol") as raised:
        jt.solve(model_m([0.9, 0.9999]), tol=1e-10)
    assert raised.value.solution.converged.tolist() == [True, False]
    np.testing.assert_allclose(raised.value.solution.v, [V_STAR[0.9], V_STAR[0.9999]], rtol=1e-10)


def test_values_that_overflow_are_not_certified():
    with pytest.raises(jt.ConvergenceError, match="too large"):
        jt.solve(jt.MDP.from_dense(P, R * 5e307, 0.9))


@pytest.mark.slow_except("*-None")
@pytest.mark.parametrize("method", [None, "vi", "pi", "mpi"])
@pytest.mark.parametrize("reward", [2, 0])
def test_equal_rewards(method, reward):
    solution = jt.solve(jt.MDP.from_dense(P, np.full((2, 2), reward), 0.9), method=method)
    np.testing.assert_allclose(solution.v, [10 * reward] * 2, rtol=1e-12)
    assert solution.optimal_actions().all()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_scaled_rewards(scale):
    solution = jt.solve(jt.MDP.from_dense(P, R * scale, 0.9))
    np.testing.assert_allclose(solution.v, V_STAR[0.9] * scale, rtol=1e-8)
    assert solution.policy.tolist() == [0, 1]


def test_a_huge_penalty_does_not_loosen_the_bound():
    solution = jt.solve(jt.MDP.from_dense(P, [[1, -1e30], [2, 3]], 0.9), tol=1e-10)
    np.testing.assert_allclose(solution.v, V_STAR[0.9], atol=1e-10)


@pytest.mark.slow_except("dense")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_terminal_state_is_worth_exactly_zero(layout):
    solution = jt.solve(model_m(layout=layout, terminal=[False, True]))
    assert solution.v[1] == 0
    assert abs(solution.v[0] - 20 / 11) <= solution.error_bound


@pytest.mark.slow
def test_agreement_with_quantecon_on_a_thousand_models():
    markov = pytest.importorskip("quantecon.markov")
    P, R = random_arrays(0, 8, 3, (1000,), concentration=0.2)
    rng = np.random.default_rng(1)
    R[..., 1:][rng.random((1000, 8, 2)) < 0.2] = -np.inf
    discounts = rng.choice([0.1, 0.9, 0.99, 0.999], 1000)
    solution = jt.solve(jt.MDP.from_dense(P, R, discounts), tol=1e-7)
    theirs = [markov.DiscreteDP(*model).solve("pi") for model in zip(R, P, discounts, strict=True)]
    np.testing.assert_allclose(solution.v, [x.v for x in theirs], atol=1e-7, rtol=0)
    np.testing.assert_array_equal(solution.policy, [x.sigma for x in theirs])


def test_agreement_with_the_linear_program_and_its_dual(x64):
    P, R = random_arrays(2, 12, 4, concentration=0.1)
    mdp = jt.MDP.from_dense(P, R, 0.95)
    constraints = (0.95 * P - np.eye(12)[:, None]).reshape(48, 12)
    program = optimize.linprog(np.full(12, 1 / 12), constraints, -R.ravel(), bounds=(None, None))
    solution = jt.solve(mdp)
    np.testing.assert_allclose(solution.v, program.x, atol=1e-6)
    visits = jt.ops.state_action_occupancy(mdp, solution.policy)
    np.testing.assert_allclose(visits.ravel(), -0.05 * program.ineqlin.marginals, atol=1e-8)


@pytest.mark.slow_except("ring-*")
@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        (models.ring, (300,)),
        (models.queue, (300,)),
        (models.river, (300,)),
        (models.closed_classes, (300,)),
        (models.grid, (18,)),
        (models.garnet, (300, 2, 1)),
    ],
)
def test_large_chains_that_hardly_mix(family, sizes):
    mdps = family(np.random.default_rng(0), 3, *sizes).build([0.5, 0.999, 0.9999])
    solution = jt.solve(mdps, tol=1e-6)
    for v, *model in zip(solution.v, *mdps.to_dense(), [0.5, 0.999, 0.9999], strict=True):
        np.testing.assert_allclose(v, numpy_optimal_values(*model), atol=1e-6, rtol=0)


@pytest.mark.slow
def test_a_sparse_ring_of_200_000_states_stays_sparse():
    size, discount = 200_000, 0.9999
    ring = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    solution = jt.solve(jt.MDP.from_dense(ring, np.eye(size, 1), discount))
    expected = discount ** (-np.arange(size) % size) / (1 - discount**size)
    assert abs(solution.v - expected).max() <= solution.error_bound <= 1e-8


@pytest.mark.slow
def test_dense_rows_with_few_outcomes_are_not_charged_for_their_zeros():
    mdp = models.closed_classes(np.random.default_rng(0), 1, 600).build(0.9999)[0]
    P, R = mdp.to_dense()
    R += np.arange(600)[:, None] // 150
    assert jt.solve(jt.MDP.from_dense(P, R, 0.9999), tol=2e-6).converged


@pytest.mark.slow
def test_a_warm_start_saves_iterations():
    mdps = jt.MDP.from_dense(*random_arrays(3, 6, 3, (4,)), 0.99)
    cold = jt.solve(mdps, tol=1e-9)
    warm = jt.solve(mdps, tol=1e-6, initial_v=cold.v)
    assert (warm.iterations == 1).all() and (cold.iterations > 1).all()
    assert (
        jt.solve(mdps, method=jt.PolicyIteration(initial_policy=cold.policy)).iterations == 1
    ).all()


@pytest.mark.slow_except("None")
@pytest.mark.parametrize("method", [None, "pi"])
def test_costs(method):
    P, R = random_arrays(4, 6, 3)
    mask = R > 0.15
    mdp = jt.MDP.from_dense(P, R, 0.9, action_mask=mask)
    solution = jt.solve(mdp, minimize=True, method=method, initial_v=np.ones(6))
    expected = -numpy_optimal_values(P, np.where(mask, -R, -np.inf), 0.9)
    np.testing.assert_allclose(solution.v, expected, rtol=1e-8)
    np.testing.assert_array_equal(solution.policy, solution.q.argmin(-1))
    np.testing.assert_array_equal(solution.optimal_actions(), np.eye(3)[solution.policy])


def test_actions_within_a_tolerance():
    solution = jt.solve(model_m())  # The gaps are 11/29 and 2/29.
    assert solution.optimal_actions(0.1).tolist() == [[True, False], [True, True]]
    assert solution.optimal_actions(0.4).all()


@pytest.mark.slow_except("None")
@pytest.mark.parametrize("method", [None, "vi", "pi", "gauss_seidel", "anderson"])
def test_a_temperature_gives_the_soft_fixed_point(method):
    P, R = random_arrays(5, 6, 3)
    R[0, 1], live = -np.inf, np.arange(6) < 5
    v = np.zeros(6)
    for _ in range(400):
        v = live * 0.3 * special.logsumexp((R + 0.9 * P @ v) / 0.3, axis=1)
    mdp = jt.MDP.from_dense(P, R, 0.9, terminal=~live)
    solution = jt.solve(mdp, temperature=0.3, method=method)
    assert abs(solution.v - v).max() <= solution.error_bound <= 1e-7
    expected = special.softmax((R + 0.9 * P @ v) / 0.3, axis=1)
    np.testing.assert_allclose(solution.policy[:5], expected[:5], atol=1e-6)


def test_a_tiny_temperature_does_not_overflow():
    np.testing.assert_allclose(jt.solve(model_m(), temperature=1e-12).v, V_STAR[0.9], rtol=1e-8)


@pytest.mark.slow_except("dense")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_policies_broadcast_against_models(layout):
    P, R = random_arrays(6, 4, 2, (3,))
    policies = np.random.default_rng(0).integers(2, size=(5, 1, 4))
    answer = jt.evaluate(build(layout, P, R, 0.99), policies)
    assert answer.v.shape == (5, 3, 4)
    for i, j in np.ndindex(5, 3):
        v = numpy_policy_values(P[j], R[j], 0.99, policies[i, 0])
        np.testing.assert_allclose(answer.v[i, j], v, rtol=1e-11)
        np.testing.assert_allclose(answer.q[i, j], R[j] + 0.99 * P[j] @ v, rtol=1e-11)


def test_a_float32_policy_is_rescaled():
    P, R = random_arrays(7, 4, 3)
    answer = jt.evaluate(jt.MDP.from_dense(P, R, 0.999), np.full((4, 3), 1 / 3, np.float32))
    expected = numpy_policy_values(P, R, 0.999, np.full((4, 3), 1 / 3))
    np.testing.assert_allclose(answer.v, expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "tol must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"method": "newton"}, "choose from value_iteration"),
        ({"method": jt.CPI()}, "must be a planner"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"initial_v": [0, np.nan]}, "state 1: initial_v is nan"),
        ({"initial_v": [0, 1, 2]}, "initial_v must be"),
        ({"criterion": "best"}, "no criterion 'best'"),
        ({"temperature": -1}, "temperature must be"),
        ({"terminal_values": [0, 0]}, "does not apply"),
        ({"dtype": int}, "float32 or float64"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(jt.InputError, match=message):
        jt.solve(model_m(), **options)


def test_a_batch_that_mixes_discount_1_with_others_is_refused():
    with pytest.raises(jt.InputError, match="member 1 has discount 1"):
        jt.solve(model_m([0.9, 1]))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 2], "state 1: the policy takes action 2"),
        ([-1, 0], "state 0: the policy takes action -1"),
        ([0, 1], "state 1, action 1: .* not allowed"),
        ([[0.5, 0.6], [1, 0]], "state 0: the policy sums to 1.1"),
        ([[1.5, -0.5], [1, 0]], "state 0, action 1: .* -0.5"),
        ([0.0, 1.0], "a policy is integers"),
    ],
)
@pytest.mark.parametrize("function", [jt.evaluate, jt.ops.policy_values])
def test_bad_policies(function, policy, message):
    with pytest.raises(jt.InputError, match=message):
        function(model_m(action_mask=[[1, 1], [1, 0]]), policy)
