import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from benchmarks.speed import models
from jaxrl_tab.engine import progress, workers
from jaxrl_tab.hardware import core_count
from tests.models import V_STAR, model_m

STRATEGIES = ["map", "vmap"]


def combine(member, shared, index):
    return {"sum": member[0] + member[1] * shared, "index": 10 * index[0] + index[1]}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("chunk_size", [None, 4])
@pytest.mark.parametrize("length", [2, 20_000])
def test_members_broadcast_and_come_back_in_order(strategy, chunk_size, length):
    rng = np.random.default_rng(0)
    arrays = rng.random((3, 1, length)), rng.random((1, 7, length))
    expected = arrays[0] + arrays[1] * 0.5
    with jt.engine.configure(strategy=strategy, chunk_size=chunk_size):
        found = jt.engine.map_members(combine, arrays, 0.5, (3, 7))
        some = jt.engine.map_members(combine, arrays, 0.5, (3, 7), only=[20, 1])
        placed = jt.engine.map_members(combine, arrays, 0.5, (3, 7), on_device=True)
    np.testing.assert_array_equal(found["sum"], expected)
    np.testing.assert_array_equal(found["index"], 10 * np.arange(3)[:, None] + np.arange(7))
    assert some["index"].tolist() == [26, 1]
    assert isinstance(placed["sum"], jax.Array)
    np.testing.assert_array_equal(placed["sum"], expected)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "sizes"), [(models.dense, (6, 3)), (models.ring, (300,))])
def test_both_strategies_solve_alike(family, sizes):
    mdps = family(np.random.default_rng(0), 5, *sizes).build([0, 0.5, 0.9, 0.99, 0.9999])
    one_by_one = jt.solve(mdps, tol=1e-6)
    with jt.engine.configure(strategy="vmap", chunk_size=2):
        side_by_side = jt.solve(mdps, tol=1e-6)
    np.testing.assert_allclose(side_by_side.v, one_by_one.v, atol=2e-6, rtol=0)
    np.testing.assert_array_equal(side_by_side.policy, one_by_one.policy)


def double(member, _shared, _index):
    return 2 * member


@pytest.mark.parametrize(("strategy", "most"), [("map", 3), ("vmap", 16)])
def test_batches_of_any_size_share_a_few_programs(strategy, most):
    numbers = np.random.default_rng(0).random((5000, 3))
    with jt.engine.configure(strategy=strategy):
        for size in [*range(2, 40), 100, 257, 999, 1000, 4999]:
            found = jt.engine.map_members(double, numbers[:size], (), (size,))
            np.testing.assert_array_equal(found, 2 * numbers[:size])
        with jt.engine.mapping.rehearsal() as jobs:
            jt.engine.map_members(double, numbers, (), (5000,))
    assert 0 < jobs[0][0].compiled.cache_info().misses <= most


def draw(key, _shared, _index):
    return jax.random.bits(key, dtype=np.uint32)


def test_members_may_be_keys():
    keys = jax.random.split(jax.random.key(0), 40)
    found = jt.engine.map_members(draw, keys, (), (40,))
    np.testing.assert_array_equal(found, jax.vmap(draw, (0, None, None))(keys, (), ()))


@pytest.mark.slow
def test_callers_on_several_threads_all_get_float64():
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda discount: jt.solve(model_m([discount] * 500)).v, V_STAR)
    for values, expected in zip(found, V_STAR.values(), strict=True):
        np.testing.assert_allclose(values, np.tile(expected, (500, 1)), rtol=1e-8)


def test_workers_run_at_the_same_time():
    meeting, done = threading.Barrier(min(2, core_count()), timeout=30), []

    def work(start, stop):
        meeting.wait()
        done.extend(range(start, stop))

    workers.share_out(work, 7, 2, meeting.parties, progress.Progress(None, 7))
    assert sorted(done) == list(range(7))


def test_no_chunk_starts_after_an_error():
    started = []

    def work(start, _):
        started.append(start)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        workers.share_out(work, 100, 1, 1, progress.Progress(None, 100))
    assert started == [0]


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_on_a_terminal_only(terminal, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    bar = progress.Progress("solving", 10)
    bar.update(5)
    bar.close()
    printed = capsys.readouterr()
    assert ("solving" in printed.err) == terminal and not printed.out


def test_importing_is_light_and_changes_no_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxrl_tab
from jaxrl_tab.hardware import core_count
assert {k: jax.config.values[k] for k in before} == before
heavy = {"pandas", "xarray", "zarr", "matplotlib", "dask", "gymnasium", "rich", "scipy.sparse"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def scaled(member, shared, _):
    return member * shared


def test_equal_numbers_keep_their_types_however_numpy_prints_them():
    numbers = np.float64(1), np.float32(1)
    with np.printoptions(legacy="1.25"):
        found = [jt.engine.map_members(scaled, np.ones(2, np.int8), x, (2,)) for x in numbers]
    assert [x.dtype for x in found] == [np.float64, np.float32]


def test_a_caller_may_have_disabled_jit():
    with jax.disable_jit():
        found = jt.engine.map_members(scaled, np.arange(3.0), 2.0, (3,), fused=True)
    assert found.tolist() == [0, 2, 4]


def unchanged(member, _shared, _index):
    return member


@pytest.mark.parametrize("whole", [np.int32, np.int64])
@pytest.mark.parametrize("size", [1, 5, 70])
def test_small_results_keep_their_types_and_bits(size, whole):
    rng = np.random.default_rng(0)
    given = {
        "wide": rng.choice([np.nan, -np.inf, -0.0, 1e300, 0.1], (size, 2, 3)),
        "narrow": rng.random((size, 2), np.float32),
        "whole": np.iinfo(whole).max - np.arange(size, dtype=whole),
        "flag": rng.random((size, 4)) < 0.5,
    }
    found = jt.engine.map_members(unchanged, given, (), (size,), fused=True)
    for name, x in given.items():
        np.testing.assert_array_equal(found[name], x, strict=True)
        assert found[name].tobytes() == x.tobytes() and found[name].flags.writeable
