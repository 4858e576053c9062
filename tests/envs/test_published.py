"""Published figures, each matched to half a unit of its last digit."""

from fractions import Fraction

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab import analysis, envs

KEY = jax.random.key(0)


def assert_digits(found, figures):
    """`figures` is a text of numbers, and a `/` between its rows."""
    words = figures.replace("/", " ").split()
    halves = [0.5 * 10.0 ** -len(word.partition(".")[2]) for word in words]
    np.testing.assert_array_less(abs(np.ravel(found) - np.array(words, float)), halves)


def test_the_4x4_gridworld_of_sutton_and_barto():
    mdp = envs.corner_gridworld()
    expected = [[0, -14, -20, -22], [-14, -18, -20, -20], [-20, -20, -18, -14], [-22, -20, -14, 0]]
    v = jt.evaluate(mdp, jt.uniform_policy(mdp)).v
    np.testing.assert_allclose(v.reshape(4, 4), expected, atol=1e-9, rtol=0)


def test_the_5x5_gridworld_of_sutton_and_barto():
    mdp = envs.jump_gridworld()
    assert_digits(
        jt.evaluate(mdp, jt.uniform_policy(mdp)).v,
        """3.3 8.8 4.4 5.3 1.5 / 1.5 3.0 2.3 1.9 0.5 / 0.1 0.7 0.7 0.4 -0.4 /
        -1.0 -0.4 -0.4 -0.6 -1.2 / -1.9 -1.3 -1.2 -1.4 -2.0""",
    )
    v = jt.solve(mdp, tol=1e-10).v
    assert_digits(
        v,
        """22.0 24.4 22.0 19.4 17.5 / 19.8 22.0 19.8 17.8 16.0 / 17.8 19.8 17.8 16.0 14.4 /
        16.0 17.8 16.0 14.4 13.0 / 14.4 16.0 14.4 13.0 11.7""",
    )
    assert abs(v[1] - 10 / (1 - 0.9**5)) <= 1e-10


def test_the_gambler():
    sol = jt.solve(envs.gambler())
    assert_digits(
        sol.v[[1, 25, 50, 75, 99]], "0.00206562 0.16000000 0.40000000 0.64000000 0.96433297"
    )
    capital = np.arange(1, 100)
    assert (sol.policy[capital] >= 1).all()
    assert (sol.policy[capital] <= np.minimum(capital, 100 - capital)).all()


@pytest.mark.slow
def test_jacks_car_rental():
    mdp = envs.jacks_car_rental()
    sol = jt.solve(mdp)
    assert_digits(sol.v.reshape(21, 21).diagonal()[::10], "421.414 574.948 636.990")
    moves = [mdp.labels.actions[a] for a in sol.policy.reshape(21, 21)[20]]
    assert moves == [5, 5, 5, 5, 4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 2, 1, 1, 1, 0, 0, 0]
    from_no_moves = jt.PolicyIteration(initial_policy=np.full(441, mdp.labels.actions.index(0)))
    metrics = {"policy": lambda _, state: state.policy}
    policies = jt.run(from_no_moves, mdp, KEY, steps=5, records=5, metrics=metrics).metrics[
        "policy"
    ]
    assert (policies[0] == sol.policy).all(-1).tolist() == [False, False, False, True, True]


def test_the_random_walk():
    mdp = envs.random_walk()
    v = jt.evaluate(mdp, np.zeros(7, int), tol=1e-12).v
    np.testing.assert_allclose(v, np.array([0, 1, 2, 3, 4, 5, 0]) / 6, atol=1e-12, rtol=0)
    assert mdp.initial[3] == 1


def test_cliff_walking():
    mdp = envs.cliff_walking()
    sol = jt.solve(mdp)
    assert mdp.initial[36] == 1
    assert sol.q[36].tolist() == pytest.approx([-13, -113, -14, -14], abs=1e-9)


def test_maximization_bias():
    mdp = envs.maximization_bias()
    q = jt.solve(mdp).q
    assert q[0].tolist() == pytest.approx([-0.1, 0] + [-np.inf] * 8)
    assert q[1].tolist() == pytest.approx([-0.1] * 10)
    path = jt.simulate(mdp, [0, 3, 0], KEY, steps=40_000)
    assert (path.rewards[0, ::2] == 0).all() and path.terminated[0, 1::2].all()
    rewards = path.rewards[0, 1::2]
    assert abs(rewards.mean() + 0.1) < 4 / np.sqrt(len(rewards))
    assert abs(rewards.var() - 1) < 4 * np.sqrt(2 / len(rewards))


def test_the_expected_update_diverges_on_bairds_counterexample(x64):
    mdp, (features, behaviour, target, weights) = envs.baird(), envs.baird_setup()
    shares = analysis.stationary_distribution(mdp, behaviour)
    np.testing.assert_allclose(shares, 1 / 7, rtol=1e-14)

    def sweep(_, w):
        errors = jt.ops.bellman_policy(mdp, target, features @ w) - features @ w
        return w + 0.01 * (shares * errors) @ features

    assert_digits(jax.lax.fori_loop(0, 1000, sweep, weights), "114.43 " * 6 + "6.85 335.00")


def test_the_forest_of_pymdptoolbox():
    mdp = envs.forest()
    P, R = mdp.to_dense()
    assert P[:, 0].tolist() == [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    assert P[:, 1].tolist() == [[1, 0, 0]] * 3
    assert R.tolist() == [[0, 0], [0, 1], [4, 2]]
    sol = jt.solve(mdp)
    assert_digits(sol.v, "26.244 29.484 33.484")
    assert sol.policy.tolist() == [0, 0, 0]


def test_putermans_two_states():
    mdp = envs.puterman()
    sol = jt.solve(mdp, tol=1e-10)
    assert_digits(sol.v, "-8.57142857 -20.00000000")
    assert sol.policy.tolist() == [0, 0]
    metrics = {"v": lambda _, state: state.v}
    v = jt.run(jt.ValueIteration(), mdp, KEY, steps=200, records=200, metrics=metrics).metrics["v"][
        0
    ]
    changes = abs(np.diff(v, axis=0, prepend=0)).max(-1)
    iterations = 1 + np.argmax(changes < 0.01 * (1 - 0.95) / (2 * 0.95))
    assert iterations == 162
    assert_digits(v[iterations - 1], "-8.5665053 -19.99507673")


def test_river_swim():
    mdp = envs.river_swim()
    best = jt.solve(mdp, horizon=20).v[0, 0]
    assert_digits(best, "3.39726396")
    left = jt.evaluate(mdp, np.zeros(6, int), horizon=20).v[0, 0]
    assert_digits(500 * (best - left), "1648.6")
    sol = jt.solve(mdp, criterion="average", tol=1e-12)
    assert abs(Fraction(float(sol.gain)) - Fraction(7203, 16805)) <= 1e-12
    assert_digits(analysis.diameter(mdp), "14.7223")
