import csv
import enum
import os
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl_tab as jt
from jaxrl_tab.io import files
from tests.models import LAYOUTS, P, R, build, model_m, random_arrays

VERSION_1 = Path(__file__).with_name("version_1.npz")


def star(states=300, models=None):
    """State 0 reaches every state, so most of its outcomes lie in the overflow list."""
    state = np.r_[np.zeros(states, int), 1 : states - 1]
    next_state = np.r_[:states, 2:states]
    probability = np.r_[np.full(states, 1 / states), np.ones(states - 2)]
    columns = [state, 0 * state, next_state, probability, np.sin(next_state)]
    if not models:
        return jt.MDP.from_outcomes(*columns, 0.9)
    model = np.repeat(np.arange(models), len(state))
    return jt.MDP.from_outcomes(*(np.tile(x, models) for x in columns), 0.9, model=model)


def everything(layout):
    P, _ = random_arrays(0, 4, 3, (2,))
    rng = np.random.default_rng(1)
    return build(
        layout,
        P,
        rng.normal(size=P.shape),
        [0.5, 0.9],
        action_mask=np.arange(12).reshape(4, 3) % 5 > 0,
        terminal=[[0, 0, 0, 1], [1, 0, 0, 0]],
        terminated=rng.random(P.shape) < 0.2,
        initial=[0.1, 0.2, 0.7, 0],
        reward_noise=rng.random((4, 3)),
        labels=jt.Labels(("z", 5, "=b", 2), ("up", "down", "stay"), ("wet", "dry")),
    )


MODELS = {
    **{layout: lambda layout=layout: model_m(layout=layout) for layout in LAYOUTS},
    **{f"everything, {x}": lambda x=x: everything(x) for x in LAYOUTS},
    "shared transitions": lambda: jt.MDP.from_dense(P[None], R + np.arange(5)[:, None, None], 0.9),
    "shared, with masks": lambda: jt.MDP.from_dense(P[None], [R, [[0, -np.inf], [1, 2]]], 0.9),
    "discounts": lambda: model_m([0.1, 0.5, 0.9]),
    "two batch axes": lambda: jt.MDP.from_dense(*random_arrays(0, 3, 2, (2, 3)), 0.9),
    "float32": lambda: jt.MDP.from_dense(*random_arrays(0, 7, 2), 0.9, dtype="float32"),
    "gaussian": lambda: model_m(reward_noise=0.5),
    "bernoulli": lambda: jt.MDP.from_dense(P, R / 3, 0.9, reward_noise="bernoulli"),
    "overflow": star,
    "overflow in a batch": lambda: star(models=2),
    "garnets": lambda: jt.envs.garnet(
        jax.random.key(0), num_states=9, num_actions=2, branching=3, discount=0.9, batch=3
    ),
    "unused ids": lambda: jt.MDP.from_outcomes(
        [1], [1], [1], [1], [2], 0.9, num_states=4, num_actions=3
    ),
}


def save_quietly(mdp, path):
    with warnings.catch_warnings(action="ignore"):
        return jt.save(mdp, path)


@pytest.mark.parametrize("name", MODELS)
def test_npz_keeps_every_bit_and_what_is_shared(tmp_path, name):
    mdp = MODELS[name]()
    assert jt.save(mdp, tmp_path / "m.npz") == []
    back = jt.load(tmp_path / "m.npz")
    assert jax.tree.structure(back) == jax.tree.structure(mdp)
    for saved, loaded in zip(jax.tree.leaves(mdp), jax.tree.leaves(back), strict=True):
        np.testing.assert_array_equal(np.asarray(loaded), np.asarray(saved), strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_csv_keeps_outcomes_and_labels(tmp_path, name):
    mdp = MODELS[name]()
    save_quietly(mdp, tmp_path / "m.csv")
    back = jt.load(tmp_path / "m.csv", 0.9)
    live = ~np.asarray(mdp.terminal)
    np.testing.assert_array_equal(np.asarray(back.terminal).ravel(), ~live.ravel())
    used = live[..., None] & np.asarray(mdp.action_mask)
    tolerance = 1e-6 if name == "float32" else 1e-14
    (P, R), (loaded_P, loaded_R) = mdp.to_dense(), back.to_dense()
    np.testing.assert_allclose(loaded_P.reshape(P.shape)[used], P[used], atol=tolerance)
    np.testing.assert_allclose(loaded_R.reshape(R.shape)[live], R[live], atol=tolerance)
    if mdp.labels != jt.Labels():
        assert back.labels == mdp.labels


def test_csv_is_plain_and_keeps_outcomes_apart(tmp_path):
    mdp = jt.MDP.from_outcomes(
        [0, 0], [0, 0], [0, 0], [0.25, 0.75], [4, -1], 0.9, terminated=[1, 0]
    )
    assert jt.save(mdp, tmp_path / "m.csv") == ["the discount"]
    assert (tmp_path / "m.csv").read_text().splitlines() == [
        "state,action,next_state,probability,reward,terminated",
        "0,0,0,0.25,4.0,True",
        "0,0,0,0.75,-1.0,False",
    ]


def test_save_says_what_it_leaves_out(tmp_path):
    mdp = model_m(initial=[1, 0], reward_noise=1, labels=jt.Labels(((0, 0), (0, 1))))
    with pytest.warns(UserWarning, match="start distribution, the reward noise, the types.*state"):
        assert len(jt.save(mdp, tmp_path / "m.csv")) == 4
    assert jt.load(tmp_path / "m.csv", 0.9).labels.states == ("(0, 0)", "(0, 1)")
    with pytest.warns(UserWarning, match="the type of the Side labels"):
        jt.save(model_m(labels=jt.Labels(list(enum.Enum("Side", "A B")))), tmp_path / "m.npz")


def test_formulas_stay_text(tmp_path):
    labels = jt.Labels(("=1+1", "@SUM(A1)"), ("-x", -3))
    jt.save(model_m(labels=labels), tmp_path / "m.csv")
    with (tmp_path / "m.csv").open(newline="") as file:
        ids = {cell for row in list(csv.reader(file))[1:] for cell in row[:3]}
    assert ids == {"'=1+1", "'@SUM(A1)", "'-x", "-3"}
    assert jt.load(tmp_path / "m.csv", 0.9).labels == labels


WORDS = st.text("'\"=+-@0017.,;eaA#é \t\r\n", max_size=4).filter(lambda x: x == x.rstrip())


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(WORDS | st.integers(-9, 9), min_size=4, max_size=4, unique=True))
def test_labels_and_their_order_survive_a_csv(tmp_path_factory, names):
    path, labels = tmp_path_factory.getbasetemp() / "labels.csv", jt.Labels(names, names[:2])
    mdp = jt.MDP.from_outcomes([1, 1, 3], [1, 0, 0], [3, 0, 2], [1] * 3, [1, 2, 3], 0.9)
    assert jt.save(mdp.replace(labels=labels), path) == ["the discount"]
    back = jt.load(path, 0.9)
    assert [*back.labels.states, *back.labels.actions] == names + names[:2]
    np.testing.assert_array_equal(back.rewards, mdp.rewards)


def test_npz_keeps_the_types_of_labels(tmp_path):
    states = ((1, ("a", 2.0), None, True), frozenset({b"\xff"}))
    labels = jt.Labels(states, range(10, 0, -5))
    jt.save(model_m(labels=labels), tmp_path / "m.npz")
    assert repr(jt.load(tmp_path / "m.npz").labels) == repr(labels)


def test_discount_and_dtype_replace_those_of_the_file(tmp_path, x64):
    jt.save(model_m(), tmp_path / "m.npz")
    mdp = jt.load(tmp_path / "m.npz", 0.5, dtype="float32")
    assert (mdp.discount, mdp.dtype) == (0.5, np.float32)


def test_a_version_1_file_opens(x64):
    mdp = jt.load(VERSION_1)
    assert mdp.labels == jt.Labels(("low", (1, 2)), range(1, 3), ("a", "b"))
    np.testing.assert_array_equal(mdp.to_dense()[0], [P * [[[1], [1]], [[1], [0]]]] * 2)
    np.testing.assert_array_equal(mdp.to_dense()[1], [R, [[2, -np.inf], [4, 6]]])
    assert mdp.discount.tolist() == [0.9, 0.5]
    assert mdp.initial.tolist() == [[0.25, 0.75]] * 2


def edited(tmp_path, mdp, **changes):
    jt.save(mdp, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz") as archive:
        arrays = dict(archive)
    for name, change in changes.items():
        arrays[name] = change(arrays[name]) if callable(change) else change
    np.savez(tmp_path / "m.npz", **{name: x for name, x in arrays.items() if x is not None})
    return tmp_path / "m.npz"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format version is 2"),
        ({"format_version": None}, "no format_version"),
        ({"reward": None}, "reward is missing"),
        ({"overflow_action": None}, "overflow_action is missing"),
        ({"rewards": 1}, "no array named rewards"),
        ({"reward": lambda x: x[1:]}, r"reward has shape \(299, 1\)"),
        ({"reward": lambda x: x * np.nan}, r"reward\[0, 0\] is nan"),
        ({"reward": lambda x: x * 2}, "not the mean of outcome_reward"),
        ({"reward": lambda x: x + 1}, "state 299, action 0: the pair cannot be taken"),
        ({"next_state": lambda x: x + 1}, "next_state.* is 300"),
        ({"next_state": lambda x: x * 1.0}, "dtype float64"),
        ({"overflow_next_state": lambda x: -x}, "overflow_next_state.* is -1"),
        ({"overflow_state": lambda x: np.r_[5, x[1:]]}, "must be sorted"),
        ({"overflow_probability": lambda x: 2 * x}, "state 0, action 0: the probabilities sum"),
        ({"terminal": lambda x: x | (np.arange(300) == 5)}, "state 5.* terminal, but has outcomes"),
        ({"ending_probability": None, "overflow_ending_probability": None}, "sum to 0.99"),
        ({"action_mask": np.zeros((300, 1), bool)}, "state 0: no action is allowed"),
        ({"discount": 1.5}, "the discount is 1.5"),
        ({"initial": np.ones(300)}, "initial sums to 300"),
        ({"bernoulli_rewards": True}, "Bernoulli"),
        ({"labels": np.frombuffer(b'{"states": ["a"]}', np.uint8)}, "1 labels"),
        ({"labels": np.frombuffer(b"{", np.uint8)}, "labels cannot be read"),
        ({"labels": np.array([{}], object)}, "cannot be read.*allow_pickle=False"),
    ],
)
def test_an_invalid_npz_is_refused(tmp_path, changes, message):
    with pytest.raises(jt.ModelError, match=message):
        jt.load(edited(tmp_path, star(), **changes))


def test_rounded_rows_in_an_npz_are_rescaled(tmp_path, x64):
    names = [x + y for x in ("", "overflow_") for y in ("probability", "ending_probability")]
    path = edited(tmp_path, star(), **dict.fromkeys(names, lambda x: x * (1 + 1e-5)))
    np.testing.assert_allclose(jt.load(path).to_dense()[0], star().to_dense()[0], rtol=1e-13)


def test_a_damaged_npz_is_refused(tmp_path):
    path = tmp_path / "m.npz"
    jt.save(model_m(), path)
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole.replace(b"\xe0?", b"\xe1?")):
        path.write_bytes(damaged)
        with pytest.raises(jt.ModelError, match=r"not a complete npz|cannot be read"):
            jt.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "m.npz"
    path.write_text("old")

    def write_half(mdp, stream):
        stream.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "write_npz", write_half)
    with pytest.raises(KeyboardInterrupt):
        jt.save(model_m(), path)
    assert (os.listdir(tmp_path), path.read_text()) == (["m.npz"], "old")


def test_saving_over_a_file_keeps_its_permissions_and_links(tmp_path):
    target, link = tmp_path / "m.npz", tmp_path / "link.npz"
    target.touch(0o600)
    link.symlink_to(target)
    jt.save(model_m(), link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, jt.load(target).num_states) == (0o600, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: jt.save(model_m(), path.with_suffix(".txt")), "must end in .npz or .csv"),
        (lambda path: jt.save(path, model_m()), "takes an MDP first"),
        (lambda _: jt.save(model_m(), None), "save takes a path, not NoneType"),
        (lambda _: jt.load({"state": [0]}, 0.9), "a path or an open file, not dict"),
        (lambda path: jt.save(model_m(terminal=[1, 1]), path), "every state is terminal"),
        (lambda path: jt.save(model_m(labels=jt.Labels(("a", "a "))), path), "told apart"),
        (lambda path: jax.jit(lambda mdp: jt.save(mdp, path))(model_m()), "concrete"),
    ],
)
def test_refusals_write_nothing(tmp_path, call, message):
    with pytest.raises(jt.InputError, match=message):
        call(tmp_path / "m.csv")
    assert not os.listdir(tmp_path)
