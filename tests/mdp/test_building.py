import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import jaxrl_tab as jt
from tests.models import LAYOUTS, V_STAR, P, R, build, model_m, numpy_optimal_values, random_arrays

layouts = pytest.mark.parametrize("layout", LAYOUTS)


def with_row(row):
    """A model of equal rows, bar the one of state 1 and action 0."""
    probs = np.zeros((len(row), 2, len(row)), np.asarray(row).dtype)
    probs[..., 0] = 1
    probs[1, 0] = row
    return probs, np.ones((len(row), 2))


@layouts
@pytest.mark.parametrize("row", [[0.7, 0.2, 0.1], np.full(3, 1 / 3, np.float32), [0.333333] * 3])
def test_rows_near_1_are_rescaled(layout, row):
    mdp = build(layout, *with_row(row), 0.9999)
    np.testing.assert_allclose(mdp.to_dense()[0].sum(-1), 1, rtol=1e-15)
    np.testing.assert_allclose(jt.solve(mdp).v, 1e4, rtol=1e-10)


@layouts
@pytest.mark.parametrize(
    ("row", "total"),
    [
        ([0.75, 0.75], "1.5"),
        ([1.25, -0.25], "1"),
        ([np.nan, 1], "nan"),
        ([0.333] * 3, "0.999"),
        ([np.inf, 0], "inf"),
    ],
)
def test_other_rows_are_refused(layout, row, total):
    with pytest.raises(
        jt.ModelError, match=f"state 1, action 0: the probabilities sum to {total},"
    ):
        build(layout, *with_row(row), 0.9)


def test_normalize_rescales_only_rows_that_are_not_negative():
    mdp = jt.MDP.from_dense(*with_row([3.0, 1]), 0.9, normalize=True)
    assert mdp.to_dense()[0][1, 0].tolist() == [0.75, 0.25]
    for row in ([1.25, -0.25], [0.0, 0]):
        with pytest.raises(jt.ModelError, match="state 1, action 0"):
            jt.MDP.from_dense(*with_row(row), 0.9, normalize=True)


def test_a_refusal_names_the_member():
    probs, rewards = random_arrays(0, 3, 2, (2, 4))
    probs[1, 3, 2, 1] *= 2
    with pytest.raises(ValueError, match=r"member \(1, 3\), state 2, action 1: .* sum to 2,"):
        jt.MDP.from_dense(probs, rewards, 0.9)


@pytest.mark.slow_except("mask-*")
@layouts
@pytest.mark.parametrize("how", ["mask", "pair reward", "outcome reward"])
def test_a_masked_action_with_a_row_of_zeros(layout, how, x64):
    allowed = np.array([[True, True], [True, False]])
    rewards = R - 5 if how == "mask" else np.where(allowed, R - 5, -np.inf)
    if how == "outcome reward":
        rewards = np.repeat(rewards[..., None], 2, -1)
    mask = allowed if how == "mask" else None
    mdp = build(layout, P * allowed[..., None], rewards, 0.9, action_mask=mask)
    solution, expected = jt.solve(mdp), np.array([-1060, -1020]) / 31
    np.testing.assert_allclose(solution.v, expected, rtol=1e-8)
    assert solution.policy.tolist() == [0, 0] and solution.q[1, 1] == -np.inf
    one_hot = np.array([[1.0, 0], [1, 0]])
    np.testing.assert_allclose(jt.ops.policy_values(mdp, one_hot), expected)
    np.testing.assert_allclose(jt.ops.bellman_policy(mdp, one_hot, expected), expected)
    assert not np.isnan(jt.ops.advantages(mdp, one_hot)).any()
    assert mdp.action_mask.tolist() == allowed.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action_mask": [[True, True], [False, False]]}, "state 1: no action is allowed"),
        ({"R": [[1, 0], [-np.inf, -np.inf]]}, "state 1: no action is allowed"),
        ({"R": [[1, np.nan], [2, 3]]}, "state 0, action 1: the reward is nan"),
        ({"R": [[1, 0], [np.inf, 3]]}, "state 1, action 0: the reward is inf; to bar an action"),
        ({"R": [[1e300, 0], [2, 3]], "dtype": np.float32}, r"the reward is 1e\+300"),
        ({"R": [1, 2]}, "R needs the rank of P"),
        ({"R": np.ones((2, 3))}, r"R must be \[\.\.\., s, a\]"),
        ({"R": [[1, 0], [2]]}, "R is not a rectangular array"),
        ({"R": np.ma.masked_equal(R, 3)}, "R has masked entries"),
        ({"P": [sparse.eye_array(2)] * 2}, "from_pymdptoolbox"),
        ({"R": R + 1j}, "real numbers"),
        ({"discount": -0.1}, "the discount is -0.1"),
        ({"discount": [0.5, 1.01]}, "member 1: the discount is 1.01"),
        ({"discount": np.nan}, "the discount is nan"),
        ({"discount": "0.9"}, "real numbers"),
        ({"discount": []}, "empty"),
        ({"discount": 1 - 1e-10, "dtype": np.float32}, "rounds to 1"),
        ({"initial": [0.5, 0.6]}, "initial sums to 1.1"),
        ({"initial": [1.5, -0.5]}, "state 1: initial has the probability -0.5"),
        ({"terminal": [1]}, r"terminal must be \[\.\.\., s\]"),
        ({"terminal": [0, 2]}, "True or False"),
        ({"discount": None}, "discount must hold numbers, but is None"),
        ({"labels": jt.Labels(states=["only"])}, "1 labels for 2 states"),
        ({"labels": jt.Labels(actions="abc")}, "3 labels for 2 actions"),
        ({"labels": jt.Labels(models="abc"), "discount": [0.5, 0.9]}, "3 labels for 2 models"),
        ({"labels": {"states": ["a", "b"]}}, "labels must be Labels"),
        ({"reward_noise": -1}, "no standard deviation"),
        ({"reward_noise": "bernoulli"}, r"means in \[0, 1\]"),
        ({"P": np.stack([P] * 3), "R": np.stack([R] * 2)}, "batch axes do not match"),
        ({"P": np.full((2, 3, 3), 1 / 3), "R": np.ones((3, 2))}, "from_pymdptoolbox"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(jt.ModelError, match=message):
        jt.MDP.from_dense(**{"P": P, "R": R, "discount": 0.9} | changes)


@pytest.mark.parametrize("members", [slice(0), np.array([False, False])])
def test_an_empty_selection_is_not_solved(members):
    with pytest.raises(jt.InputError, match="the batch is empty"):
        jt.solve(model_m([0.5, 0.9])[members])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_states": 0}, "num_states must be a whole number"),
        ({"num_actions": 1.5}, "num_actions must be a whole number"),
        ({"reward": None}, "reward must hold numbers"),
        ({"state": None}, "state must hold numbers"),
    ],
)
def test_refusals_of_a_list_of_outcomes(changes, message):
    columns = {"state": [0], "action": [0], "next_state": [0], "probability": [1], "reward": [1]}
    with pytest.raises(jt.InputError, match=message):
        jt.MDP.from_outcomes(**columns | changes, discount=0.9)


def test_labels_are_checked_and_hashable_when_they_are_replaced():
    with pytest.raises(jt.ModelError, match="1 labels for 2 actions"):
        model_m().replace(labels=jt.Labels(actions=["only"]))
    mdp = model_m().replace(labels=jt.Labels(states=np.array([[0, 0], [0, 1]])))
    assert {mdp.labels} == {jt.Labels(states=((0, 0), (0, 1)))}
    assert mdp.replace(labels=None).labels == jt.Labels()


def test_the_class_itself_points_to_its_constructors():
    with pytest.raises(jt.InputError, match="from_dense"):
        jt.MDP(P, R, 0.9)


@pytest.mark.parametrize("bad", [2, -1, 0.5, 2**32])
def test_a_next_state_out_of_range_is_refused(bad):
    to = np.zeros((2, 2, 2), type(bad))
    to[1, 0, 1] = bad
    with pytest.raises(jt.ModelError, match=f"state 1, action 0: the next state is {bad}"):
        jt.MDP.from_successors(to, P, R, 0.9)


@layouts
def test_a_reward_for_each_outcome(layout):
    mdp = build(layout, P, [[[4, -2], [9, 0]], [[8, 0], [3, 7]]], 0.9)
    np.testing.assert_allclose(jt.solve(mdp).v, V_STAR[0.9], rtol=1e-8)


def test_outcomes_with_one_next_state_add_up_for_planning_and_stay_apart_for_sampling():
    mdp = jt.MDP.from_successors([[[0, 0]]], [[[0.25, 0.75]]], [[[4, 0]]], 0.9)
    assert mdp.to_dense()[0].item() == 1 and jt.solve(mdp).v == pytest.approx(10)
    keys = jax.random.split(jax.random.key(0), 4000)
    rewards = jax.vmap(jt.Sampler.of(mdp).sample, (None, None, 0))(0, 0, keys).reward
    assert set(rewards.tolist()) == {0, 4}
    assert abs(rewards.mean() - 1) < 4 * np.sqrt(3 / 4000)


@pytest.mark.parametrize("matrix", [sparse.csr_matrix, sparse.coo_array, sparse.lil_matrix])
@pytest.mark.parametrize(
    "rewards", [R, R.ravel(), sparse.csr_array(np.repeat(R.reshape(4, 1), 2, 1))]
)
def test_scipy_matrices(matrix, rewards):
    mdp = jt.MDP.from_dense(matrix(P.reshape(4, 2)), rewards, 0.9)
    np.testing.assert_allclose(jt.solve(mdp).v, V_STAR[0.9], rtol=1e-8)


def test_an_empty_row_of_a_scipy_matrix_is_refused_unless_masked():
    matrix = sparse.csr_array(P.reshape(4, 2) * [[1], [1], [1], [0]])
    with pytest.raises(jt.ModelError, match=r"state 1, action 1: .* sum to 0"):
        jt.MDP.from_dense(matrix, R, 0.9)
    assert jt.MDP.from_dense(matrix, R, 0.9, action_mask=[[1, 1], [1, 0]]).num_actions == 2


def test_lists_and_integers():
    mdp = jt.MDP.from_dense([[[0, 1]], [[1, 0]]], [[1], [0]], 0.5)
    np.testing.assert_allclose(jt.solve(mdp).v, [4 / 3, 2 / 3], rtol=1e-8)


def test_what_is_larger_than_memory_is_refused_before_allocating():
    size = 10**6
    probs = np.broadcast_to(1 / size, (size, 4, size))
    with pytest.raises(jt.TooLargeError, match=r"32,000.0 GB.*from_successors"):
        jt.MDP.from_dense(probs, np.broadcast_to(0.0, (size, 4)), 0.9)
    ring = jt.MDP.from_dense(sparse.eye_array(size), np.zeros((size, 1)), 0.9)
    with pytest.raises(jt.TooLargeError, match="dense form"):
        ring.to_dense()
    with pytest.raises(jt.TooLargeError, match="the result"):
        jt.solve(ring.replace(discount=np.full(size, 0.9)))


@layouts
def test_changing_the_arrays_afterwards_changes_nothing(layout):
    arrays = [*random_arrays(0, 64, 2, (8,)), np.full(8, 0.9)]
    mdp = build(layout, *arrays)
    before = jax.tree.map(np.array, jax.tree.leaves(mdp))
    for array in [*arrays, *mdp.to_dense()]:
        array[:] = 0
    np.testing.assert_equal(jax.tree.map(np.array, jax.tree.leaves(mdp)), before)


@layouts
def test_ending_outcomes(layout):
    ends = np.zeros((2, 2, 2), bool)
    ends[0, 0, 1] = True
    mdp = build(layout, P, R, 0.9, terminated=ends)
    np.testing.assert_array_equal(mdp.to_dense()[0], P * ~ends)
    np.testing.assert_allclose(jt.solve(mdp).v, numpy_optimal_values(P * ~ends, R, 0.9), rtol=1e-8)


def test_the_default_start_leaves_out_terminal_states():
    mdps = model_m(terminal=[[False, True], [False, False]])
    assert mdps.initial.tolist() == [[1, 0], [0.5, 0.5]]
    np.testing.assert_allclose(jt.solve(mdps).v, [[20 / 11, 0], V_STAR[0.9]], rtol=1e-8)


@pytest.mark.slow
def test_shared_arrays_are_not_copied():
    probs, rewards = random_arrays(0, 50, 2)[0], np.random.default_rng(0).random((7, 50, 2))
    mdps = jt.MDP.from_dense(probs[None], rewards, np.array([[0.5], [0.9]]))
    assert mdps.batch_shape == (2, 7)
    assert sum(x.nbytes for x in jax.tree.leaves(mdps)) == probs.nbytes + rewards.nbytes + 16
    expected = numpy_optimal_values(probs, rewards[3], 0.9)
    np.testing.assert_allclose(jt.solve(mdps).v[1, 3], expected, rtol=1e-8)
    by_hand = jax.vmap(jt.ops.optimal_values)(mdps[1].broadcast())
    np.testing.assert_allclose(by_hand[3], expected, rtol=1e-4)


@pytest.mark.parametrize(
    "index", [1, -1, np.s_[:1], np.s_[:, 2], [1, 0, 1], (0, 2), np.s_[..., ::2]]
)
def test_indexing_follows_numpy(index):
    probs, rewards = random_arrays(0, 3, 2, (2, 4))
    mdps = jt.MDP.from_dense(probs[:, :1], rewards, 0.9)
    members = np.arange(8).reshape(2, 4)[index]
    found = mdps[index].to_dense()
    np.testing.assert_allclose(found[0], probs[members // 4, 0], rtol=1e-15)
    np.testing.assert_array_equal(found[1], rewards.reshape(8, 3, 2)[members])


def test_an_index_out_of_range_is_refused():
    with pytest.raises(IndexError):
        model_m([0.5, 0.9])[2]
    assert [float(mdp.discount) for mdp in model_m([0.5, 0.25])] == [0.5, 0.25]


@layouts
def test_pickling_keeps_float64(layout):
    mdp = model_m(0.9999, layout, labels=jt.Labels(states=["low", "high"]))
    solution = jt.solve(pickle.loads(pickle.dumps(mdp)))
    np.testing.assert_array_equal(solution.v, jt.solve(mdp).v)
    assert solution.labels.states == ("low", "high")


def test_properties_follow_the_callers_precision():
    mdp = model_m()
    assert mdp.discount.dtype == mdp.initial.dtype == mdp.rewards.dtype == np.float32
    with jax.enable_x64(True):
        assert mdp.discount == 0.9 and mdp.initial.dtype == np.float64


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), members=st.sampled_from([1, 3]))
def test_a_few_wide_pairs_cost_only_their_own_outcomes(seed, members):
    rng, states = np.random.default_rng(seed), 300
    shape = (members, states, 2, states)
    support = rng.random(shape) < 0.005
    support[:, :3, 0] = True
    support[..., 0] |= ~support.any(-1)
    probs = support * rng.random(shape)
    probs /= probs.sum(-1, keepdims=True)
    rewards, ends = rng.normal(size=shape), rng.random(shape) < 0.05
    where = tuple(rng.permutation(np.argwhere(support)).T)
    columns = (*where[1:], probs[where], rewards[where])
    mdps = jt.MDP.from_outcomes(*columns, 0.9, terminated=ends[where], model=where[0])
    assert sum(x.nbytes for x in jax.tree.leaves(mdps)) < 100 * support.sum()
    found = mdps.to_dense()
    np.testing.assert_allclose(found[0], probs * ~ends, atol=1e-15)
    np.testing.assert_allclose(found[1], (probs * rewards).sum(-1), atol=1e-14)
