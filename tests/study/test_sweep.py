import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt
from tests.study.toys import (
    KEY,
    SIZES,
    Noisy,
    assert_finished,
    by_run,
    garnets,
    study,
    undisturbed,
)


@pytest.mark.slow
@pytest.mark.parametrize("chunk_size", [None, 1, 4])
def test_a_sweep_equals_run_bit_for_bit_however_it_is_cut(chunk_size):
    assert_finished(study(chunk_size=chunk_size))
    assert_finished(study(garnets((2, 3)), chunk_size=chunk_size))


def test_configurations_are_selected_by_name_and_value():
    ds = study()
    assert ds["v_error"].dims == ("config", "mdp", "seed", "step")
    assert ds["step"].values.tolist() == [5, 10, 15, 20]
    assert ds.indexes["config"].tolist() == [("noisy", 0.25), ("noisy", 0.5), ("quiet", 0.5)]
    np.testing.assert_array_equal(ds["v_error"].sel(algorithm="noisy", rate=0.5), undisturbed()[1])
    np.testing.assert_array_equal(ds["v_error"].sel(algorithm="noisy"), undisturbed()[:2])
    change = jt.stats.compare(*(ds["v_error"].sel(algorithm=x) for x in ("noisy", "quiet")))
    expected = (undisturbed()[:2] - undisturbed()[2]).mean((1, 2))
    np.testing.assert_allclose(change["estimate"], expected, atol=1e-14)


def test_selection_needs_no_order_and_no_grid():
    swept = {"z": Noisy(jt.grid(0.5, 0.25), jt.grid(0.1, 0.0)), "a": Noisy(jt.grid(0.25, 0.5))}
    data = study(algorithms=swept)["v_error"]
    np.testing.assert_array_equal(data.sel(algorithm="a", rate=0.25, noise=0.1), undisturbed()[0])
    np.testing.assert_array_equal(data.sel(algorithm="z", rate=0.5), undisturbed()[1:])
    plain = study(algorithms={"z": Noisy(0.25), "a": Noisy(0.5)})["v_error"]
    np.testing.assert_array_equal(plain.sel(algorithm="a"), undisturbed()[1])


def test_numbers_share_one_compilation():
    def traces(rates):
        seen = []
        study(algorithms=Noisy(jt.grid(rates)), metrics={"v": lambda _, x: seen.append(1) or x.v})
        return len(seen)

    assert traces([0.1]) == traces([0.2, 0.3, 0.4, 0.5])


@pytest.mark.slow
def test_grids_of_strings_and_of_sizes_and_fields_that_only_some_have(tmp_path):
    algorithms = {
        "cpi": jt.CPI(step_size=jt.grid(0.5, "guaranteed")),
        "anderson": jt.AndersonValueIteration(history=jt.grid(1, 3)),
    }
    options = {"steps": 4, "seeds": 1, "metrics": "residual"}
    ds = study(garnets(None), algorithms, **options, store=tmp_path)["residual"]
    for found, algo in [
        (ds.sel(step_size="guaranteed"), jt.CPI(step_size="guaranteed")),
        (ds.sel(algorithm="anderson", history=3), jt.AndersonValueIteration(history=3)),
    ]:
        expected = jt.run(algo, garnets(None), KEY, records=4, **options).metrics["residual"]
        np.testing.assert_array_equal(found, expected[None, None])
    assert ds.sel(algorithm="cpi", step_size=0.5).shape == (1, 1, 1, 4)


def test_the_settings_of_a_family_and_of_a_batch_are_swept():
    settings = SIZES | {"num_states": jt.grid(5, 3), "discount": jt.grid(0.5, 0.9)}
    ds = study(jt.family(jt.envs.garnet, 2, **settings), Noisy(0.5))["v_error"]
    assert ds.indexes["config"].names == ["algorithm", "num_states", "discount"]
    small = by_run(Noisy(0.5), garnets(2, num_states=3, discount=0.5))
    np.testing.assert_array_equal(ds.sel(num_states=3, discount=0.5), [small])
    given = study(jt.family(garnets(2), discount=jt.grid(0.5, 0.9)), Noisy(0.5))["v_error"]
    np.testing.assert_array_equal(given, ds.sel(num_states=5))


def traceable(key, scale):
    P = jax.nn.softmax(jax.random.normal(key, (5, 2, 5)))
    return jt.MDP.from_dense(scale * P, P[..., 0], 0.9)


def in_numpy(key, scale):
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return jt.MDP.from_dense(scale * rng.dirichlet(np.ones(5), (5, 2)), rng.random((5, 2)), 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("function", [traceable, in_numpy])
def test_a_family_from_a_function_of_your_own(function, tmp_path):
    with jax.enable_x64(True):
        keys = [jt.engine.derive(KEY, jt.engine.Stream.FAMILY, i) for i in range(4)]
        expected = [function(key, 1).rewards for key in keys]
    options = {"algorithms": Noisy(0.5), "metrics": {"r": lambda mdp, _: mdp.rewards}}
    ds = study(jt.family(function, 4, scale=1), **options, store=tmp_path)
    assert ds["r"].dims[4:] == ("r_axis0", "r_axis1")
    np.testing.assert_allclose(ds["r"][0, :, 0, 0], expected, rtol=1e-14)
    other = jt.family(lambda key, scale: function(key, scale).with_negated_means(), 4, scale=1)
    with pytest.raises(jt.InputError, match="mdps is"):
        study(other, **options, store=tmp_path)
    with pytest.raises(jt.InputError, match="sum to 2"):
        study(jt.family(function, 4, scale=2), **options)


def test_a_table_for_each_mdp_is_cut_with_them():
    algo = jt.ValueIteration(initial_v=np.arange(30.0).reshape(6, 5))
    np.testing.assert_array_equal(study(garnets(6), algo)["v_error"], [by_run(algo, garnets(6))])


@pytest.mark.slow
def test_learners_by_episode_on_a_named_mdp():
    options = {"episodes": 6, "seeds": 2, "records": 2, "metrics": "q_error"}
    walks = jt.family(jt.envs.random_walk, left_reward=jt.grid(0.0, -1.0))
    ds = jt.sweep({"q": jt.QLearning(step_size=jt.grid(0.1, 0.5))}, walks, KEY, **options)
    walk = jt.envs.random_walk(left_reward=-1)
    expected = jt.run(jt.QLearning(step_size=0.5), walk, KEY, **options).metrics["q_error"]
    assert ds["episode"].values.tolist() == [3, 6]
    np.testing.assert_array_equal(ds["q_error"].sel(step_size=0.5, left_reward=-1), [[expected]])


def test_a_diverged_run_is_flagged_and_spoils_no_other(tmp_path):
    ds = study(algorithms=Noisy(jt.grid(0.25, 1e30)), store=tmp_path)
    assert ds["done"].all() and ds["diverged"][1].all() and not ds["diverged"][0].any()
    np.testing.assert_array_equal(ds["v_error"][0], undisturbed()[0])


def test_counts_and_flags_are_kept_as_floats():
    ds = study(metrics={"best": lambda _, x: jnp.argmax(x.v), "big": lambda _, x: x.v[0] > -1})
    assert ds["best"].dtype == ds["big"].dtype == np.float64 and (ds["big"] == 1).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": []}, "keeps only metrics"),
        ({"metrics": ["v_eror"]}, "noisy rate=0.25: .*no metric 'v_eror'"),
        ({"metrics": {"done": "v_error"}}, "cannot be named 'done'"),
        ({"metrics": {"../x": "v_error"}}, "cannot be named"),
        ({"metrics": {"x": lambda _, x: x}}, "one array"),
        ({"algorithms": {}}, "dict with names"),
        ({"algorithms": [Noisy(1), Noisy(2)]}, "name them"),
        ({"algorithms": {"a": jt.CPI}}, "a: algo must be"),
        ({"algorithms": jt.CPI(step_size=jt.grid(1, 2))}, "not 2"),
        ({"algorithms": jt.ValueIteration(initial_v=np.ones((6, 5)))}, "cannot have a batch"),
        ({"mdps": jt.envs.garnet}, "family"),
        ({"key": 0}, "one key"),
        ({"steps": None}, "steps"),
        ({"seeds": 0}, "seeds"),
        ({"client": "localhost"}, "Client"),
        ({"store": "s3://bucket/study"}, "path of a directory"),
        ({"store": None, "seeds": 2**31 - 1, "steps": 10**4, "records": 10**4}, "give it a store"),
    ],
)
def test_bad_input_is_refused_before_any_store_is_made(options, cause, tmp_path):
    with pytest.raises(jt.InputError, match=cause):
        study(**{"store": tmp_path / "study.zarr"} | options)
    assert not any(tmp_path.iterdir())


def test_a_family_checks_its_arguments():
    with pytest.raises(jt.InputError, match="did you mean 'num_states'"):
        jt.family(jt.envs.garnet, 3, num_state=3)
    with pytest.raises(jt.InputError, match="needs num_actions and branching"):
        jt.family(jt.envs.garnet, 3, num_states=3)
    with pytest.raises(jt.InputError, match="one MDP and not 3"):
        jt.family(jt.envs.forest, 3)
