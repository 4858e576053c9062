"""Every algorithm on the engine's path for an accelerator, which needs no card to check."""

import contextlib
import functools
from unittest import mock

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.engine import plans
from jaxrl_tab.engine.devices import DeviceJob
from jaxrl_tab.engine.mapping import rehearsal
from jaxrl_tab.ops.linear import without_host
from tests.algorithms.test_contract import ALGORITHMS, KEY, MASK, assert_close, models

APART = jax.make_user_context(False)  # Keeps those traces out of the other tests' caches.
UNOPTIMISED = "jax_disable_most_optimizations"
every_algorithm = pytest.mark.parametrize("algo", ALGORITHMS, ids=lambda algo: type(algo).__name__)


@contextlib.contextmanager
def as_on_a_gpu():
    """The library then traces the loops that it would on a card, and this CPU runs them.

    A card has a compiler of its own, so optimising them for this CPU would show nothing.
    """
    plans.forget()
    before = jax.config.read(UNOPTIMISED)
    jax.config.update(UNOPTIMISED, True)
    try:
        with APART(True), mock.patch.object(jax, "default_backend", return_value="gpu"):
            yield
    finally:
        jax.config.update(UNOPTIMISED, before)
        plans.forget()


def assert_stays_on_a_gpu(call):
    with as_on_a_gpu(), rehearsal() as jobs, jax.enable_x64(True):
        call()
        jitted, types = jobs[-1][0].program(4)
        code = jax.export.export(jitted, platforms=["cuda"])(*types).mlir_module()
    assert "stablehlo.while" in code
    assert not [x for x in ("callback", "stablehlo.send", "outfeed", "lapack") if x in code]


@pytest.mark.slow_except("ValueIteration", "QLearning0")
@every_algorithm
def test_a_run_lowers_for_cuda_with_no_call_to_the_host(algo):
    mdps = models("successors", (2,))
    assert_stays_on_a_gpu(lambda: jt.run(algo, mdps, KEY, steps=9, seeds=2, metrics="return"))


@pytest.mark.slow
@pytest.mark.parametrize("algo", [jt.PolicyIteration(), jt.CPI(), jt.PolicyGradient()])
@pytest.mark.parametrize("states", [300, 20_000])
def test_so_do_the_exact_solves_of_a_large_sparse_model(algo, states):
    mdp = jt.envs.forest(states)
    assert_stays_on_a_gpu(lambda: jt.run(algo, mdp, KEY, steps=9))


@pytest.mark.slow
@every_algorithm
def test_members_side_by_side_equal_members_one_by_one(algo):
    call = functools.partial(jt.run, algo, models("dense", (3,)), KEY, steps=75, seeds=2, records=2)
    with as_on_a_gpu():
        found = call().state
    assert_close(found.v, call().state.v)
    policy = found.policy
    taken = policy > 0 if policy.ndim == 4 else np.eye(3, dtype=bool)[policy]
    assert not (taken & ~MASK).any()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("states", [300, 9000])
def test_an_accelerators_last_resort_solves_a_ring(states, transposed, x64):
    rng, onward = np.random.default_rng(0), (np.arange(states)[:, None, None] + [1, 3]) % states
    chain = jt.MDP.from_successors(onward, np.full(onward.shape, 0.5), np.zeros((states, 1)), 0.99)
    b, turn = rng.normal(size=states), 1 if transposed else -1
    x = np.asarray(jax.jit(without_host, static_argnums=2)(chain, b, transposed))
    moved = (np.roll(x, turn) + np.roll(x, 3 * turn)) / 2
    np.testing.assert_allclose(x - 0.99 * moved, b, atol=1e-13)


@pytest.mark.slow
def test_bursts_stop_at_the_same_episode():
    mdp = jt.envs.random_walk()
    call = functools.partial(
        jt.run, jt.QLearning(), mdp, KEY, episodes=12, records=3, seeds=4, metrics="return"
    )
    with as_on_a_gpu():
        found = call()
    assert_close(found[:2], call()[:2])


@pytest.mark.parametrize("method", [None, "vi"])
def test_a_slow_member_does_not_hold_back_the_others(method):
    P, R = np.eye(2)[::-1, None], [[1], [0]]
    discounts = np.array([0.5] * 15 + [0.999])
    mdps, widths, run = jt.MDP.from_dense(P, R, discounts), [], DeviceJob.runner
    with (
        as_on_a_gpu(),
        mock.patch.object(DeviceJob, "runner", lambda *x: widths.append(x[3]) or run(*x)),
    ):
        found = jt.solve(mdps, tol=1e-6, method=method)
    np.testing.assert_allclose(found.v[:, 0], 1 / (1 - discounts**2), atol=1e-6, rtol=0)
    assert widths[0] == 16 and set(widths[1:]) <= {1}
    assert method is None or (
        len(widths) > 1 and found.iterations[0] < 32 < 10_000 < found.iterations[-1]
    )
