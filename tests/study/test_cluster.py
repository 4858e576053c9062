"""Sweeps on a real cluster of worker processes, which listens on loopback alone."""

import os
import re
import signal
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.cli.app import run
from jaxrl_tab.study.store import Store
from tests.study.toys import KEY, Noisy, assert_finished, garnets, study, undisturbed

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, scheduler_kwargs=http, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def state_itself(_mdp, state):
    return state


def test_workers_give_the_bits_of_one_process(client, tmp_path, computed):
    assert_finished(study(client=client, store=tmp_path))
    assert_finished(study(garnets(6), client=client))
    assert not computed


def test_the_vmap_path_agrees_to_rounding(client):
    with jt.engine.configure(strategy="vmap"):
        found = study(client=client)
    np.testing.assert_allclose(found["v_error"], undisturbed(), rtol=1e-13)


def test_float64_and_closures_reach_the_workers(client):
    with jax.enable_x64(True):
        third = jnp.asarray(1 / 3)
    metrics = {"third": lambda *_: third, "pid": lambda *_: jnp.asarray(os.getpid())}
    found = study(garnets(2), Noisy(0.5), client=client, metrics=metrics)
    assert (found["third"] == 1 / 3).all() and (found["pid"] != os.getpid()).all()


def test_a_class_whose_constant_changes_is_compiled_again(client):
    class Constant(NamedTuple):
        def init(self, mdp, key):
            return jnp.asarray(value)

        def step(self, mdp, state, key):
            return state

    for value in (1.0, 2.0):
        found = study(garnets(2), Constant(), client=client, metrics={"m": state_itself})
        assert (found["m"] == value).all()


def test_an_error_on_a_worker_loses_only_its_chunks(client):
    driver = os.getpid()

    def fussy(mdp, _):
        return jnp.zeros(1 // (mdp.num_states == 5 or os.getpid() == driver)).sum()

    sizes = {"num_states": jt.grid(5, 3), "num_actions": 2, "branching": 2}
    with pytest.raises(jt.SweepError, match=r"num_states=3.*ZeroDivisionError") as caught:
        study(
            jt.family(jt.envs.garnet, 2, **sizes), Noisy(0.5), client=client, metrics={"m": fussy}
        )
    assert caught.value.dataset["done"].sum(["mdp", "seed"]).values.tolist() == [4, 0]


def test_the_command_line_takes_a_scheduler(client, tmp_path, computed):
    (file := tmp_path / "study.toml").write_text(
        'steps = 3\nmetrics = ["residual"]\nmdps.name = "puterman"\n[algorithms.ValueIteration]\n'
    )
    store, address = tmp_path / "study.zarr", client.scheduler.address
    assert run(["sweep", str(file), "--store", str(store), "--scheduler", address]) == 0
    assert jt.open_study(store)["done"].all() and not computed


CLAIMS = """
import os
from jaxrl_tab import claims

DRIVER = os.getpid()

@claims.given(x=claims.floats())
def on_a_worker(x):
    return claims.at_most(x * x, x * (os.getpid() != DRIVER))

@on_a_worker.control
def wrong(x):
    return claims.equal(x * x, x)
"""


def test_claims_are_checked_on_the_workers(client, tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text(CLAIMS)
    assert (
        run(["verify", str(file), "--cases", "200", "--scheduler", client.scheduler.address]) == 0
    )
    assert [
        x.split()[-1] for x in re.findall(r"(?:worker|wrong) +\w+", capsys.readouterr().out)
    ] == [
        "holds",
        "refuted",
    ]
    claim, options = jt.claims.lookup.catalogued("constant-shift"), {"cases": 64, "sizes": 1}
    there, here = (
        jt.claims.check(claim, KEY, jt.claims.QUICK, client=x, **options) for x in (client, None)
    )
    np.testing.assert_array_equal(there.data["left"], here.data["left"])


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_a_worker_is_killed(client, tmp_path, monkeypatch):
    victim, put, arrived = next(iter(client.run(os.getpid).values())), Store.put, []

    def killing(self, chunk, arrays):
        arrived.append(chunk)
        if len(arrived) == 2:
            os.kill(victim, signal.SIGKILL)
        put(self, chunk, arrays)

    monkeypatch.setattr(Store, "put", killing)
    assert_finished(study(client=client, store=tmp_path))
    assert len(arrived) == len(set(arrived)) == 9
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()
