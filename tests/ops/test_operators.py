import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import jaxrl_tab as jt
from benchmarks.speed import models
from jaxrl_tab import ops
from jaxrl_tab.mdp.layouts import all_outcomes
from jaxrl_tab.ops import host, sparse_lu
from jaxrl_tab.ops.bounds import extremes
from jaxrl_tab.ops.linear import elimination
from tests.models import (
    LAYOUTS,
    V_STAR,
    build,
    chain,
    model_m,
    numpy_optimal_values,
    numpy_policy_values,
    random_arrays,
)


def assert_operators_match_numpy(mdp, policy, rtol=1e-10):
    P, R = mdp.to_dense()
    discount, states = float(mdp.discount), mdp.num_states
    v = np.random.default_rng(0).normal(size=states)
    q, (matrix, rewards) = R + discount * P @ v, chain(P, R, policy)
    values = numpy_policy_values(P, R, discount, policy)
    visits = np.linalg.solve((np.eye(states) - discount * matrix).T, np.asarray(mdp.initial))
    pairs = [
        (ops.q_values(mdp, v), q),
        (ops.bellman(mdp, v), q.max(-1)),
        (ops.greedy(mdp, q), q.argmax(-1)),
        (ops.bellman_policy(mdp, policy, v), rewards + discount * matrix @ v),
        (ops.policy_values(mdp, policy), values),
        (ops.advantages(mdp, policy), R + discount * P @ values - values[:, None]),
        (ops.occupancy(mdp, policy), (1 - discount) * visits),
        (ops.optimal_values(mdp), numpy_optimal_values(P, R, discount)),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol * abs(values).max() / 100)


@pytest.mark.slow_except("successors")
@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=30)
@given(seed=st.integers(0, 1000), discount=st.sampled_from([0, 0.5, 0.999]), random=st.booleans())
def test_small_models_with_masks_and_endings(layout, seed, discount, random):
    P, R = random_arrays(seed, 5, 3, concentration=0.3)
    rng = np.random.default_rng(seed)
    mask = np.ones((5, 3), bool)
    mask[np.arange(5), rng.integers(3, size=5)] = False
    options = {"terminated": rng.random(P.shape) < 0.1, "initial": rng.dirichlet(np.ones(5))}
    weights = mask * rng.random((5, 3))
    policy = weights / weights.sum(-1, keepdims=True) if random else weights.argmax(-1)
    with jax.enable_x64(True):
        assert_operators_match_numpy(
            build(layout, P, R, discount, action_mask=mask, **options), policy
        )


def with_a_hub(rng, _, states):
    rows = sparse.lil_array((2 * states, states))
    rows[np.arange(2 * states), rng.integers(states, size=2 * states)] = 1
    rows[0] = rows[7] = np.full(states, 1 / states)
    return jt.MDP.from_dense(rows, rng.random((states, 2)), [0.9999])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        pytest.param(models.dense, (60, 20), id="lu, many actions"),
        pytest.param(models.garnet, (400, 2, 1), id="doubling"),
        pytest.param(models.garnet, (400, 2), id="krylov"),
        pytest.param(models.ring, (400,), id="band"),
        pytest.param(with_a_hub, (400,), id="overflow"),
    ],
)
def test_every_way_to_solve_a_chain(x64, family, sizes):
    rng = np.random.default_rng(0)
    made = family(rng, 1, *sizes)
    mdp = (made if isinstance(made, jt.MDP) else made.build(0.9999))[0]
    assert_operators_match_numpy(mdp, rng.integers(2, size=mdp.num_states), rtol=1e-9)


@pytest.mark.slow
def test_a_slow_chain_without_a_narrow_band(x64):
    """A long queue that can break down, from anywhere, to state 0."""
    size = 3000
    to = np.stack([np.arange(size) - 1, np.arange(size) + 1, np.zeros(size, int)], -1).clip(
        0, size - 1
    )
    probs = np.broadcast_to([0.4999, 0.5, 0.0001], (size, 1, 3))
    mdp = jt.MDP.from_successors(to[:, None], probs, np.sin(np.arange(size) / 99)[:, None], 0.9999)
    policy = np.zeros(size, int)
    v, visits = ops.policy_values(mdp, policy), ops.occupancy(mdp, policy)
    assert abs(ops.bellman(mdp, v) - v).max() < 1e-14 * abs(v).max()
    assert 1e4 * visits @ mdp.rewards[:, 0] == pytest.approx(float(v.mean()), rel=1e-9)


@pytest.mark.parametrize("shape", ["ring", "resets", "shuffled ring"])
def test_chains_with_a_few_long_moves_need_no_general_factorisation(x64, monkeypatch, shape):
    monkeypatch.delattr(sparse_lu, "_superlu")
    rng, size = np.random.default_rng(0), 400
    here = np.arange(size)
    moves = np.stack([here + 1, here + 3, here - 1 + (here == 0)], -1) % size
    if shape == "resets":
        moves[:, 1] = rng.choice([0, 7, 200], size)
    if shape == "shuffled ring":
        name = rng.permutation(size)
        moves[name] = name[moves]
    probs, rewards = rng.dirichlet([50, 1, 1], (size, 1)), rng.random((size, 1))
    mdp = jt.MDP.from_successors(moves[:, None], probs, rewards, 0.9999)
    system = np.eye(size) - 0.9999 * mdp.to_dense()[0][:, 0]
    outcomes = jax.tree.map(np.asarray, all_outcomes(mdp.transitions))
    entries = outcomes.state, outcomes.next_state, 0.9999 * outcomes.probs
    monkeypatch.setattr(sparse_lu, "_refined", lambda _, solve, b, order: solve(b))
    for transposed in (False, True):
        found = sparse_lu._solve(transposed, True, True, rewards[:, 0], *entries)
        expected = np.linalg.solve(system.T if transposed else system, rewards[:, 0])
        np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("call", [host._in_place, host._by_copies])
def test_the_host_gets_and_gives_every_digit(x64, call):
    x, flags = np.array([[1 + 2.0**-50, 3], [5, 7]]), np.array([True, False])
    found = jax.jit(jax.vmap(lambda x, flag: call(lambda x, f: x * 2 - f, x, x, flag)))(x, flags)
    np.testing.assert_array_equal(found, 2 * x - flags[:, None])


def test_the_pure_layer_follows_the_callers_precision():
    mdp = model_m()
    for function in (ops.optimal_values, jax.jit(ops.optimal_values)):
        assert function(mdp).dtype == np.float32
        np.testing.assert_allclose(function(mdp), V_STAR[0.9], rtol=1e-5)
    with jax.enable_x64(True):
        np.testing.assert_allclose(ops.optimal_values(mdp), V_STAR[0.9], rtol=1e-14)


def test_greedy_never_picks_a_masked_action():
    mdp = model_m(action_mask=[[False, True], [True, False]])
    for q in ([[9, 0], [0, 9]], np.full((2, 2), -np.inf), np.full((2, 2), np.nan)):
        assert ops.greedy(mdp, q).tolist() == [1, 0]


def test_an_invalid_traced_policy_gives_nan():
    for function in (ops.policy_values, ops.occupancy):
        assert np.isnan(jax.jit(function)(model_m(), np.array([0, -1]))).all()


def test_a_batch_and_a_wrong_shape_are_refused():
    with pytest.raises(jt.InputError, match="takes one MDP"):
        ops.bellman(model_m([0.5, 0.9]), np.zeros(2))
    with pytest.raises(jt.InputError, match=r"v of shape \(2,\)"):
        ops.bellman(model_m(), np.zeros(3))


@settings(max_examples=200)
@given(st.lists(st.floats(width=32), min_size=5, max_size=5))
def test_extremes(numbers):
    x = np.array(numbers, np.float32)
    found = np.array(jax.jit(extremes)(x))
    assert np.isnan(found).any() if np.isnan(x).any() else found.tolist() == [x.min(), x.max()]


@pytest.mark.slow
@pytest.mark.parametrize("branching", [2, 4])
def test_a_chain_that_mixes_well_is_not_factorised(x64, monkeypatch, branching):
    """Its factors would fill in. A right side with one entry is the hard case for BiCGSTAB."""
    factorised = []
    monkeypatch.setattr(sparse_lu, "_superlu", lambda _: factorised.append(1) or np.zeros_like)
    mdp = models.garnet(np.random.default_rng(0), 1, 5000, 1, branching).build(0.999)[0]
    visits = ops.occupancy(mdp, np.zeros(5000, int), initial=np.eye(1, 5000)[0])
    assert visits.sum() == pytest.approx(1, abs=1e-11) and not factorised


@pytest.mark.parametrize("states", [14, 15, 50])
def test_elimination_solves_both_ways_with_any_number_of_pivots(states, x64):
    rng = np.random.default_rng(states)
    rows, b = rng.dirichlet(np.full(states, 0.1), states), rng.random(states)
    chain = jt.MDP.from_dense(rows[:, None], b[:, None], 0.999)
    found = jax.jit(lambda x: [elimination(x)(b, transposed) for transposed in (False, True)])(
        chain
    )
    system = np.eye(states) - 0.999 * rows
    np.testing.assert_allclose(found, [np.linalg.solve(x, b) for x in (system, system.T)], 1e-11)
