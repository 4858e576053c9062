import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.algorithms.conservative import bellman_labels, roll_in, roll_out
from tests.algorithms.references import (
    DISCOUNT,
    KEY,
    POLICY,
    START,
    P,
    R,
    assert_mean,
    model,
    truth,
)
from tests.models import numpy_optimal_values

pytestmark = pytest.mark.usefixtures("x64")
STATES, ACTIONS = np.broadcast_to(np.indices((5, 3))[:, None], (2, 40_000, 5, 3))


@pytest.mark.slow_except("True")
@pytest.mark.parametrize("ending", [False, True])
def test_roll_in_follows_the_occupancy(ending):
    mdp, going_on = model(ending)
    visits = truth(POLICY, going_on)[2]
    hits = np.eye(5)[roll_in(mdp, POLICY, KEY, 200_000)]
    assert_mean(hits, visits / visits.sum())
    late = visits - (1 - DISCOUNT) * START
    with pytest.raises(AssertionError):
        assert_mean(hits, late / late.sum())


def test_roll_in_from_another_start_takes_only_the_policys_actions():
    policy, start = np.array([2, 0, 1, 1, 0]), np.eye(5)[4]
    states = roll_in(model()[0], policy, KEY, 200_000, initial=start)
    assert_mean(np.eye(5)[states], truth(policy, start=start)[2])


@pytest.mark.slow_except("True")
@pytest.mark.parametrize("ending", [False, True])
def test_roll_outs_have_the_exact_mean_and_variance(ending):
    mdp, going_on = model(ending)
    v, q, _ = truth(POLICY, going_on)
    pairs = (going_on[..., None] * POLICY).reshape(15, 15)
    source = R**2 + 2 * DISCOUNT * R * (going_on @ v)
    second = np.linalg.solve(np.eye(15) - DISCOUNT * pairs, source.ravel()).reshape(5, 3)
    labels = roll_out(mdp, POLICY, STATES, ACTIONS, KEY)
    assert_mean(labels, q)
    assert_mean((labels - q) ** 2, second - q**2)
    correlation = ((labels[1:] - q) * (labels[:-1] - q)).mean(0) / (second - q**2)
    assert abs(correlation).max() < 4.5 / np.sqrt(len(labels))


@pytest.mark.slow_except("0.5")
@pytest.mark.parametrize("discount", [0.0, 0.5, 0.999])
def test_no_walk_is_cut_short_or_favoured_for_being_short(discount):
    mdp, policy = model(discount=discount, rewards=np.ones((5, 3)))[0], POLICY
    lengths = _lengths(mdp, policy, jax.random.split(KEY, 300))
    horizon = 1 / (1 - discount)
    assert_mean(lengths.ravel(), horizon)
    assert_mean(lengths[:, -1], horizon)
    assert_mean(lengths.ravel() > 4 * horizon, discount ** np.floor(4 * horizon))


@jax.jit
def _lengths(mdp, policy, keys):
    return jax.lax.map(lambda key: roll_out(mdp, policy, np.zeros(11, int), 0, key), keys)


@pytest.mark.parametrize("policy", [POLICY, None], ids=["expectation", "optimality"])
def test_bellman_labels_have_the_exact_mean_and_variance(policy):
    mdp, going_on = model(ending=True)
    v = (
        numpy_optimal_values(going_on, R, DISCOUNT)
        if policy is None
        else truth(policy, going_on)[0]
    )
    q = R + DISCOUNT * going_on @ v
    labels = bellman_labels(mdp, q, STATES, ACTIONS, KEY, policy)
    assert_mean(labels, q)
    assert_mean((labels - q) ** 2, DISCOUNT**2 * (going_on @ v**2 - (going_on @ v) ** 2))


@pytest.mark.slow
def test_reward_noise_reaches_the_labels():
    mdp = model(discount=0.0)[0].replace(reward_noise=2.0)
    assert_mean((roll_out(mdp, POLICY, STATES, ACTIONS, KEY) - R) ** 2, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mdp: roll_in(mdp, POLICY, KEY, 0), "samples must be a whole number"),
        (lambda mdp: roll_in(mdp, POLICY, KEY, 5, np.ones(5)), "initial sums to 5"),
        (lambda mdp: roll_in(mdp.replace(discount=1), POLICY, KEY, 5), "at most 0.999999"),
        (lambda mdp: roll_out(mdp, POLICY, [0, 5], 0, KEY), "no state 5 that allows action 0"),
        (lambda mdp: roll_out(mdp, POLICY, [0, 1], [0, 1, 2], KEY), "do not match"),
        (lambda mdp: roll_out(mdp, POLICY, [0.5], [0], KEY), "as integers"),
        (lambda mdp: bellman_labels(mdp, R.T, 0, 0, KEY), "q of shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(jt.InputError, match=message):
        call(model()[0])


def test_traced_faults_end_in_nan_and_not_in_an_endless_walk():
    keys = jax.random.split(KEY, 300)
    assert np.isnan(_lengths(jt.MDP.from_dense(P, R, 1.0, initial=START), POLICY, keys)).all()
    assert np.isnan(_lengths(model()[0], 2 * POLICY, keys)).all()
