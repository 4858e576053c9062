import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from jaxrl_tab import analysis
from tests.models import (
    LAYOUTS,
    V_STAR,
    P,
    R,
    build,
    chain,
    model_m,
    numpy_optimal_values,
    random_arrays,
)

POLICIES = list(itertools.product(range(2), repeat=4))


def hard_arrays(seed, count=40):
    """Models of 4 states, most rows of which are sure, so many are periodic or multichain."""
    rng = np.random.default_rng(seed)
    targets = np.eye(4)[rng.integers(4, size=(2, count, 4, 2))]
    share = rng.choice([1, 1, 0.5, 0.1], (count, 4, 2, 1))
    return share * targets[0] + (1 - share) * targets[1], rng.random((count, 4, 2))


def cesaro(matrix):
    """The limit of the lazy chain, which has no period, by repeated squaring."""
    power = (np.eye(len(matrix)) + matrix) / 2
    for _ in range(40):
        power = power @ power
        power /= power.sum(-1, keepdims=True)
    return power


def occupancy(P, policy, initial, discount=0.9):
    matrix = chain(P, P[..., 0], policy)[0]
    return sum(initial @ np.linalg.matrix_power(discount * matrix, t) for t in range(400))


def walk(up, down, discount=0.9, **options):
    """A birth-death chain with one action."""
    states = np.arange(len(up))
    next_states = (states[:, None, None] + [-1, 0, 1]).clip(0, states[-1])
    probs = np.stack([down, 1 - up - down, up], -1)[:, None]
    return jt.MDP.from_successors(next_states, probs, states[:, None], discount, **options)


@pytest.mark.slow_except("dense")
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_the_stationary_distribution_is_the_cesaro_limit(layout, seed):
    P, R = hard_arrays(seed)
    initial = np.random.default_rng(seed).dirichlet(np.ones(4), len(P))
    found = analysis.stationary_distribution(build(layout, P, R, 0.5), [0] * 4, initial=initial)
    expected = [start @ cesaro(matrix) for start, matrix in zip(initial, P[:, :, 0], strict=True)]
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, expected, atol=1e-12, rtol=0)


def test_policies_broadcast_and_an_end_takes_its_share():
    policies = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 1]], [[0.5, 0.5], [0.5, 0.5]]])
    found = analysis.stationary_distribution(model_m(), policies)
    np.testing.assert_allclose(found, [[2 / 3, 1 / 3], [0.5, 0.5], [5 / 11, 6 / 11]], rtol=1e-14)
    fork = [[[0, 0.3, 0.7]], [[0, 1, 0]], [[0, 0, 1]]]
    mdp = jt.MDP.from_dense(fork, np.zeros((3, 1)), 1, terminal=[0, 0, 1], initial=[1, 0, 0])
    assert analysis.stationary_distribution(mdp, [0, 0, 0]).tolist() == pytest.approx([0, 0.3, 0])


@pytest.mark.slow
def test_the_stationary_distribution_of_a_long_periodic_queue():
    states = 100_000
    up = np.r_[1, np.full(states - 2, 0.4), 0]
    found = analysis.stationary_distribution(walk(up, 1 - up), np.zeros(states, int))
    weights = np.cumprod(np.r_[1, up[:-1] / (1 - up[1:])])
    assert abs(found - weights / weights.sum()).sum() < 1e-10


@pytest.mark.slow
def test_the_stationary_distribution_of_a_large_chain_that_mixes_well():
    rng, states = np.random.default_rng(0), 30_000
    targets, probs = rng.integers(states, size=(states, 1, 3)), rng.dirichlet([1] * 3, (states, 1))
    mdp = jt.MDP.from_successors(targets, probs, np.zeros((states, 1)), 0.9)
    expected = np.full(states, 1 / states)
    for _ in range(300):
        expected = np.bincount(targets.ravel(), (expected[:, None, None] * probs).ravel(), states)
    found = analysis.stationary_distribution(mdp, np.zeros(states, int))
    assert abs(found - expected).sum() < 1e-11


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [0.5, 0.05, 0.02, 1e-3])
def test_two_deep_wells_get_their_true_shares_or_a_refusal(ratio):
    up, down = np.repeat([0.4 * ratio, 0.4], 8), np.repeat([0.5, 0.4 * ratio], 8)
    weights = np.cumprod(np.r_[1, up[:-1] / down[1:]])
    if ratio < 0.01:
        with pytest.raises(jt.InputError, match="too small for float64"):
            analysis.stationary_distribution(walk(up, down), [0] * 16)
    else:
        found = analysis.stationary_distribution(walk(up, down), [0] * 16)
        np.testing.assert_allclose(found, weights / weights.sum(), atol=1e-12, rtol=0)


@pytest.mark.slow
def test_the_stationary_distribution_has_a_gradient(x64):
    def share(p2):
        return analysis.stationary_distribution(jt.envs.stay_switch(0.9, p2), [1, 1])[0]

    assert jax.grad(share)(0.5) == pytest.approx(1 / 1.5**2)


def brute_diameter(P):
    times = np.full((4, 4), np.inf)
    for target, policy in itertools.product(range(4), POLICIES):
        matrix = P[range(4), policy]
        matrix[target] = np.eye(4)[target]
        sure = (cesaro(matrix)[:, target] > 1 - 1e-9) & (np.arange(4) != target)
        steps = np.linalg.solve(np.eye(sure.sum()) - matrix[sure][:, sure], np.ones(sure.sum()))
        times[sure, target] = np.minimum(times[sure, target], steps)
    return times[~np.eye(4, dtype=bool)].max()


@pytest.mark.slow
def test_the_diameter_is_that_found_by_trying_every_policy():
    P, R = hard_arrays(0)
    expected = np.array([brute_diameter(member) for member in P])
    assert 10 < np.isfinite(expected).sum() < 35
    np.testing.assert_allclose(analysis.diameter(build("dense", P, R, 0.9)), expected, rtol=1e-8)


@pytest.mark.slow
def test_the_diameter_respects_masks_and_ends_but_not_padding():
    spokes = np.arange(1, 100)
    state, target = np.r_[0 * spokes, spokes], np.r_[spokes, 0 * spokes]
    hub = jt.MDP.from_outcomes(state, 0 * state, target, np.where(state, 1, 1 / 99), state, 0.9)
    models = [
        (model_m(), 1),
        (model_m(action_mask=[[1, 0], [1, 0]]), 4),
        (model_m(terminal=[0, 1]), np.inf),
        (model_m(terminated=P == 0.25), np.inf),
        (jt.envs.combination_lock(1), 0),
        (jt.envs.gridworld(["." * 5] * 4), 7),
        (hub, 198),
    ]
    found = analysis.diameter(jt.stack(model for model, _ in models))
    np.testing.assert_allclose(found, [expected for _, expected in models], rtol=1e-8)


def test_a_large_model_that_does_not_communicate_needs_no_solve():
    assert analysis.diameter(walk(np.full(100_000, 0.5), np.zeros(100_000))) == np.inf


@pytest.mark.slow
def test_action_gaps_under_each_criterion():
    q = R + 0.9 * P @ V_STAR[0.9]
    expected = q.max(-1, keepdims=True) - q
    np.testing.assert_allclose(analysis.action_gaps(model_m(), tol=1e-10), expected, atol=1e-9)
    costs = build("dense", P, -R, 0.9)
    np.testing.assert_allclose(analysis.action_gaps(costs, minimize=True), expected, atol=1e-6)
    finite = analysis.action_gaps(model_m(1), horizon=2)
    assert finite.tolist() == [[[0, 0], [0, 0.5]], [[0, 1], [1, 0]]]
    average = analysis.action_gaps(model_m(), criterion="average")
    np.testing.assert_allclose(average, [[0, 1 / 3], [0, 0]], atol=1e-7)


def test_ties_are_exactly_zero_and_masked_actions_infinite():
    P, _ = random_arrays(0, 5, 3, (4,))
    v = np.arange(5.0)
    rewards = v[:, None] - 0.9 * P @ v
    rewards[:, 0, 1:] -= [1e-5, np.inf]
    gaps = analysis.action_gaps(build("dense", P, rewards, 0.9))
    assert (gaps[:, 1:] == 0).all()
    np.testing.assert_allclose(gaps[:, 0], [[0, 1e-5, np.inf]] * 4, atol=1e-7)


@pytest.mark.slow
def test_an_action_that_lowers_the_gain_has_no_finite_gap():
    next_states = np.array([[0, 1], [1, 1]])
    mdp = jt.MDP.from_dense(np.eye(2)[next_states], [[1, 100], [0, -2]], 1)
    assert analysis.action_gaps(mdp, criterion="average").tolist() == [[0, np.inf], [0, 2]]


@pytest.mark.slow
def test_the_bias_span_of_periodic_and_multichain_policies():
    P, R = hard_arrays(1)
    limits = np.array([cesaro(matrix) for matrix in P[:, :, 0]])
    deviation = np.linalg.inv(np.eye(4) - P[:, :, 0] + limits) - limits
    expected = np.ptp((deviation @ R[:, :, :1])[..., 0], -1)
    found = analysis.bias_span(build("dense", P, R, 0.9), [0] * 4, tol=1e-11)
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.slow
def test_the_optimal_bias_span_counts_an_end_but_not_padding():
    corridor = jt.envs.gridworld("...G", step_reward=-1, goal_reward=-1)
    batch = jt.stack([model_m(), corridor, jt.envs.combination_lock(5)])
    np.testing.assert_allclose(analysis.bias_span(batch), [4 / 3, 3, 4 / 5], atol=1e-7)


@pytest.mark.slow
@settings(max_examples=3)
@given(seed=st.integers(0, 1000))
def test_the_mismatch_of_two_policies(seed):
    P, R = hard_arrays(seed)
    start, other = np.eye(4)[0], np.array([0.5, 0, 0.5, 0])
    options = {"target": [0] * 4, "behaviour": [1] * 4, "distribution": other}
    found = analysis.mismatch_coefficient(build("dense", P, R, 0.9, initial=start), **options)
    above = np.array([occupancy(member, [0] * 4, start) for member in P])
    below = np.array([occupancy(member, [1] * 4, other) for member in P])
    with np.errstate(divide="ignore", invalid="ignore"):
        np.testing.assert_allclose(found, np.nanmax(above / below, -1), rtol=1e-10)


def test_the_default_mismatch_compares_the_optimal_policy_with_the_start():
    P, R = random_arrays(3, 4, 2, concentration=0.3)
    best = (R + 0.9 * P @ numpy_optimal_values(P, R, 0.9)).argmax(-1)
    starts = np.array([[0.1, 0.2, 0.3, 0.4], [1, 0, 0, 0]])
    found = analysis.mismatch_coefficient(build("dense", P, R, 0.9, initial=starts))
    expected = (0.1 * occupancy(P, best, starts[0]) / starts[0]).max()
    np.testing.assert_allclose(found, [expected, np.inf], rtol=1e-10)


@pytest.mark.slow
def test_the_mismatch_is_accurate_where_occupancies_are_tiny():
    length = 600
    lock = jt.envs.combination_lock(length)
    right = lock.to_dense()[0][:, :, 0].argmin(-1)
    right[-1] = lock.rewards[-1].argmax()
    found = analysis.mismatch_coefficient(lock, target=right, behaviour=np.full((length, 2), 0.5))
    # Either occupancy falls geometrically along the lock, by the discount or by half of it.
    first = [(1 - rate) / (1 - rate**length) for rate in (0.95, 0.475)]
    assert found == pytest.approx(first[0] / first[1] * 2.0 ** (length - 1), rel=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.stationary_distribution(model_m(), [0, 2]), "action 2"),
        (lambda: analysis.stationary_distribution(model_m(), [0, 0], initial=[1, 1]), "sums to 2"),
        (lambda: analysis.mismatch_coefficient(model_m(1)), "discount below 1"),
        (lambda: analysis.mismatch_coefficient(model_m(), distribution=[2, -1]), "-1"),
        (lambda: analysis.diameter(P), "takes an MDP first, not ndarray"),
        (lambda: jax.jit(analysis.diameter)(model_m()), "concrete"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message):
    with pytest.raises(jt.InputError, match=message):
        call()
