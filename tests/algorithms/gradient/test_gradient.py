import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax

import jaxrl_tab as jt
from jaxrl_tab.algorithms.gradient import direct_gradient, softmax_gradient
from tests.algorithms.references import (
    DISCOUNT,
    KEY,
    POLICY,
    START,
    UNIFORM,
    R,
    assert_mean,
    model,
    path,
    truth,
)


def exact_return(policy, going_on, entropy):
    rewards = (policy * (R - entropy * jnp.log(policy))).sum(-1)
    system = jnp.eye(5) - DISCOUNT * jnp.einsum("sa,sat->st", policy, going_on)
    return START @ jnp.linalg.solve(system, rewards)


@jax.jit
def autodiff(going_on, entropy):
    return jax.grad(lambda x: exact_return(jax.nn.softmax(x), going_on, entropy))(np.log(POLICY))


@pytest.mark.parametrize("entropy", [0.0, 0.3])
def test_exact_gradients_match_autodiff(entropy, x64):
    mdp, going_on = model(ending=True)
    found = softmax_gradient(mdp, np.log(POLICY), entropy)
    np.testing.assert_allclose(found, autodiff(going_on, entropy), atol=1e-13)
    offsets = direct_gradient(mdp, POLICY, entropy) - jax.grad(exact_return)(
        POLICY, going_on, entropy
    )
    np.testing.assert_allclose(np.ptp(offsets, axis=-1), 0, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("discount", "entropy"), [(0.5, 0.0), (0.9, 0.0), (0.9, 0.3), (1, 0.3)])
def test_the_mean_reinforce_gradient_matches_autodiff(discount, entropy, x64):
    mdp, going_on = model(True, discount)
    spread = {}
    for baseline in (False, True):
        algo = jt.REINFORCE(step_size=0, baseline=baseline, entropy=entropy, initial_policy=POLICY)
        state = jt.run(algo, mdp, KEY, steps=3, seeds=1000).state
        assert_mean(state.gradient, autodiff(going_on * discount / DISCOUNT, entropy))
        spread[baseline] = state.gradient.var(0).sum()
    assert spread[True] < 0.8 * spread[False]


@pytest.mark.slow
def test_reinforce_estimates_the_values_of_its_policy():
    algo = jt.REINFORCE(step_size=0, forgetting=0, entropy=0.3, initial_policy=POLICY)
    mdp, going_on = model(ending=True)
    state = jt.run(algo, mdp, KEY, steps=600, seeds=16).state
    v = truth(POLICY, going_on, R - 0.3 * np.log(POLICY))[0]
    assert_mean(state.v, v)
    assert_mean(state.q, R + DISCOUNT * going_on @ v)


def nearest_policy(table):
    low, high = table.min(-1, keepdims=True) - 1, table.max(-1, keepdims=True)
    for _ in range(80):
        cut = (low + high) / 2
        above = (table - cut).clip(0).sum(-1, keepdims=True) > 1
        low, high = np.where(above, cut, low), np.where(above, high, cut)
    return (table - cut).clip(0)


def _growing(t):
    return 2.0**t


UPDATES = {
    "softmax": (jt.PolicyGradient(), lambda p, q, a, d, t: softmax(np.log(p) + 10 * d * p * a, -1)),
    "direct": (
        jt.PolicyGradient(parameterization="direct", step_size=0.5),
        lambda p, q, a, d, t: nearest_policy(p + 5 * d * q),
    ),
    "natural": (
        jt.NaturalPolicyGradient(step_size=0.2),
        lambda p, q, a, d, t: softmax(np.log(p) + 2 * a, -1),
    ),
    "kl": (
        jt.MirrorAscent(step_size=_growing),
        lambda p, q, a, d, t: softmax(np.log(p) + 2**t * q, -1),
    ),
    "euclidean": (
        jt.MirrorAscent(geometry="euclidean"),
        lambda p, q, a, d, t: nearest_policy(p + q),
    ),
}


@pytest.mark.slow_except("softmax", "euclidean")
@pytest.mark.parametrize("name", UPDATES)
def test_each_update_against_numpy(name):
    (algo, update), policy = UPDATES[name], UNIFORM
    found = path(algo, model()[0], 1500, "suboptimality")
    for t in range(4):
        v, q, visits = truth(policy)
        policy = update(policy, q, q - v[:, None], visits[:, None], t)
        np.testing.assert_allclose(found["policy"][t], policy, atol=1e-12)
    gaps = found["suboptimality"]
    assert (np.diff(gaps) < 1e-12).all() and gaps[-1] < 0.005 * gaps[0]


@pytest.mark.slow_except("algo3")
@pytest.mark.parametrize(
    "algo",
    [
        jt.PolicyGradient(entropy=0.5),
        jt.PolicyGradient(entropy=0.5, parameterization="direct", step_size=0.5),
        jt.NaturalPolicyGradient(entropy=0.5, step_size=1e6),
        jt.MirrorAscent(entropy=0.5, step_size=50),
        jt.MirrorAscent(entropy=0.5, step_size=5, geometry="euclidean"),
    ],
)
def test_entropy_leads_to_the_soft_optimum(algo):
    mask = np.arange(15).reshape(5, 3) % 4 > 0
    mdp = jt.MDP.from_dense(model()[1], R, DISCOUNT, action_mask=mask, terminal=np.arange(5) == 4)
    state, best = jt.run(algo, mdp, KEY, steps=5000).state, jt.solve(mdp, temperature=0.5)
    np.testing.assert_allclose(state.policy[0, :4], best.policy[:4], atol=1e-6)
    np.testing.assert_allclose(state.v[0], best.v, atol=1e-6)


@pytest.mark.slow
def test_an_optimiser_is_a_function_of_the_step_size_or_finished(x64):
    optimizer, logits = optax.adamw(0.3), np.log(POLICY)
    memory, gradient = optimizer.init(logits), jax.jit(softmax_gradient)
    for _ in range(3):
        change, memory = optimizer.update(-gradient(model()[0], logits), memory, logits)
        logits = logits + change
    for options in ({"optimizer": optimizer}, {"optimizer": optax.adamw, "step_size": 0.3}):
        found = path(jt.PolicyGradient(initial_policy=POLICY, **options), model()[0], 3)
        np.testing.assert_allclose(found["policy"][-1], softmax(logits, -1), rtol=1e-10)


@pytest.mark.slow
def test_reinforce_learns():
    mdp, going_on = model(ending=True)
    policies = jt.run(jt.REINFORCE(), mdp, KEY, steps=2000, seeds=16).state.policy
    best = jt.solve(mdp).v
    first, *gaps = (START @ (best - truth(x, going_on)[0]) for x in (UNIFORM, *policies))
    assert max(gaps) < 0.05 * first


@pytest.mark.slow
def test_reinforce_solves_a_grid_at_discount_1():
    mdp = jt.envs.corner_gridworld()
    policies = jt.run(jt.REINFORCE(), mdp, KEY, steps=1000, seeds=4).state.policy
    first, found = (jt.evaluate(mdp, x).v @ mdp.initial for x in (np.full((16, 4), 0.25), policies))
    best = -2  # the mean distance to the nearer corner
    assert (best - found < 0.01 * (best - first)).all()


EXIT = jt.MDP.from_dense(np.eye(2)[[[1, 0], [1, 1]]], [[0, 1], [0, 0]], 1, terminal=[0, 1])


@pytest.mark.slow
def test_a_policy_that_learns_never_to_end_has_diverged():
    assert jt.run(jt.REINFORCE(step_size=1e3), EXIT, KEY, steps=5).diverged.all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jt.PolicyGradient(optimizer=optax.sgd(1), step_size=2), "its own step size"),
        (lambda: jt.PolicyGradient(optimizer="adam"), "must come from Optax"),
        (lambda: jt.PolicyGradient(step_size=-1), "step_size must be"),
        (lambda: jt.MirrorAscent(geometry="l1"), "'kl'"),
        (lambda: jt.NaturalPolicyGradient(entropy=np.nan), "entropy must be"),
        (lambda: jt.REINFORCE(episodes=0.5), "episodes must be a whole number"),
        (lambda: jt.REINFORCE(baseline="yes"), "True or False"),
        (lambda: jt.REINFORCE().init(model(discount=1 - 1e-9)[0]), "at most 0.999999"),
        (lambda: jt.REINFORCE().init(model(discount=1)[0]), "never ends; .* discount below 1"),
        (lambda: jt.REINFORCE(initial_policy=[1, 0]).init(EXIT), "may never end under its policy"),
        (lambda: softmax_gradient(model(discount=1)[0], R), "discount below 1"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(jt.InputError, match=message):
        make()
