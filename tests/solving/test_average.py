import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt
from tests.models import P, R, model_m, random_arrays
from tests.solving import hard
from tests.solving.hard import COUNT, padded


def solve(mdp, **options):
    return jt.solve(mdp, criterion="average", **options)


@pytest.fixture(scope="module")
def models():
    return hard.hard_models(3, 0.03)


@pytest.fixture(scope="module")
def solution(models):
    return solve(models.build(0.5), per_state=True)


@pytest.mark.slow
def test_agrees_with_the_linear_program(models, solution):
    best = np.array([hard.lp_gains(models.member(i)) for i in range(COUNT)])
    np.testing.assert_allclose(solution.gain, best, atol=1e-7)
    assert 200 < (np.ptp(best, axis=-1) > 1e-3).sum() < 800
    assert solution.error_bound.max() < 1e-7


@pytest.mark.slow
def test_gain_and_bias_are_those_of_the_policy_in_exact_arithmetic(models, solution):
    for i in range(0, COUNT, 6):
        gain, bias = hard.exact_gain_and_bias(
            *hard.exact_chain(models.member(i), solution.policy[i])
        )
        assert abs(gain - hard.fractions(solution.gain[i])).max() <= solution.error_bound[i]
        np.testing.assert_allclose(solution.v[i], bias.astype(float), rtol=1e-6, atol=1e-6)
    taken = np.take_along_axis(solution.q, solution.policy[..., None], -1)[..., 0]
    np.testing.assert_allclose(taken, solution.v, atol=1e-7)


def test_evaluation_is_within_its_bound(models):
    shares = np.random.default_rng(4).integers(0, 3, models.mask.shape) * models.mask
    shares = np.where(shares.any(-1, keepdims=True), shares, models.mask)
    policy = shares / shares.sum(-1, keepdims=True)
    found = jt.evaluate(models.build(), policy, criterion="average", per_state=True)
    for i in range(0, COUNT, 11):
        gain, bias = hard.exact_gain_and_bias(*hard.exact_chain(models.member(i), shares[i]))
        assert abs(gain - hard.fractions(found.gain[i])).max() <= found.error_bound[i]
        np.testing.assert_allclose(found.v[i], bias.astype(float), rtol=1e-8, atol=1e-8)


def test_one_gain_is_given_only_where_there_is_one(models, solution):
    with pytest.raises(jt.InputError, match=r"member \d+, state 0: .* state \d.*per_state=True"):
        solve(models.build())
    found = solve(models.build(), throw=False)
    same = np.ptp(solution.gain, axis=-1) < 1e-9
    np.testing.assert_array_equal(found.converged, same)
    np.testing.assert_array_equal(found.gain, np.where(same, solution.gain[:, 0], np.nan))


@pytest.mark.parametrize(
    ("rows", "gain", "bias"),
    [
        ([[(1, {1: 1})], [(0, {0: 1})]], 1 / 2, [1 / 4, -1 / 4]),
        ([[(3, {1: 1})], [(0, {2: 1})], [(0, {0: 1})]], 1, [1, -1, 0]),
        ([[(1, {0: 1})], [(1, {1: 1})], [(5, {0: 1, 1: 1})]], 1, [0, 0, 4]),
        ([[(-1, {0: 1}), (-7, {"end": 1})]], 0, [-7]),
        ([[(1, {0: 1}), (9, {"end": 1})]], 1, [0]),
        ([[(1, {0: 1}), (0, {0: 2**40 - 1, 1: 1})], [(2, {1: 1})]], 2, [-(2**41), 0]),
        ([[(0, {0: 2**30 - 1, 1: 1})], [(2, {1: 2**30 - 1, 0: 1})]], 1, [-(2**29), 2**29]),
    ],
)
def test_small_cases(rows, gain, bias):
    found = solve(padded(rows).build())
    assert abs(found.gain[0] - gain) <= found.error_bound[0] < 2e-8
    np.testing.assert_allclose(found.v[0, : len(rows)], bias, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_default_tolerance_follows_the_rewards(models, solution, scale):
    found = solve(
        models._replace(rewards=-scale * models.rewards).build(), per_state=True, minimize=True
    )
    np.testing.assert_allclose(found.gain / -scale, solution.gain, atol=1e-7)


@pytest.mark.slow
def test_known_gains_whatever_the_discount():
    mdps = jt.stack([model_m(1.0), jt.envs.river_swim(discount=0.3)])
    found = solve(mdps, tol=1e-12)
    np.testing.assert_allclose(found.gain, [5 / 3, 7203 / 16805], rtol=0, atol=1e-12)
    with pytest.raises(jt.ConvergenceError, match="ran out of iterations"):
        solve(mdps, max_iterations=1)
    with pytest.raises(jt.InputError, match="per_state= does not apply"):
        jt.solve(model_m(), per_state=True)


@pytest.mark.slow
def test_policy_iteration_from_any_start_agrees(models, solution):
    start = np.random.default_rng(5).normal(0, 5, solution.v.shape)
    found = solve(models.build(), per_state=True, method=jt.PolicyIteration(), initial_v=start)
    np.testing.assert_allclose(found.gain, solution.gain, atol=1e-7)


def test_relative_value_iteration_and_its_warm_start():
    river = jt.envs.river_swim()
    cold = solve(river, method="vi", initial_v=np.zeros(6))
    warm = solve(river, method="vi", initial_v=cold.v + 100)
    assert abs(cold.gain - 7203 / 16805) <= cold.error_bound and cold.iterations > 30
    assert abs(warm.gain - 7203 / 16805) <= warm.error_bound and warm.iterations == 1


@pytest.mark.slow
def test_vmap_agrees_with_map(models, solution):
    with jt.engine.configure(strategy="vmap"):
        wide = solve(models.build()[:100], per_state=True)
    np.testing.assert_allclose(wide.gain, solution.gain[:100], atol=1e-7)


@pytest.mark.slow
def test_the_gradient_of_the_gain_is_the_stationary_distribution_in_float32():
    def gain(rewards):
        return solve(jt.MDP.from_dense(P, rewards, 0.9)).gain

    value, slope = jax.value_and_grad(gain)(jnp.array(R).at[1, 1].set(4))
    np.testing.assert_allclose(value, 2, rtol=1e-5)
    np.testing.assert_allclose(slope, [[2 / 3, 0], [0, 1 / 3]], rtol=1e-5)


@pytest.mark.slow
def test_gradients_match_finite_differences_with_several_classes(x64):
    probs, rewards = random_arrays(0, 5, 2)
    group = np.array([0, 0, 1, 1, 2])
    support = ((group[:, None] == group) | (group[:, None] == 2))[:, None]
    rng = np.random.default_rng(0)
    weights, logits = rng.normal(size=(2, 5)), rng.normal(size=(5, 2))

    def summary(probs, rewards, logits):
        mdp = jt.MDP.from_dense(probs * support, rewards, 1.0, normalize=True)
        found = jt.evaluate(mdp, jax.nn.softmax(logits), criterion="average", per_state=True)
        return weights[0] @ found.gain + weights[1] @ found.v

    run, point = jax.jit(jax.value_and_grad(summary, (0, 1, 2))), [probs, rewards, logits]
    for i, slope in enumerate(run(*point)[1]):
        step = 1e-5 * rng.normal(size=slope.shape)
        up, down = (run(*point[:i], point[i] + d, *point[i + 1 :])[0] for d in (step, -step))
        np.testing.assert_allclose((slope * step).sum(), (up - down) / 2, rtol=1e-5)


@pytest.mark.slow
def test_a_large_periodic_model_with_two_classes_and_one_wide_pair():
    """Two rings that pay 1 and 3 once a lap, and a last state that enters either anywhere."""
    lap = 1000
    ring = np.arange(2 * lap)
    state = np.r_[ring, np.full(2 * lap, 2 * lap)]
    next_state = np.r_[ring // lap * lap + (ring + 1) % lap, ring]
    probs = np.where(state < 2 * lap, 1, 0.5 / lap)
    rewards = (state == 0) + 3.0 * (state == lap)
    mdp = jt.MDP.from_outcomes(state, 0 * state, next_state, probs, rewards, 1.0)
    found = solve(mdp, per_state=True)
    gains = np.r_[np.repeat([1, 3], lap), 2] / lap
    assert abs(found.gain - gains).max() <= found.error_bound < 1e-11
    np.testing.assert_allclose(found.v[1:lap], (ring[1:lap] - (lap + 1) / 2) / lap, atol=1e-12)
