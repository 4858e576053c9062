import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jaxrl_tab as jt
from tests.models import LAYOUTS, P, R, build, model_m, random_arrays

KEY = jax.random.key(0)
MIXED = np.array([[0.3, 0.7], [0.6, 0.4]])
MANY = {"steps": 600, "seeds": 70}


def assert_frequencies(draws, probs):
    """Each count is within 4.5 standard errors, and so exact where the chance is 0 or 1."""
    counts, probs = np.bincount(draws.ravel(), minlength=len(probs)), np.asarray(probs)
    error = np.sqrt(draws.size * probs * (1 - probs))
    assert draws.size > 500
    assert (abs(counts - draws.size * probs) <= 4.5 * error).all()


def assert_equal(first, second):
    jax.tree.map(np.testing.assert_array_equal, tuple(first), tuple(second))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_steps_follow_the_policy_and_the_model(layout):
    path = jt.simulate(model_m(layout=layout), MIXED, KEY, **MANY)
    assert all(isinstance(x, np.ndarray) and x.shape == (70, 600) for x in path)
    assert path.rewards.dtype == np.float64
    assert (path.rewards == R[path.states, path.actions]).all()
    assert (path.states[:, 1:] == path.next_states[:, :-1]).all()
    assert not (path.terminated | path.truncated).any()
    for state in range(2):
        assert_frequencies(path.actions[path.states == state], MIXED[state])
        for action in range(2):
            here = (path.states == state) & (path.actions == action)
            assert_frequencies(path.next_states[here], P[state, action])


@pytest.mark.slow
def test_a_trajectory_depends_on_key_member_and_seed_alone():
    mdps = model_m([0.9, 0.9, 0.9], reward_noise=1.0)
    full = jt.simulate(mdps, MIXED, KEY, **MANY)
    assert len(np.unique(full.rewards)) > 0.999 * full.rewards.size
    assert_equal(jt.simulate(mdps[0], MIXED, KEY, steps=9), (x[0, :1, :9] for x in full))
    with jt.engine.configure(strategy="vmap"):
        fewer = jt.simulate(mdps[:2][None], MIXED, KEY, steps=300, seeds=3)
    assert_equal(fewer, (x[None, :2, :3, :300] for x in full))
    other = jt.simulate(mdps, MIXED, jax.random.key(1), **MANY)
    assert not (other.rewards == full.rewards).any()


def test_a_traced_call_gives_the_same_path_and_marks_a_bad_policy():
    mdp = model_m()
    traced = jax.jit(lambda policies: jt.simulate(mdp, policies, KEY, steps=50))
    found = traced(np.stack([MIXED, 2 * MIXED]))
    expected = jt.simulate(mdp, MIXED, KEY, steps=50)
    assert_equal((x[0] for x in found[:-1]), expected[:-1])
    chances = np.array(MIXED)[expected.states, expected.actions]
    np.testing.assert_allclose(expected.probabilities, chances, rtol=1e-15)
    assert np.isnan(found.rewards[1]).all()


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), horizon=st.integers(1, 300))
def test_episodes_end_are_cut_and_start_again(seed, horizon):
    P, R = random_arrays(seed, 4, 2)
    ends = np.zeros(P.shape, bool)
    ends[0, 1, 2] = True
    options = {"terminal": [0, 0, 0, 1], "terminated": ends, "initial": [0.25, 0, 0.75, 0]}
    mdp = jt.MDP.from_dense(P, R, 1, **options)
    path = jt.simulate(mdp, [1, 0, 1, 0], KEY, horizon=horizon, **MANY)
    outcome = (path.states, path.actions, path.next_states)
    assert (path.terminated == (ends[outcome] | (path.next_states == 3))).all()
    assert (path.actions == 1 - path.states % 2).all()
    age = np.zeros(70, int)
    for terminated, truncated in zip(path.terminated.T, path.truncated.T, strict=True):
        assert (truncated == (age + 1 == horizon) & ~terminated).all()
        age = np.where(terminated | truncated, 0, age + 1)
    over = (path.terminated | path.truncated)[:, :-1]
    assert (path.states[:, 1:] == path.next_states[:, :-1])[~over].all()
    assert_frequencies(path.states[:, 1:][over], options["initial"])


def test_a_policy_for_a_horizon_changes_with_the_step_and_earns_its_value():
    mdp = jt.envs.river_swim()
    sol = jt.solve(mdp, horizon=20)
    path = jt.simulate(mdp, sol.policy, KEY, horizon=20, **MANY)
    assert (sol.policy[0] != sol.policy[-1]).any()
    assert (path.actions == sol.policy[np.arange(600) % 20, path.states]).all()
    returns = path.rewards.reshape(-1, 20).sum(-1)
    assert abs(returns.mean() - 3.39726396) < 4 * stats.sem(returns)


def test_gaussian_noise_has_the_scale_of_its_pair():
    scale = np.array([[0, 2], [0.5, 1]])
    path = jt.simulate(model_m().replace(reward_noise=scale), MIXED, KEY, **MANY)
    noise, own = path.rewards - R[path.states, path.actions], scale[path.states, path.actions]
    assert (noise[own == 0] == 0).all()
    # Split by next state, so that noise tied to the outcome would show.
    for next_state in range(2):
        here = (own > 0) & (path.next_states == next_state)
        assert stats.kstest(noise[here] / own[here], "norm").pvalue > 1e-4


def test_bernoulli_noise_keeps_the_mean_of_each_outcome():
    means = np.array([[[0.2, 0.9], [0.5, 0]], [[0.4, 0.6], [1, 0.5]]])
    mdp = build("dense", P, means, 0.9).replace(reward_noise="bernoulli")
    path = jt.simulate(mdp, MIXED, KEY, **MANY)
    paid = means[path.states, path.actions, path.next_states]
    assert set(np.unique(path.rewards)) == {0, 1}
    for mean in np.unique(paid):
        assert_frequencies(path.rewards[paid == mean].astype(int), [1 - mean, mean])


def test_wide_rows_many_actions_and_impossible_outcomes():
    rng = np.random.default_rng(0)
    row = rng.random(100) * (np.arange(100) % 3 > 0)
    row /= row.sum()
    mdp = jt.MDP.from_dense(np.broadcast_to(row, (100,) * 3), np.zeros((100, 100)), 1, initial=row)
    path = jt.simulate(mdp, np.tile(row[::-1], (100, 1)), KEY, horizon=1, **MANY)
    for draws in (path.states, 99 - path.actions, path.next_states):
        assert_frequencies(draws, row)


@pytest.mark.slow
def test_a_hub_with_many_successors_keeps_each_outcome_and_its_reward():
    spokes = np.arange(1, 3000)
    chances = np.where(spokes % 100 == 0, spokes, 0) / 43500
    state, target = np.r_[0 * spokes, spokes], np.r_[spokes, 0 * spokes]
    mdp = jt.MDP.from_outcomes(state, 0 * state, target, np.r_[chances, spokes > 0], target, 0.9)
    assert mdp.transition_size < 10_000
    path = jt.simulate(mdp, np.zeros(3000, int), KEY, **MANY)
    assert (path.rewards == path.next_states).all()
    assert_frequencies(path.next_states[path.states == 0], np.r_[0, chances])


def test_one_sample_from_a_key_and_from_a_terminal_state():
    sampler = jt.Sampler.of(model_m(terminal=[0, 1]))
    sample = jax.jit(jax.vmap(sampler.sample, (None, None, 0)))
    found = jax.tree.map(np.asarray, sample(0, 0, jax.random.split(KEY, 4000)))
    assert_frequencies(found.next_state, P[0, 0])
    assert (found.terminated == found.next_state).all() and (found.reward == 1).all()
    stopped = sample(1, 1, jax.random.split(KEY, 4000))
    assert [set(x.tolist()) for x in stopped] == [{1}, {0}, {True}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps"),
        ({"seeds": 1.5}, "seeds"),
        ({"horizon": 0}, "horizon"),
        ({"key": 0}, "key"),
        ({"mdp": P}, "expected an MDP"),
        ({"policy": [0, 2]}, "state 1: the policy takes action 2"),
        ({"policy": [0, 1]}, "not allowed"),
        ({"policy": np.zeros((3, 2), int), "horizon": 5}, "5 steps"),
        ({"steps": 10**9, "seeds": 10**6}, "GB"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, message):
    mdp = model_m(action_mask=[[1, 1], [1, 0]])
    with pytest.raises(jt.InputError, match=message):
        jt.simulate(**{"mdp": mdp, "policy": [0, 0], "key": KEY, "steps": 5} | options)
