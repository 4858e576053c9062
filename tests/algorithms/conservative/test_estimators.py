"""Regression, and policy iteration on estimates."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_tab as jt
from jaxrl_tab.algorithms.conservative import Exact, LeastSquares, Sampled, Table, Trained
from tests.algorithms.references import (
    DISCOUNT,
    KEY,
    POLICY,
    UNIFORM,
    R,
    assert_mean,
    model,
    path,
    truth,
)
from tests.models import numpy_optimal_values

RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.normal(size=(5, 3, 4))
WEIGHTS = RANDOM.dirichlet(np.ones(15)).reshape(5, 3) * (np.arange(15).reshape(5, 3) % 4 > 0)
BLIND = LeastSquares(features=np.ones((2, 1)))


def fitted(regressor, *targets):
    params = regressor.init(model()[0], KEY)
    for table, weights in targets:
        params = regressor.fit(params, table, weights)
    return regressor.predict(params)


def numpy_fit(features, ridge=0.0):
    rows, weights = features.reshape(15, -1), WEIGHTS.ravel()
    gram = rows.T * weights @ rows + ridge * np.eye(rows.shape[1])
    return features @ np.linalg.solve(gram, rows.T * weights @ R.ravel())


@partial(jax.jit, static_argnums=2)
def _first_states(algo, mdp, seeds):
    return jax.lax.map(lambda key: algo.init(mdp, key), jax.random.split(KEY, seeds))


def first_states(estimator, mdp, seeds, **options):
    return _first_states(jt.CPI(estimator=estimator, **options), mdp, seeds)


@pytest.mark.parametrize("regressor", [Table(), LeastSquares(features=np.eye(5))])
def test_a_pair_with_no_data_keeps_its_last_estimate(regressor, x64):
    np.testing.assert_allclose(fitted(regressor, (R, WEIGHTS)), R * (WEIGHTS > 0), atol=1e-13)
    twice = fitted(regressor, (POLICY, UNIFORM), (R, WEIGHTS))
    np.testing.assert_allclose(twice, np.where(WEIGHTS > 0, R, POLICY))


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_least_squares_against_the_normal_equations(ridge, x64):
    by_state = FEATURES[:, 0, :2]
    for given, full in ((FEATURES, FEATURES), (by_state, jt.features.per_action(by_state, 3))):
        found = fitted(LeastSquares(features=given, ridge=ridge), (R, WEIGHTS))
        np.testing.assert_allclose(found, numpy_fit(full, ridge), atol=1e-12)


def test_units_and_copies_of_features_do_not_matter(x64):
    awkward = np.concatenate([FEATURES * [1e-12, 1, 1e12, 1], FEATURES[..., :1], 0 * FEATURES], -1)
    found = fitted(LeastSquares(features=awkward), (R, WEIGHTS))
    np.testing.assert_allclose(found, numpy_fit(FEATURES), atol=1e-12)


@pytest.mark.slow_except("options0")
@pytest.mark.parametrize("options", [{"steps": 500}, {"optimizer": optax.lbfgs(), "steps": 20}])
def test_a_trained_linear_model_reaches_least_squares(options, x64):
    regressor = Trained(model=lambda w: FEATURES @ w[0], params=[np.zeros(4)], **options)
    np.testing.assert_allclose(fitted(regressor, (R, WEIGHTS)), numpy_fit(FEATURES), atol=1e-6)


@pytest.mark.slow_except("normal-4")
@pytest.mark.parametrize(("distribution", "variance"), [("normal", 4), ("uniform", 4 / 3)])
def test_noise_has_its_size(distribution, variance):
    q = first_states(Exact(noise=2, distribution=distribution), model()[0], 2000).q
    errors = (q - truth(UNIFORM)[1]).ravel()
    assert_mean(np.stack([errors, errors**2], -1), [0, variance])
    assert (abs(errors).max() <= 2) == (distribution == "uniform")


@pytest.mark.slow
def test_sampled_estimates_are_unbiased_where_episodes_end():
    mdp, going_on = model(ending=True)
    state = first_states(Sampled(samples=600, labels="roll_out"), mdp, 400, initial_policy=POLICY)
    _, q, visits = truth(POLICY, going_on)
    assert_mean(state.q, q)
    assert_mean(state.occupancy, visits)
    lengths = truth(POLICY, going_on, np.ones((5, 3)))[1].mean(-1)
    assert_mean(state.transitions / 600, 9 + visits @ lengths / visits.sum())


@pytest.mark.slow
def test_actions_from_a_deterministic_policy_leave_the_others_at_their_start(x64):
    policy, first = np.array([2, 0, 1, 1, 0]), -R
    estimator = Sampled(samples=600, labels="roll_out", actions="policy")
    q = first_states(estimator, model()[0], 400, initial_policy=policy, initial_q=first).q
    assert_mean(q, np.where(np.eye(3)[policy], truth(policy)[1], first))


@pytest.mark.slow_except("expectation")
@pytest.mark.parametrize("labels", ["expectation", "optimality"])
def test_fitted_q_evaluation_and_iteration(labels, x64):
    # With one outcome for each pair, the labels have no noise.
    P = np.eye(5)[np.random.default_rng(1).integers(5, size=(5, 3))]
    mdp, estimator = (
        jt.MDP.from_dense(P, R, DISCOUNT),
        Sampled(samples=1000, labels=labels, sweeps=300),
    )
    state = first_states(estimator, mdp, 1, initial_policy=POLICY)
    v = truth(POLICY, P)[0] if labels == "expectation" else numpy_optimal_values(P, R, DISCOUNT)
    np.testing.assert_allclose(state.q[0], R + DISCOUNT * P @ v, rtol=1e-10)
    np.testing.assert_allclose(state.v[0], v, rtol=1e-10)


def aliased():
    return jt.MDP.from_dense(np.eye(2)[[[0, 1], [0, 1]]], [[0, 1], [1, 0]], 0.9)


@pytest.mark.slow_except("estimator0")
@pytest.mark.parametrize("estimator", [Exact(regressor=BLIND), Sampled(regressor=BLIND)])
def test_api_oscillates_on_aliased_states(estimator):
    found = path(jt.API(estimator=estimator, initial_policy=[0, 0]), aliased(), 20, "return")
    np.testing.assert_array_equal(found["policy"][:, 0, 1], [1, 0] * 10)
    np.testing.assert_allclose(found["return"], 0.5)


@pytest.mark.slow
def test_cpi_converges_on_aliased_states():
    algo = jt.CPI(step_size="guaranteed", estimator=Exact(regressor=BLIND), initial_policy=[0, 0])
    found = path(algo, aliased(), 5000, "return")
    x = found["policy"][:, 0, 1]
    assert round(x[999], 3) == 0.487 and abs(x[-1] - 0.5) < 1e-6
    np.testing.assert_allclose(found["return"], 0.5 + 18 * x * (1 - x))


@pytest.mark.slow
def test_the_default_step_finds_the_best_blind_policy_from_samples():
    found = path(
        jt.CPI(estimator=Sampled(regressor=BLIND), initial_policy=[0, 0]), aliased(), 200, "return"
    )
    assert found["return"][100:].min() > 4.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("regressor", "left"), [(Table(), 0.05), (LeastSquares(features=np.eye(12)), 0.1)]
)
def test_the_default_estimator_solves_continuing_models_at_long_horizons(regressor, left):
    mdps = jt.envs.garnet(KEY, 12, 3, 3, batch=4, discount=[0.9, 0.9, 0.99, 0.99])
    first = (jt.solve(mdps).v - jt.evaluate(mdps, np.full((12, 3), 1 / 3)).v).mean(-1)
    found = path(jt.CPI(estimator=Sampled(regressor=regressor)), mdps, 40, "suboptimality")
    assert (found["suboptimality"][:, -1] < left * first).all()


@pytest.mark.slow
def test_a_guess_at_the_values_takes_noise_from_roll_outs_and_adds_no_bias():
    estimator, q = Sampled(samples=600, labels="roll_out"), truth(POLICY)[1]
    found = [
        first_states(estimator, model()[0], 400, initial_policy=POLICY, initial_q=guess).q
        for guess in (0 * q, q)
    ]
    assert_mean(found[1], q)
    assert (found[1].var(0) < found[0].var(0) / 4).all()


def _network(params):
    return jnp.tanh(params["first"]) @ params["second"]


def _first_params(key):
    return {"first": jax.random.normal(key, (5, 8)), "second": jnp.zeros((8, 3))}


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        Sampled(labels="expectation"),
        Sampled(samples=8192, regressor=Trained(model=_network, params=_first_params, steps=50)),
    ],
)
def test_the_default_step_solves_from_samples(estimator):
    mdp = model(ending=True, rewards=10 * R - 7)[0]
    gaps = path(jt.CPI(estimator=estimator), mdp, 100, "suboptimality")["suboptimality"]
    assert gaps[-20:].mean() < 0.03 * gaps[0]


@pytest.mark.slow
def test_a_state_with_no_data_keeps_its_policy():
    mdp = jt.MDP.from_dense(np.eye(2)[[[0, 0], [1, 1]]], [[0, 1], [0, 1]], 0.9, initial=[1, 0])
    found = path(jt.API(estimator=Sampled(labels="optimality")), mdp, 2)["policy"]
    np.testing.assert_array_equal(found[-1], [[0, 1], [0.5, 0.5]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sampled(samples=0), "samples must be a whole number"),
        (lambda: Sampled(labels="td"), "'roll_out'"),
        (lambda: Sampled(regressor=Table), "regressor must be"),
        (lambda: Exact(noise=-1), "noise must be"),
        (lambda: LeastSquares(features=[1, 2]), r"must be \[s, d\]"),
        (lambda: LeastSquares(features=[[1, np.nan]]), r"has nan at index \(0, 1\)"),
        (lambda: fitted(BLIND), "with 5 states and 3 actions"),
        (lambda: fitted(Trained(model=jnp.sin, params=R.T)), r"shape \(5, 3\), not \(3, 5\)"),
        (
            lambda: path(jt.API(estimator=Sampled()), model(discount=1 - 1e-9)[0], 1),
            "at most 0.999999",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jt.InputError, match=message):
        make()
