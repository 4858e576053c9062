import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
import zarr

import jaxrl_tab as jt
from jaxrl_tab.study import results, store
from jaxrl_tab.study.running import Runner
from tests.study.toys import SIZES, Noisy, assert_finished, garnets, study, undisturbed

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.zarr"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "study.zarr"
    study(garnets(6), store=path)
    return path


def contents(path):
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in path.rglob("*") if x.is_file()}


def assert_resumes(path, computed):
    """What is flagged is right, the rest is NaN, and the same call computes only the rest."""
    before = jt.open_study(path)
    expected = np.where(before["done"].values[..., None], undisturbed(), np.nan)
    np.testing.assert_array_equal(before["v_error"], expected)
    computed.clear()
    assert_finished(study(store=path))
    assert sorted(computed) == list(map(tuple, np.argwhere(~before["done"].values)))
    return int(before["done"].sum())


def test_plain_xarray_reads_it(finished):
    plain = xr.open_zarr(finished)
    assert_finished(plain)
    assert plain["v_error"].dims == ("config", "mdp", "seed", "step")
    assert plain["v_error"]["algorithm"].values.tolist() == ["noisy", "noisy", "quiet"]
    assert plain["v_error"]["rate"].values.tolist() == [0.25, 0.5, 0.5]
    assert plain.attrs["format_version"] == 1
    assert json.loads(plain.attrs["versions"])[0]["jax"] == jax.__version__
    described = json.loads(plain.attrs["study"])
    assert described["configs"]["quiet"]["algorithm"] == {"class": "Noisy", "rate": 0.5, "noise": 0}
    xr.testing.assert_equal(jt.open_study(finished), study())


def test_a_finished_study_and_a_part_of_it_compute_and_write_nothing(finished, computed):
    before = contents(finished)
    assert_finished(study(garnets(6), store=finished, chunk_size=None))
    part = study(garnets(6)[:2], store=finished, seeds=1)
    np.testing.assert_array_equal(part["v_error"], undisturbed()[:, :2, :1])
    assert not computed and contents(finished) == before


@pytest.mark.parametrize("given", [False, True])
def test_more_seeds_and_mdps_extend_it(path, computed, given, monkeypatch):
    monkeypatch.setattr(store, "_FILE_BYTES", 200)  # Chunks then straddle files.

    def mdps(count):
        return garnets(6)[:count] if given else jt.family(jt.envs.garnet, count, **SIZES)

    study(mdps(2), store=path, seeds=1, chunk_size=1)
    study(mdps(1), store=path, chunk_size=1)
    assert not jt.open_study(path)["done"][:, 1, 1].any()
    monkeypatch.setattr(results.platform, "python_version", lambda: "4")
    assert_finished(study(mdps(6), store=path, chunk_size=1))
    assert sorted(computed) == list(np.ndindex(3, 6, 2))
    assert_finished(plain := xr.open_zarr(path))
    assert [x["python"] == "4" for x in json.loads(plain.attrs["versions"])] == [False, True]


class Other(Noisy):
    def step(self, mdp, state, key):
        return state


Other.__name__ = "Noisy"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 24}, "steps is 24 here and 20 in the store"),
        ({"records": 2}, "records is 2 here and 4"),
        ({"key": jax.random.key(4)}, r"key / data is \[0, 4\]"),
        ({"metrics": ["v_error", "residual"]}, "metrics / residual is not in the store"),
        ({"dtype": np.float32}, "dtype"),
        ({"algorithms": {"noisy": Noisy(jt.grid(0.25, 0.5))}}, "quiet is only in the store"),
        ({"algorithms": {"noisy": Noisy(jt.grid(0.25, 0.5), 0.2)}}, "noise is 0.2 here and 0.1"),
        ({"algorithms": {"noisy": Other(jt.grid(0.25, 0.5))}}, "code of the algorithm"),
        ({"mdps": lambda: garnets(6)[np.array([0, 1, 2, 4, 3, 5])]}, "2 of the MDPs .* at 3"),
        ({"mdps": lambda: garnets(6, discount=0.8)}, "6 of the MDPs differ"),
    ],
)
def test_a_different_study_is_refused_and_the_store_is_untouched(finished, options, cause):
    before, mdps = contents(finished), options.get("mdps", lambda: garnets(6))()
    with pytest.raises(jt.InputError, match=f"different study.*{cause}"):
        study(**options | {"mdps": mdps, "store": finished, "seeds": 3})
    assert contents(finished) == before


def test_a_family_of_files_is_known_by_its_models(path, tmp_path):
    def run(reward):
        file = tmp_path / "model.csv"
        file.write_text(f"state,action,next_state,probability,reward\n0,0,0,1,{reward}\n")
        mdps = jt.family(jt.load, file=file, discount=0.5)
        jt.sweep(
            jt.ValueIteration(), mdps, jax.random.key(0), steps=1, metrics="residual", store=path
        )

    run(1)
    with pytest.raises(jt.InputError, match="different study"):
        run(100)


@pytest.mark.slow
def test_a_function_is_known_by_what_it_computes(path, computed):
    def weighted(weights):
        return lambda _, state: jax.jit(lambda v: jax.nn.relu(v) @ weights)(state.v)

    def run(metric, store=path):
        return study(garnets(2), Noisy(0.5), metrics={"m": metric}, store=store)["m"]

    run(weighted(np.arange(5.0)))
    computed.clear()
    run(weighted(np.arange(5.0)))
    assert not computed
    with pytest.raises(jt.InputError, match="code of the algorithm and metrics"):
        run(weighted(np.arange(5.0) + 1e-12))

    def constant(_mdp, _state):
        return jnp.asarray(value)

    for value in (1.0, 2.0):
        assert (run(constant, path.with_name(f"{value}")) == value).all()


def test_what_is_not_a_store_is_left_alone(tmp_path, path):
    (tmp_path / "notes.txt").write_text("mine")
    zarr.create_group(tmp_path / "other.zarr")
    before = contents(tmp_path / "other.zarr")
    for place in (tmp_path, tmp_path / "notes.txt", tmp_path / "other.zarr"):
        with pytest.raises(jt.InputError, match="not the store of a study"):
            study(store=place)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert contents(tmp_path / "other.zarr") == before
    zarr.create_group(path, attributes={"format_version": 2, "study": "{}"})
    with pytest.raises(jt.InputError, match="format version 2"):
        jt.open_study(path)


def test_a_second_writer_is_refused_and_a_reader_is_not(path, monkeypatch):
    compute, seen = Runner.compute, []

    def meddling(self, chunk):
        if chunk.config == 2:
            with pytest.raises(jt.InputError, match="another sweep"):
                study(store=path)
            seen.append(int(jt.open_study(path)["done"].sum()))
        return compute(self, chunk)

    monkeypatch.setattr(Runner, "compute", meddling)
    assert_finished(study(store=path))
    assert seen == [8, 20, 32]


def fail_at(monkeypatch, owner, name, fails, error):
    """Make the calls of a method whose number is in `fails` raise `error`."""
    method, calls = getattr(owner, name), itertools.count()

    def failing(*args, **options):
        if next(calls) in fails:
            raise error
        return method(*args, **options)

    monkeypatch.setattr(owner, name, failing)


def test_a_failed_chunk_loses_nothing_else(path, computed, monkeypatch):
    fail_at(monkeypatch, Runner, "compute", [4], ZeroDivisionError("oh"))
    words = "4 runs failed.* noisy rate=0.5 on MDPs 2 to 3: ZeroDivisionError: oh"
    with pytest.raises(jt.SweepError, match=words) as caught:
        study(store=path)
    assert caught.value.dataset["done"].sum() == assert_resumes(path, computed) == 32


def test_ctrl_c_keeps_even_the_results_that_wait_to_be_written(path, computed, monkeypatch):
    monkeypatch.setattr(store, "_WAIT_FACTOR", 1e9)
    fail_at(monkeypatch, Runner, "compute", [2], KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        study(store=path, chunk_size=None)
    assert assert_resumes(path, computed) == 24


@pytest.mark.parametrize("name", ["v_error", "done"])
def test_a_full_disk(path, computed, monkeypatch, name):
    write, writes = zarr.storage.LocalStore.set, itertools.count()

    async def filling(self, key, *args, **options):
        if key.startswith(f"{name}/c/") and next(writes) >= 3:
            raise OSError(28, "No space left on device")
        await write(self, key, *args, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(zarr.storage.LocalStore, "set", filling)
        study(store=path)
    assert assert_resumes(path, computed) == 12


KILLED = """
import itertools, os, pathlib, signal, sys
from tests.study.toys import SIZES, jt, study

store, part, number, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
replace, calls = pathlib.Path.replace, itertools.count()

def deadly(self, target):
    if part in pathlib.Path(target).as_posix() and next(calls) == number:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)

pathlib.Path.replace = deadly
study(jt.family(jt.envs.garnet, count, **SIZES), store=store)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_a_sweep_that_is_killed_again_and_again(path, computed):
    """It dies just before a file takes its place: in making, filling and extending the store."""
    for part, number, count, kept in [
        ("done/zarr.json", 0, 4, None),
        ("v_error/c/", 2, 4, 8),
        ("done/c/", 1, 4, 12),
        ("done/zarr.json", 0, 6, 12),
    ]:
        command = [sys.executable, "-c", KILLED, path, part, str(number), str(count)]
        assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL
        assert (jt.open_study(path)["done"].sum() if path.exists() else None) == kept
    assert_finished(study(store=path))
    assert len(computed) == len(set(computed)) == 36 - 12


def test_a_large_study_is_read_only_as_it_is_used(finished, monkeypatch):
    monkeypatch.setattr(store, "_LOADED_BYTES", 0)
    monkeypatch.setattr(jt.stats, "_READ_BYTES", 200)
    data = jt.open_study(finished)["v_error"]
    np.testing.assert_allclose(jt.stats.interval(data)["estimate"], undisturbed().mean((1, 2)))
    assert not data.variable._in_memory
