"""The learning examples of Sutton and Barto. A mean may miss its figure by 4 standard errors."""

import jax
import numpy as np
import pytest

import jaxrl_tab as jt

KEY = jax.random.key(0)


def assert_mean(runs, figure, digit, figure_error=None):
    """The figure comes from as many runs as `runs`, unless it has an error of its own."""
    error = runs.std(ddof=1) / np.sqrt(len(runs))
    error = np.hypot(error, error if figure_error is None else figure_error)
    assert abs(runs.mean() - figure) <= 4 * error + digit / 2


@pytest.mark.slow_except("TD-*")
@pytest.mark.parametrize(
    ("kind", "options", "figures"),
    [
        (jt.TD, {}, {0.05: 0.035, 0.1: 0.055}),
        (jt.MonteCarlo, {"visits": "every"}, {0.01: 0.095, 0.02: 0.082, 0.03: 0.094, 0.04: 0.109}),
    ],
)
def test_the_random_walk(kind, options, figures):
    for step_size, figure in figures.items():
        algo = kind(policy=np.zeros(7, int), step_size=step_size, initial_v=0.5, **options)
        out = jt.run(
            algo, jt.envs.random_walk(), KEY, episodes=100, seeds=1000, metrics="v_rms_error"
        )
        errors = np.sqrt(((out.state.v[:, 1:-1] - np.arange(1, 6) / 6) ** 2).mean(-1))
        np.testing.assert_allclose(out.metrics["v_rms_error"][:, 0], errors)
        assert_mean(errors, figure, 0.001)


@pytest.mark.slow_except("SARSA-*")
@pytest.mark.parametrize(("kind", "figure"), [(jt.SARSA, -27.1), (jt.QLearning, -50.3)])
def test_cliff_walking(kind, figure):
    algo, mdp = kind(step_size=0.5, epsilon=0.1), jt.envs.cliff_walking()
    out = jt.run(algo, mdp, KEY, episodes=500, records=5, seeds=200, metrics="return")
    assert out.steps.tolist() == [100, 200, 300, 400, 500]
    assert_mean(out.metrics["return"][:, -1], figure, 0.1, figure_error=0.5)
    if kind is jt.QLearning:
        np.testing.assert_allclose(out.state.v[:, 36], -13, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "late"), [(jt.QLearning, 0.119), (jt.DoubleQLearning, 0.067)])
def test_maximisation_bias(kind, late):
    mdp, options = jt.envs.maximization_bias(), {"episodes": 300, "records": 300, "seeds": 10_000}
    # An episode has a second step if it went left.
    left = (
        jt.run(kind(), mdp, KEY, metrics="episode_length", **options).metrics["episode_length"] - 1
    )
    assert_mean(left[:, 0], 0.5, 0, figure_error=0)
    assert_mean(left[:, 290:].mean(1), late, 0.001)
    if kind is jt.QLearning:
        assert_mean(left[:, 21], 0.94, 0.01)
        assert abs(left.mean(0).argmax() + 1 - 22) <= 5


@pytest.mark.slow
def test_bairds_counterexample_diverges_and_harms_no_other_member():
    setup, mdps = jt.envs.baird_setup(), jt.envs.baird(discount=[0.99, 0.5])
    linear = jt.Linear(setup.features, initial_weights=setup.weights)
    algo = jt.TD(policy=setup.target, source="generative", function=linear, step_size=0.01 / 7)
    weights = jt.run(algo, mdps, KEY, steps=1000).state.params[0, 0]
    np.testing.assert_allclose(weights, [114.43] * 6 + [6.85, 335.00], atol=0.005)
    for steps in (10_000, 400_000):
        out = jt.run(algo, mdps, KEY, steps=steps)
        assert out.diverged.tolist() == [[True], [False]]
    assert not np.isfinite(out.state.v[0]).any() and abs(out.state.v[1]).max() < 1e-9


def test_bairds_counterexample_from_samples():
    setup = jt.envs.baird_setup()
    linear = jt.Linear(setup.features, initial_weights=setup.weights)
    options = {"policy": setup.target, "behaviour": setup.behaviour, "function": linear}
    out = jt.run(jt.TD(step_size=0.01, **options), jt.envs.baird(), KEY, steps=20_000, seeds=4)
    assert out.diverged.all()
