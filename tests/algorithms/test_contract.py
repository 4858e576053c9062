"""What every algorithm promises, whatever it computes."""

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab import algorithms
from tests.models import build, random_arrays

POLICY = np.array([[0, 0.3, 0.7], [0.5, 0, 0.5], [0.9, 0.1, 0], [0, 0, 1]])
LINEAR = jt.Linear(jt.features.aggregation(4, 2))
REGRESSOR = jt.conservative.LeastSquares(features=jt.features.aggregation(4, 2))
REQUIRED = {
    "TD": {"policy": POLICY},
    "MonteCarlo": {"policy": POLICY, "horizon": 2},
    "MonteCarloControl": {"horizon": 2},
    "LSTD": {"policy": POLICY, "function": LINEAR},
    "UCBVI": {"horizon": 2},
    "OptimisticQLearning": {"horizon": 2},
    "RMax": {"threshold": 1},
}
ALGORITHMS = [kind(**REQUIRED.get(name, {})) for name, kind in algorithms.BY_NAME.items()]
ALGORITHMS += [
    jt.SARSA(n=3, temperature=0.5, horizon=3),
    jt.ExpectedSARSA(policy=POLICY, lambda_=0.5, step_size=jt.VisitPower()),
    jt.QLearning(source="generative", swap_period=2),
    jt.DoubleQLearning(function=LINEAR, replay=jt.Replay(capacity=3), target_period=2),
]
ALGORITHMS += [
    jt.CPI(step_size="safe", estimator=jt.conservative.Sampled(samples=20), tolerance=0.01),
    jt.API(estimator=jt.conservative.Exact(noise=0.1, regressor=REGRESSOR)),
    jt.PolicyGradient(parameterization="direct", entropy=0.1),
]
ALGORITHMS += [jt.PolicyIteration(evaluation="krylov")]
KEY = jax.random.key(0)
MASK = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 1]], bool)

pytestmark = pytest.mark.parametrize("algo", ALGORITHMS, ids=lambda algo: type(algo).__name__)


def models(layout, batch=()):
    P, R = random_arrays(0, 4, 3, batch)
    # A masked action is stored with reward 0, which would beat every one of these.
    return build(layout, P, R - 2, 0.9, action_mask=MASK)


def four_steps(algo, mdp):
    step = algo.bind(mdp)
    keys = jax.random.split(KEY, 4)
    return jax.lax.scan(lambda state, key: (step(state, key),) * 2, algo.init(mdp, KEY), keys)[1]


def assert_close(found, expected):
    jax.tree.map(
        lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-7, atol=1e-9), found, expected
    )


@pytest.mark.slow_except("ValueIteration", "QLearning0")
def test_one_result_eagerly_and_under_jit_vmap_and_either_layout(algo, x64):
    mdps = models("dense", (2,))
    batched = jax.jit(jax.vmap(four_steps, (None, 0)))(algo, mdps)
    path = jax.tree.map(lambda x: x[1], batched)
    assert_close(jax.jit(four_steps)(algo, models("successors", (2,))[1]), path)
    start = algo.init(mdps[1], KEY)
    key = jax.random.split(KEY, 4)[0]
    first = algo.step(mdps[1], start, key)
    assert_close(first, jax.tree.map(lambda x: x[0], path))
    jax.tree.map(np.testing.assert_array_equal, algo.step(mdps[1], start, key), first)
    policy = np.asarray(path.policy)
    taken = policy > 0 if policy.ndim == 3 else np.eye(3, dtype=bool)[policy]
    assert not (taken & ~MASK).any()
    assert np.isfinite(path.v).all()
    assert path.q is None or np.isfinite(np.asarray(path.q)[:, MASK]).all()


@pytest.mark.slow_except("False-*")
@pytest.mark.parametrize("wide", [False, True])
def test_the_state_keeps_its_shapes_and_the_callers_precision(algo, wide):
    with jax.enable_x64(wide):
        start = jax.eval_shape(algo.init, models("dense"), KEY)
        after = jax.eval_shape(algo.step, models("dense"), start, KEY)
        v, q = jax.eval_shape(lambda state: (state.v, state.q), start)
    assert jax.tree.flatten(after) == jax.tree.flatten(start)
    assert v.dtype == (np.float64 if wide else np.float32)
    assert v.shape == (4,) and (q is None or q.shape == (4, 3))


def test_new_numbers_need_no_new_trace(algo):
    traces = []
    init = jax.jit(lambda algo, mdp: traces.append(1) or algo.init(mdp, KEY))
    init.eval_shape(algo, models("dense"))
    init.eval_shape(jax.tree.map(lambda x: x * 2, algo), models("dense").replace(discount=0.5))
    assert len(traces) == 1
    with pytest.raises(AttributeError):
        algo.initial_v = 0
