"""Each update against a plain computation on the same transitions."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from tests.algorithms.learning import reference as ref
from tests.algorithms.learning.reference import DISCOUNT, START, TARGET

KEY = jax.random.key(0)
MIXED, ENDED = ref.episodes([5, 1, 1, 9, 2, 12]), ref.episodes([5, 1, 1, 9, 2, 12], cut=False)
FEATURES = np.random.default_rng(1).normal(size=(4, 2))


def fitted(kind, episodes=MIXED, **options):
    algo = kind(source=ref.as_log(episodes), **options)
    return jt.fit(algo, KEY, discount=DISCOUNT, num_states=4, num_actions=3)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


def test_one_step_by_hand():
    row = {"state": [0], "action": [1], "reward": [2.0], "next_state": [1], "probability": [0.5]}
    q, options = [[0, 1], [4, 2]], {"step_size": 0.5, "source": jt.Log.from_table(row)}

    def after(algo):
        return jt.fit(algo, KEY, discount=0.5)

    assert after(jt.QLearning(initial_q=q, **options)).q.tolist() == [[0, 2.5], [4, 2]]
    # The mean of (4, 2) under (0.75, 0.25) is 3.5.
    assert after(jt.ExpectedSARSA(initial_q=q, epsilon=0.5, **options)).q[0, 1] == 2.375
    # The ratio is 1 / 0.5, and the error 2 + 0.5 * 4 - 1.
    assert after(jt.TD(policy=[1, 1], initial_v=[1, 4], **options)).v.tolist() == [4, 4]


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 3])
@given(cuts=st.sets(st.integers(1, 29), max_size=8), seed=st.integers(0, 99))
@settings(max_examples=8)
def test_n_step_targets_on_any_episodes(n, cuts, seed):
    lengths = np.diff([0, *sorted(cuts), 30])
    mixed, ended = ref.episodes(lengths, seed), ref.episodes(lengths, seed, cut=False)
    found = fitted(jt.TD, mixed, policy=TARGET, n=n, initial_v=START[:, 0]).v
    assert_close(found, ref.n_step(mixed, START[:, 0], 0.1, n, ref.td_target))
    found = fitted(jt.SARSA, ended, n=n, initial_q=START).q
    assert_close(found, ref.n_step(ended, START, 0.1, n, ref.sarsa_target))
    found = fitted(jt.QLearning, mixed, n=n, initial_q=START).q
    assert_close(found, ref.n_step(mixed, START, 0.1, n, ref.watkins_target))


@pytest.mark.slow_except("retrace-*")
@pytest.mark.parametrize(
    ("correction", "share"),
    [
        ("retrace", lambda step: 0.8 * min(1, ref.ratio(step))),
        ("importance", lambda step: 0.8 * ref.ratio(step)),
        ("tree_backup", lambda step: 0.8 * TARGET[step[:2]]),
    ],
)
def test_expected_sarsa_for_another_policy(correction, share):
    options = {"policy": TARGET, "n": 4, "lambda_": 0.8, "correction": correction}
    found = fitted(jt.ExpectedSARSA, initial_q=START, **options)
    assert_close(found.q, ref.n_step(MIXED, START, 0.1, 4, ref.retrace_target(share)))
    assert_close(found.v, (TARGET * found.q).sum(1))


@pytest.mark.slow_except("0.7")
@pytest.mark.parametrize("decay", [0, 0.7])
def test_traces(decay):
    linear = jt.Linear(FEATURES, initial_weights=[1, -1])
    found = fitted(jt.TD, policy=TARGET, lambda_=decay, function=linear)
    assert_close(found.params, ref.td_lambda(MIXED, FEATURES, np.array([1.0, -1]), 0.1, decay))
    assert_close(found.v, FEATURES @ found.params)
    found = fitted(jt.QLearning, lambda_=decay, initial_q=START).q
    assert_close(found, ref.control_lambda(MIXED, 0.1, decay, watkins=True, replacing=False))
    found = fitted(jt.SARSA, ENDED, lambda_=decay, trace="replacing", initial_q=START).q
    assert_close(found, ref.control_lambda(ENDED, 0.1, decay, watkins=False, replacing=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [jt.SARSA, jt.ExpectedSARSA, jt.DoubleQLearning])
def test_lambda_0_is_the_one_step_method(kind):
    mdp = jt.envs.garnet(KEY, num_states=4, num_actions=3, branching=2, discount=DISCOUNT)
    one_step, traced = (
        jt.run(kind(horizon=7, initial_q=START, **x), mdp, KEY, steps=200).state.q
        for x in ({}, {"lambda_": 0})
    )
    assert_close(traced, one_step)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (jt.SARSA, {"n": 2, "step_size": lambda n: n**-0.7}),
        (jt.DoubleQLearning, {"lambda_": 0.5}),
        (jt.QLearning, {"replay": jt.Replay(capacity=8, batch_size=3), "target_period": 4}),
        (jt.MonteCarloControl, {"importance": "per_decision", "step_size": 0.2}),
    ],
)
def test_one_hot_features_equal_the_table(kind, options):
    linear = jt.Linear(jt.features.one_hot(4), initial_weights=START)
    table = fitted(kind, initial_q=START, **options).q
    assert_close(fitted(kind, function=linear, **options).q, table)
    assert abs(table - START).max() > 0.05


@pytest.mark.slow_except("adam")
@pytest.mark.parametrize("optimizer", [optax.adam(0.05), optax.adam])
def test_a_network_follows_its_optimiser(optimizer, x64):
    def apply(params, state):
        return jnp.tanh(params["embedding"][state]) @ params["head"]

    params = {"embedding": FEATURES, "head": START[:2]}
    network = jt.Network(apply, params, optimizer=optimizer)
    found = fitted(jt.QLearning, function=network, step_size=0.05 if callable(optimizer) else None)

    @jax.jit
    def learn(params, state, step):
        target = step.r + DISCOUNT * (1 - step.ends) * apply(params, step.to).max()
        slope = jax.grad(lambda own: (apply(own, step.s)[step.a] - target) ** 2 / 2)(params)
        updates, state = optax.adam(0.05).update(slope, state)
        return optax.apply_updates(params, updates), state

    state = optax.adam(0.05).init(params)
    for step in (step for episode in MIXED for step in episode):
        params, state = learn(params, state, step)
    assert_close(found.q, apply(params, np.arange(4)))


@pytest.mark.slow_except("target_period-False", "swap_period-True")
@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("period", ["target_period", "swap_period"])
def test_two_copies(period, double):
    tables = np.stack([START, START])
    for t, step in enumerate(step for episode in MIXED for step in episode):
        own = t // 4 % 2 if period == "swap_period" else 0
        onward = tables[1 - own, step.to, tables[own if double else 1 - own, step.to].argmax()]
        at = (own, step.s, step.a)
        tables[at] += 0.1 * (step.r + DISCOUNT * (1 - step.ends) * onward - tables[at])
        if period == "target_period" and t % 4 == 3:
            tables[1] = tables[0]
    found = fitted(jt.DoubleQLearning if double else jt.QLearning, initial_q=START, **{period: 4})
    assert_close(found.params, tables)
    assert_close(found.q, tables.mean(0) if period == "swap_period" else tables[0])


@pytest.mark.slow_except("rate0-*", "schedule-*")
@pytest.mark.parametrize(
    ("rate", "at"),
    [
        (jt.VisitPower(exponent=0.6, scale=0.5), lambda t, n: 0.5 * n**-0.6),
        (lambda n: 1 / (n + 1), lambda t, n: 1 / (n + 1)),
        (optax.piecewise_constant_schedule(0.5, {10: 0.5}), lambda t, n: 0.5 if t < 10 else 0.25),
        (jt.Schedule(function=lambda t: 0.5 ** (t // 8)), lambda t, n: 0.5 ** (t // 8)),
    ],
)
def test_step_sizes(rate, at):
    q, counts = np.zeros((4, 3)), np.zeros((4, 3))
    for t, step in enumerate(step for episode in MIXED for step in episode):
        counts[step[:2]] += 1
        error = step.r + DISCOUNT * (1 - step.ends) * q[step.to].max() - q[step[:2]]
        q[step[:2]] += at(t, counts[step[:2]]) * error
    assert_close(fitted(jt.QLearning, step_size=rate).q, q)


@pytest.mark.slow_except("weighted-q-first")
@pytest.mark.parametrize(
    ("form", "estimate", "visits"),
    [
        ("ordinary", "v", "first"),
        ("ordinary", "q", "every"),
        ("weighted", "v", "every"),
        ("weighted", "q", "first"),
        ("per_decision", "v", "every"),
        ("doubly_robust", "v", "first"),
        ("doubly_robust", "q", "every"),
    ],
)
def test_monte_carlo_on_episodes_shorter_and_longer_than_its_buffer(form, estimate, visits):
    episodes = ref.episodes([5, 3, 64, 150, 2, 65, 128, 7], seed=3, actions=[0, 1, 2, 1])
    start = {"initial_q": START} if estimate == "q" else {"initial_v": START[:, 0]}
    model = START if form == "doubly_robust" else None
    options = {"importance": form, "estimate": estimate, "visits": visits, "model_q": model}
    found = fitted(jt.MonteCarlo, episodes, policy=TARGET, **start, **options)
    expected = ref.monte_carlo(episodes, form, estimate == "q", visits == "every")
    np.testing.assert_allclose(getattr(found, estimate), expected, rtol=1e-8)


@pytest.mark.slow
def test_monte_carlo_with_a_constant_step():
    options = {"importance": "ordinary", "visits": "every", "step_size": 0.3}
    found = fitted(jt.MonteCarlo, policy=TARGET, initial_v=START[:, 0], **options)
    assert_close(found.v, ref.monte_carlo(MIXED, "ordinary", False, True, alpha=0.3))


def test_lstd_is_where_td_stands_still_on_its_data():
    found = fitted(jt.LSTD, policy=TARGET, lambda_=0.6, function=jt.Linear(FEATURES))
    moved = ref.td_lambda(MIXED, FEATURES, found.params, 1e-6, 0.6) - found.params
    other = ref.td_lambda(MIXED, FEATURES, found.params + 1, 1e-6, 0.6) - found.params - 1
    assert abs(moved).max() < 1e-4 * abs(other).max()


@pytest.mark.parametrize("form", ["ordinary", "weighted", "per_decision", "doubly_robust"])
def test_off_policy_value_is_the_mean_over_episodes(form):
    episodes = ref.episodes([2, 1, 3, 2] * 20)
    model = START if form == "doubly_robust" else None
    found = jt.off_policy_value(
        ref.as_log(episodes), TARGET, discount=DISCOUNT, importance=form, model_q=model
    )

    def mean(chosen, given_action):
        onward = (TARGET * START).sum(1) * (model is not None)
        pairs = [ref.sample(form, e, given_action, START, onward[e[-1].to]) for e in chosen]
        return np.divide(*np.sum(pairs, 0))

    assert found.episodes == 80 and 1 < found.effective_episodes < 80
    assert_close(found.value, mean(episodes, False))
    assert_close(found.v[1], mean([e for e in episodes if e[0].s == 1], False))
    assert_close(found.q[1, 2], mean([e for e in episodes if e[0][:2] == (1, 2)], True))
