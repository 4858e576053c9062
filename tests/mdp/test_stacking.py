import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jaxrl_tab as jt
from tests.models import LAYOUTS, V_STAR, P, R, build, model_m, random_arrays

KEY = jax.random.key(0)


def hub(states, **options):
    """State 0 leads to every state, and the others lead back to it."""
    every = np.arange(states)
    state, target = np.r_[0 * every, every[1:]], np.r_[every, 0 * every[1:]]
    chance = np.where(state == 0, 1 / states, 1)
    return jt.MDP.from_outcomes(state, 0 * state, target, chance, state == 0, 0.9, **options)


@st.composite
def models(draw):
    states, actions = draw(st.integers(2, 3)), draw(st.integers(1, 2))
    rng = np.random.default_rng(seed := draw(st.integers(0, 1000)))
    P, R = random_arrays(seed, states, actions)
    options = {
        "action_mask": (rng.random(R.shape) < 0.5) | (np.arange(actions) == 0),
        "terminal": rng.random(states) < 0.5,
        "terminated": rng.random(P.shape) < 0.3,
        "initial": rng.dirichlet(np.ones(states)),
        "reward_noise": draw(st.sampled_from([0.5, "bernoulli"])),
    }
    options = {name: value for name, value in options.items() if draw(st.booleans())}
    rewards = rng.random(P.shape) if draw(st.booleans()) else R
    model = build(draw(st.sampled_from(LAYOUTS)), P, rewards, rng.random(), **options)
    return model, P, (P * rewards).sum(-1) if rewards.ndim == 3 else R, options


@settings(max_examples=25)
@given(st.lists(models(), min_size=2, max_size=2))
def test_each_member_is_its_model_with_padding(cases):
    batch = jt.stack(model for model, *_ in cases)
    with jax.enable_x64(True):
        stacked = zip(*batch.to_dense(), batch.initial, batch.terminal, batch.discount, strict=True)
        for (model, *arrays, options), found in zip(cases, stacked, strict=True):
            P, R = arrays
            (s, a), (ours, rewards, initial, terminal, discount) = R.shape, map(np.asarray, found)
            live = ~options.get("terminal", np.zeros(s, bool))
            used = live[:, None] & options.get("action_mask", np.ones((s, a), bool))
            expected = np.zeros_like(ours)
            expected[:s, :a, :s] = (
                P * used[..., None] * live * ~options.get("terminated", np.False_)
            )
            np.testing.assert_allclose(ours, expected, atol=1e-15)
            np.testing.assert_allclose(rewards[:s, :a][live], np.where(used, R, -np.inf)[live])
            assert (rewards[:s, a:] == -np.inf).all() and (rewards[terminal].max(-1) == 0).all()
            assert terminal.tolist() == [*~live, *[True] * (len(terminal) - s)]
            np.testing.assert_allclose(initial, np.pad(model.initial, (0, len(initial) - s)))
            assert discount == model.discount


@pytest.mark.slow
def test_values_are_kept_under_every_criterion():
    river = jt.envs.river_swim(discount=0.9)
    batch = jt.stack([model_m(), river, jt.envs.forest()])
    sol = jt.solve(batch, tol=1e-10)
    np.testing.assert_allclose(sol.v[0], [*V_STAR[0.9], 0, 0, 0, 0], atol=1e-10)
    np.testing.assert_allclose(sol.v[2, :3], [26.244, 29.484, 33.484], atol=1e-10)
    finite = jt.solve(batch.replace(discount=1), horizon=2).v
    assert finite[0, 0].tolist() == [3, 4.5, 0, 0, 0, 0]
    gains = jt.solve(batch, criterion="average").gain
    np.testing.assert_allclose(gains, [5 / 3, 7203 / 16805, 4 * 0.81], rtol=1e-8)


def test_total_reward_is_kept():
    sol = jt.solve(jt.stack([jt.envs.random_walk(), jt.envs.cliff_walking()]))
    np.testing.assert_allclose(sol.v[0, :6], np.arange(6) / 6, atol=1e-8)
    assert sol.v[1, 36] == pytest.approx(-13)


def test_every_kind_of_reward_keeps_its_distribution():
    by_outcome = np.arange(8.0).reshape(2, 2, 2)
    batch = jt.stack(
        [
            build("dense", P, by_outcome, 0.9, terminated=by_outcome == 5),
            model_m(layout="successors", reward_noise=2.0),
            build("dense", P, R / 4, 0.9, reward_noise="bernoulli"),
            hub(3000),
        ]
    )
    path = jt.simulate(batch, np.zeros(3000, int), KEY, steps=20_000)
    states, rewards, after = path.states[:, 0], path.rewards[:, 0], path.next_states[:, 0]
    assert states[:3].max() == 1
    assert (rewards[0] == by_outcome[states[0], 0, after[0]]).all()
    assert (path.terminated[0] == (rewards[0] == 5)).all() and not path.terminated[1:].any()
    assert stats.kstest((rewards[1] - R[states[1], 0]) / 2, "norm").pvalue > 1e-4
    coins = rewards[2][states[2] == 0]
    assert set(coins) == {0, 1}
    assert abs(coins.mean() - 0.25) < 4 * stats.sem(coins)
    assert (rewards[3] == (states[3] == 0)).all()
    assert stats.kstest(after[3][states[3] == 0] / 3000, "uniform").pvalue > 1e-4


def test_a_dense_model_does_not_widen_a_large_sparse_one():
    large = jt.envs.river_swim(100_000)
    batch = jt.stack([build("dense", *random_arrays(0, 200, 2), 0.9), large])
    assert batch.transition_size < 2 * large.transition_size
    v = np.cos(np.arange(100_000))
    np.testing.assert_allclose(jt.ops.bellman(batch[1], v), jt.ops.bellman(large, v), atol=1e-6)


def test_like_models_stack_without_change():
    mdps = jt.MDP.from_dense(*random_arrays(0, 3, 2, (4,)), 0.9, dtype="float32")
    again = jt.stack(mdps)
    assert jax.tree.structure(again) == jax.tree.structure(mdps)
    for ours, theirs in zip(jax.tree.leaves(again), jax.tree.leaves(mdps), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_batches_gain_a_first_axis_and_the_widest_precision():
    discounts = [0, 0.9, 0.99]
    batch = jt.stack([jt.envs.forest(discount=discounts).astype("float32"), model_m(discounts)])
    assert batch.batch_shape == (2, 3)
    expected = [V_STAR[discount] for discount in discounts]
    np.testing.assert_allclose(jt.solve(batch, tol=1e-9).v[1, :, :2], expected, atol=1e-9, rtol=0)


def test_keys_name_the_members_and_shared_labels_stay():
    batch = jt.stack({"short": jt.envs.river_swim(3), "long": jt.envs.river_swim(5)})
    assert batch.labels == jt.Labels(actions=("left", "right"), models=("short", "long"))
    assert jt.stack([jt.envs.river_swim(3), jt.envs.forest()]).labels == jt.Labels()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (list, "at least one"),
        (model_m, "list of MDPs"),
        (lambda: [model_m(), P], "item 1 is ndarray"),
        (lambda: [model_m(), model_m([0.5, 0.9])], r"item 1 has \(2,\)"),
        (lambda: [build("dense", *random_arrays(0, 3000, 1), 0.9), *[model_m()] * 10**4], "GB"),
    ],
)
def test_what_cannot_be_stacked_is_refused(make, message):
    with pytest.raises(jt.InputError, match=message):
        jt.stack(make())
