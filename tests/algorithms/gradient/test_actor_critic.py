import numpy as np
import optax
import pytest
from scipy.special import softmax

import jaxrl_tab as jt
from tests.algorithms.references import DISCOUNT, KEY, POLICY, UNIFORM, assert_mean, model, truth


@pytest.mark.slow_except("options0")
@pytest.mark.parametrize("options", [{"step_size": 0.2}, {"optimizer": optax.sgd(0.2)}])
def test_updates_on_a_log_against_numpy(options):
    mdp = model(ending=True)[0]
    log = jt.Log.of(jt.simulate(mdp, UNIFORM, KEY, steps=60))
    algo = jt.ActorCritic(
        source=log,
        critic_step_size=jt.VisitPower(exponent=1),
        entropy=0.1,
        discounted=True,
        initial_policy=POLICY,
        initial_v=2,
        **options,
    )
    v, logits, visits, age = np.full(5, 2.0), np.log(POLICY), np.zeros(5), 0
    for state, action, reward, after, ended, *_ in zip(*log, strict=True):
        chances = softmax(logits[state])
        target = reward - 0.1 * np.log(chances[action]) + DISCOUNT * v[after] * ~ended
        error = 3 * chances[action] * (target - v[state])
        visits[state] += 1
        v[state] += error / visits[state]
        logits[state] += 0.2 * DISCOUNT**age * error * (np.eye(3)[action] - chances)
        age = 0 if ended else age + 1
    found = jt.run(algo, mdp, KEY, steps=60).state
    np.testing.assert_allclose(found.v[0], v, rtol=1e-9)
    np.testing.assert_allclose(found.policy[0], softmax(logits, -1), rtol=1e-9)


@pytest.mark.slow
def test_with_a_true_critic_an_episode_follows_the_policy_gradient():
    mdp, going_on = model(ending=True)
    v, q, visits = truth(POLICY, going_on)
    algo = jt.ActorCritic(
        step_size=1e-9, critic_step_size=0, discounted=True, initial_v=v, initial_policy=POLICY
    )
    logits = jt.run(algo, mdp, KEY, episodes=100, seeds=200).state.params
    gradient = visits[:, None] * POLICY * (q - v[:, None]) / (1 - DISCOUNT)
    assert_mean((logits - np.log(POLICY)) / 1e-7, gradient)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "steps"), [("trajectory", 300_000), ("generative", 50_000)])
def test_it_learns(source, steps):
    mdp = model()[0]
    out = jt.run(jt.ActorCritic(source=source), mdp, KEY, steps=steps, metrics=["suboptimality"])
    first = mdp.initial @ (jt.solve(mdp).v - truth(UNIFORM)[0])
    assert out.metrics["suboptimality"].item() < 0.05 * first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"critic_step_size": 2}, "critic_step_size must be"),
        ({"step_size": jt.VisitPower(), "optimizer": optax.adam}, "follows the visits"),
        ({"source": jt.Log(*np.zeros((6, 3), int))}, "probability of each action"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(jt.InputError, match=message):
        jt.ActorCritic(**options)
