"""Each algorithm's update and guarantee, against plain NumPy and closed forms."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from benchmarks.speed import models
from tests.exact import hard_model
from tests.models import (
    LAYOUTS,
    build,
    chain,
    model_m,
    numpy_optimal_values,
    random_arrays,
)

P, R = random_arrays(0, 5, 3, concentration=0.3)
DISCOUNT = 0.9
START = np.random.default_rng(1).normal(size=5)
FIELDS = {"v": lambda _, state: state.v, "policy": lambda _, state: state.policy}


def path(algo, mdp=None, steps=6):
    mdp = jt.MDP.from_dense(P, R, DISCOUNT) if mdp is None else mdp
    out = jt.run(algo, mdp, jax.random.key(0), steps=steps, records=steps, metrics=FIELDS)
    return out.metrics["v"][0], out.metrics["policy"][0]


def q(v):
    return R + DISCOUNT * P @ v


def assert_follows(values, update, v=START):
    for step, found in enumerate(values, 1):
        v = update(v, step)
        np.testing.assert_allclose(found, v, rtol=1e-12, atol=1e-12)


def test_value_iteration():
    assert_follows(path(jt.ValueIteration(initial_v=START))[0], lambda v, _: q(v).max(-1))


def test_q_value_iteration():
    values = path(jt.QValueIteration(initial_q=-R))[0]
    assert_follows(values, lambda v, _: q(v).max(-1), (-R).max(-1))


def test_policy_evaluation_of_the_uniform_policy():
    assert_follows(path(jt.PolicyEvaluation())[0], lambda v, _: q(v).mean(-1), np.zeros(5))


@pytest.mark.parametrize("sweeps", [1, 4])
def test_modified_policy_iteration(sweeps):
    def update(v, _):
        matrix, rewards = chain(P, R, q(v).argmax(-1))
        for _ in range(sweeps):
            v = rewards + DISCOUNT * matrix @ v
        return v

    assert_follows(path(jt.ModifiedPolicyIteration(sweeps=sweeps, initial_v=START))[0], update)


@pytest.mark.slow_except("successors")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_gauss_seidel(layout):
    def update(v, _):
        v = v.copy()
        for state in range(5):
            v[state] = q(v)[state].max()
        return v

    assert_follows(path(jt.GaussSeidel(initial_v=START), build(layout, P, R, DISCOUNT))[0], update)


def test_anchored_value_iteration():
    def update(v, step):
        weight = 1 / sum(DISCOUNT ** (-2 * i) for i in range(step + 1))
        return weight * START + (1 - weight) * q(v).max(-1)

    assert_follows(path(jt.AnchoredValueIteration(initial_v=START))[0], update)


def test_rank_one_value_iteration():
    weights = [np.full(5, 0.2)]

    def update(v, _):
        weights.append(weights[-1] @ chain(P, R, q(v).argmax(-1))[0])
        return q(v).max(-1) + DISCOUNT / (1 - DISCOUNT) * weights[-1] @ (q(v).max(-1) - v)

    assert_follows(path(jt.RankOneValueIteration(initial_v=START))[0], update)


@pytest.mark.slow
@pytest.mark.parametrize("algo", [jt.AndersonValueIteration(), jt.MomentumValueIteration()])
def test_accelerated_planners_are_safe_on_a_ring_and_fast_on_a_reversible_chain(algo):
    ring = models.ring(np.random.default_rng(0), 1, 12).build(0.99)[0]
    probs, rewards = ring.to_dense()
    residuals = [
        abs((rewards + 0.99 * probs @ v).max(-1) - v).max() for v in path(algo, ring, 300)[0]
    ]
    assert (residuals <= rewards.max() * 0.99 ** np.arange(1, 301) + 1e-12).all()
    walk = (np.roll(np.eye(12), 1, 1) + np.roll(np.eye(12), -1, 1))[:, None].repeat(2, 1) / 2
    values = path(algo, jt.MDP.from_dense(walk, rewards, 0.99), 300)[0]
    best = numpy_optimal_values(walk, rewards, 0.99)
    assert abs(values[-1] - best).max() < 1e-4 * 0.99**300 * best.max()


@pytest.mark.slow_except("auto")
@pytest.mark.parametrize("evaluation", ["auto", "krylov"])
def test_policy_iteration_repairs_one_state_of_a_chain_at_each_step(evaluation):
    to = np.stack([np.arange(6), np.maximum(np.arange(6) - 1, 0)], -1)[..., None]
    mdp = jt.MDP.from_successors(to, np.ones((6, 2, 1)), np.eye(6, 1).repeat(2, 1), 0.9)
    algo = jt.PolicyIteration(initial_policy=np.zeros(6, int), evaluation=evaluation)
    values, policies = path(algo, mdp, 5)
    np.testing.assert_array_equal(policies[:, 1:], np.tri(5))
    errors = abs(values - 10 * 0.9 ** np.arange(6)).max(-1)
    np.testing.assert_allclose(errors, [*(10 * 0.9 ** np.arange(2, 6)), 0], atol=1e-12)


@settings(max_examples=100)
@given(
    st.integers(0, 10**6), st.sampled_from([0.9, 0.9999]), st.sampled_from(["random", "classes"])
)
def test_policy_iteration_keeps_its_action_on_a_tie(seed, discount, kind):
    weights = hard_model(kind, seed, 6, 3)[0]
    rng = np.random.default_rng(seed)
    rewards = np.ones((6, 3)) * (0.1 if kind == "random" else np.arange(6)[:, None] % 3 + 0.1)
    mdp, start = (
        jt.MDP.from_dense(weights, rewards, discount, normalize=True),
        rng.integers(3, size=6),
    )
    assert (path(jt.PolicyIteration(initial_policy=start), mdp)[1] == start).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jt.ModifiedPolicyIteration(sweeps=0), "whole number from 1"),
        (lambda: jt.PolicyIteration(initial_v=[0, 0], initial_policy=[0, 0]), "not both"),
        (lambda: path(jt.PolicyEvaluation(policy=[0, 5]), model_m()), "takes action 5"),
        (lambda: path(jt.ValueIteration(initial_v=[0, 0, 0]), model_m()), "initial_v must be"),
    ],
)
def test_bad_hyper_parameters(make, message):
    with pytest.raises(jt.InputError, match=message):
        make()
