"""Every algorithm on the engine's path for an accelerator, which needs no card to check."""

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.engine.mapping import rehearsal
from jaxrl_tab.ops.linear import without_host
from tests.algorithms.test_contract import ALGORITHMS, KEY, MASK, assert_close, models

every_algorithm = pytest.mark.parametrize("algo", ALGORITHMS, ids=lambda algo: type(algo).__name__)


def assert_stays_on_a_gpu(call):
    with jt.engine.configure(strategy="vmap"), rehearsal() as jobs:
        call()
    with jax.enable_x64(True):
        jitted, types = jobs[-1][0].program(4)
        code = jax.export.export(jitted, platforms=["cuda"])(*types).mlir_module()
    assert "stablehlo.while" in code
    assert not [x for x in ("callback", "stablehlo.send", "outfeed", "lapack") if x in code]


@every_algorithm
def test_a_run_lowers_for_cuda_with_no_call_to_the_host(algo):
    mdps = models("successors", (2,))
    assert_stays_on_a_gpu(lambda: jt.run(algo, mdps, KEY, steps=9, seeds=2, metrics="return"))


@pytest.mark.parametrize("algo", [jt.PolicyIteration(), jt.CPI(), jt.PolicyGradient()])
@pytest.mark.parametrize("states", [300, 20_000])
def test_so_do_the_exact_solves_of_a_large_sparse_model(algo, states):
    mdp = jt.envs.forest(states)
    assert_stays_on_a_gpu(lambda: jt.run(algo, mdp, KEY, steps=9))


@pytest.mark.slow
@every_algorithm
def test_members_side_by_side_equal_members_one_by_one(algo):
    mdps, found = models("dense", (3,)), {}
    for strategy in ("map", "vmap"):
        with jt.engine.configure(strategy=strategy):
            found[strategy] = jt.run(algo, mdps, KEY, steps=21, seeds=2, records=2).state
    assert_close(found["vmap"].v, found["map"].v)
    policy = found["vmap"].policy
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
