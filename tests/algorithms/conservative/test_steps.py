"""Exact CPI: its step rules, its metrics and its stop rule."""

import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from jaxrl_tab.algorithms.conservative import Exact, step_rules
from jaxrl_tab.algorithms.conservative.line_search import line_search
from tests.algorithms.references import KEY, START, UNIFORM, P, R, model, path, truth
from tests.models import random_arrays

SCHEDULE = optax.piecewise_constant_schedule(0.25, {1: 2, 2: 4})


@pytest.mark.slow_except("0.3", "guaranteed")
@pytest.mark.parametrize("rule", [0.3, SCHEDULE, "guaranteed", "kakade_langford", "safe"])
def test_each_step_against_numpy(rule):
    policy = UNIFORM
    for t, found in enumerate(path(jt.CPI(step_size=rule), model()[0], 3)["policy"]):
        v, q, visits = truth(policy)
        target, gaps = np.eye(3)[q.argmax(-1)], q.max(-1) - v
        advantage, spread = visits @ gaps, abs(target - policy).sum(-1).max() * np.ptp(gaps)
        step = {
            0.3: 0.3,
            SCHEDULE: (0.25, 0.5, 1)[t],
            "guaranteed": 0.01 * advantage / 3.6,
            "kakade_langford": 0.01 * advantage / 4,
            "safe": 0.1 * advantage / max(0.9 * spread, 1e-99),
        }[rule]
        policy = (1 - step) * policy + step * target
        np.testing.assert_allclose(found, policy, atol=1e-13)


@pytest.mark.slow
@settings(max_examples=100)
@given(
    st.sampled_from(["guaranteed", "kakade_langford", "safe", "line_search"]),
    st.integers(0, 10**6),
    st.sampled_from([0.0, 0.05, 0.3, 0.9]),
    st.sampled_from([(1, 0), (1000, 2), (5, -3)]),
    st.booleans(),
)
def test_every_rule_keeps_its_promise_for_any_rewards(rule, seed, discount, rewards, ending):
    P, R = random_arrays(seed, 4, 2, concentration=0.1)
    R = rewards[0] * (R + rewards[1])
    ends = np.random.default_rng(seed).random(P.shape) < 0.2 * ending
    ends[0, 0, P[0, 0].argmax()] = True
    mdp, going_on = jt.MDP.from_dense(P, R, discount, terminated=ends), P * ~ends
    found = path(jt.CPI(step_size=rule), mdp, 1, "step_size", "guaranteed_gain", "advantage")
    policy, step, promised, advantage = (x[0] for x in found.values())
    before, after = (
        truth(x, going_on, R, discount, np.full(4, 0.25))[0] for x in (np.full((4, 2), 0.5), policy)
    )
    gain, width = (after - before).mean(), 1 if rewards == (1, 0) else np.ptp(np.append(R, 0))
    assert 0 < step <= 1 and 0 < promised <= gain * (1 + 1e-6)
    if rule == "guaranteed" and step < 1:
        assert promised == pytest.approx(step_rules.guaranteed_gain(advantage, discount, width))
    if rule == "kakade_langford":
        assert promised >= step_rules.kakade_langford_gain(advantage, discount, width)


def test_the_bounds_on_a_leak(x64):
    # Kakade and Langford's is attained, and Pirotta's penalty is 1 / kappa times the true one.
    mdp = jt.MDP.from_dense(np.eye(2)[[[0, 1], [1, 1]]], [[0.5, 1], [0.5, 0]], 0.9, initial=[1, 0])
    policy, target, step = np.eye(2)[[0, 0]], np.eye(2)[[1, 1]], np.array([0.01, 0.3, 1])
    q = jt.ops.q_values(mdp, jt.ops.policy_values(mdp, policy))
    direction = step_rules.Direction.of(mdp, policy, target, q, np.array([1.0, 0]))
    kappa = 0.1 / (0.1 + 0.9 * step)
    tight, safe = (
        step_rules.RULES[name].bound(mdp, direction, step) for name in ("kakade_langford", "safe")
    )
    np.testing.assert_allclose(tight, 10 * step * (kappa - 0.5))
    np.testing.assert_allclose(safe, 10 * step * (0.5 - (1 - kappa) / kappa))
    best = step_rules.RULES["safe"].step(mdp, direction)
    promised = step_rules.safe_gain(direction.advantage, 0.9, direction.distance, direction.span)
    assert step_rules.RULES["safe"].bound(mdp, direction, best) == pytest.approx(promised)


@pytest.mark.slow
def test_line_search_beats_a_fine_grid(x64):
    search, grid, inside = jax.jit(line_search), np.linspace(0, 1, 201), 0
    for seed in range(60):
        P, R = random_arrays(seed, 5, 3, concentration=0.05)
        policy, target = np.eye(3)[np.random.default_rng(seed).integers(3, size=(2, 5))]
        step = float(search(jt.MDP.from_dense(P, R, 0.95), policy, target, START))
        mixtures = [(1 - x) * policy + x * target for x in (step, *grid)]
        returns = [START @ truth(mixture, P, R, 0.95)[0] for mixture in mixtures]
        assert returns[0] >= max(returns) - 1e-10
        inside += 0 < step < 1
    assert inside >= 5


@pytest.mark.slow
def test_stay_switch_follows_its_closed_form():
    g = p1 = p2 = 0.9
    algo, mdp = jt.CPI(step_size=0.2), jt.envs.stay_switch(p1, p2, g)
    fields = {name: lambda _, x, name=name: getattr(x, name) for name in ("v", "occupancy")}
    out = jt.run(algo, mdp, KEY, steps=150, records=150, metrics=fields).metrics

    def closed_form(x, y):
        w = (1 - y) * (1 - p1) + y * p2
        denominator = 1 - g * (1 - x - w)
        gap = (1 - x / 2 + y / 2) / denominator
        v = np.array([1 - x / 2 - g * x * gap, -y / 2 + g * w * gap]) / (1 - g)
        return v, ((1 - g) / 2 + g * w) / denominator, g * (p1 + p2 - 1) * gap > 0.5

    x = y = 0.5
    for v, visits in zip(out["v"][0], out["occupancy"][0], strict=True):
        x, y = 0.8 * x, 0.8 * y + 0.2 * closed_form(x, y)[2]
        np.testing.assert_allclose([*v, visits[0]], np.append(*closed_form(x, y)[:2]), rtol=1e-12)
    np.testing.assert_allclose(v, [10, 760 / 91], rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "iterations"), [("safe", 10), ("guaranteed", 82_260)])
def test_iterations_to_close_99_percent_of_the_gap(rule, iterations):
    P, R = jt.envs.stay_switch().to_dense()
    mdp = jt.MDP.from_dense(P, (R + 0.5) / 1.5, 0.9)
    first = (jt.solve(mdp).v - jt.evaluate(mdp, np.full((2, 2), 0.5)).v).mean()
    gaps = path(jt.CPI(step_size=rule), mdp, 83_000, "suboptimality")["suboptimality"]
    assert np.argmax(gaps <= first / 100) + 1 == iterations


def test_the_default_solves_long_horizons_and_states_that_are_not_yet_reached():
    moves = np.stack([np.arange(8), np.arange(-1, 7).clip(0)], -1)
    rewards, last = np.eye(8)[:, [0, 0]], np.eye(8)[-1]
    mdp = jt.MDP.from_dense(np.eye(8)[moves], rewards, [0.5, 0.999], initial=last)
    found = path(jt.CPI(initial_policy=np.zeros(8, int)), mdp, 7, "suboptimality")
    np.testing.assert_allclose(found["suboptimality"][:, -1], 0, atol=1e-9)


def _errors(key, q, iteration):
    return np.sin(np.arange(15.0)).reshape(5, 3) * (iteration + 1) / 3


def test_metrics_from_a_restart_distribution_against_numpy():
    restart, (mdp, going_on) = np.array([0, 0.1, 0.2, 0.3, 0.4]), model(ending=True)
    algo = jt.CPI(step_size=0.4, estimator=Exact(noise=_errors), restart=restart)
    found, old = path(algo, mdp, 3, "return", *algo.metrics()), UNIFORM
    for t in range(3):
        v, q, visits = truth(old, going_on, start=restart)
        errors = _errors(None, q, t)
        target = np.eye(3)[(q + errors).argmax(-1)]
        new, gaps = 0.6 * old + 0.4 * target, (target * q).sum(-1) - v
        new_v, _, new_visits = truth(new, going_on, start=restart)
        distances = abs(new - old).sum(-1)
        penalty = 0.4 * 90 * distances.max() * np.ptp([0, *gaps]) / 2
        expected = {
            "policy": new,
            "return": START @ new_v,
            "advantage": visits @ gaps,
            "estimated_advantage": visits @ ((target - old) * (q + errors)).sum(-1),
            "step_size": 0.4,
            "gain": restart @ (new_v - v),
            "guaranteed_gain": 4 * visits @ gaps - penalty,
            "policy_distance": distances.max(),
            "occupancy_shift": abs(new_visits - visits).sum(),
            "occupancy_shift_bound": 9 * visits @ distances,
            "regression_error_old": (visits @ errors**2).max(),
            "regression_error_new": (new_visits @ errors**2).max(),
            "transitions": 0,
        }
        for name, values in found.items():
            np.testing.assert_allclose(values[t], expected[name], atol=1e-12, err_msg=name)
        old = new


def test_the_stop_rule_freezes_the_policy_at_the_first_small_advantage():
    restarts = np.array([START, START[::-1]])
    algo = jt.CPI(step_size=0.3, tolerance=0.01, restart=restarts)
    state = jt.run(algo, model()[0], KEY, steps=50).state
    free = path(jt.CPI(step_size=0.3), model()[0], 50)["policy"]
    for member, restart in enumerate(restarts):
        values = [truth(policy, start=restart) for policy in free]
        first = np.argmax([visits @ (q.max(-1) - v) <= 0.01 for v, q, visits in values])
        assert state.iteration[member] == first + 1 > 3
        np.testing.assert_allclose(state.policy[member, 0], free[first], atol=1e-13)
    assert state.stopped.all() and not state.step_size.any()


def test_api_on_exact_values_is_policy_iteration():
    mdp = jt.MDP.from_dense(P, R, 0.9)
    expected = path(jt.PolicyIteration(), mdp, 3)["policy"]
    np.testing.assert_array_equal(path(jt.API(), mdp, 3)["policy"], np.eye(3)[expected])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jt.CPI(step_size=1.5), "step_size must be a number from 0 to 1"),
        (lambda: jt.CPI(step_size="big"), "'guaranteed'"),
        (lambda: jt.CPI(tolerance=-1), "tolerance must be"),
        (lambda: jt.CPI(estimator="roll_out"), "estimator must be"),
        (lambda: jt.CPI(initial_q=R), "has none"),
        (lambda: jt.CPI(restart=[1, 0]).init(model()[0]), "restart must be"),
        (lambda: jt.CPI(restart=2 * START).init(model()[0]), "restart sums to 2"),
        (lambda: jt.CPI(estimator=Exact(noise=1)).init(model()[0]), "needs a key"),
        (lambda: jt.CPI().init(model(discount=1)[0]), "needs a discount below 1"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jt.InputError, match=message):
        make()
