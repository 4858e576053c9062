from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt
from tests.models import V_STAR, P, R, model_m, numpy_policy_values, random_arrays

KEY = jax.random.key(7)


class State(NamedTuple):
    v: jax.Array
    draw: jax.Array


class NoisyBackups(NamedTuple):
    """A user's own algorithm: no base class and no registration."""

    noise: float

    def init(self, mdp, key):
        return State(jax.random.normal(key, (mdp.num_states,)), jnp.zeros(()))

    def step(self, mdp, state, key):
        draw = jax.random.normal(key)
        return State(jt.ops.bellman(mdp, state.v) + self.noise * draw * state.v.sum(), draw)


def noisy(mdps, **options):
    options = {"steps": 12, "metrics": ["v_error", "return"]} | options
    return jt.run(NoisyBackups(0.001), mdps, KEY, **options)


@pytest.fixture(scope="module")
def mdps():
    return jt.MDP.from_dense(*random_arrays(0, 20, 3, (700,)), 0.9)


@pytest.mark.slow
def test_a_run_does_not_depend_on_the_size_of_its_study(mdps):
    large = noisy(mdps, seeds=3, records=4)
    assert large.state.v.shape == (700, 3, 20) and large.metrics["v_error"].shape == (700, 3, 4)
    assert len(np.unique(large.state.draw)) == 2100
    with jt.engine.configure(chunk_size=3):
        small = noisy(mdps[:5], seeds=2)
    single = noisy(mdps[0], records=12)
    np.testing.assert_array_equal(small.state.v, large.state.v[:5, :2])
    np.testing.assert_array_equal(single.state.v, large.state.v[0, :1])
    for name, values in large.metrics.items():
        np.testing.assert_array_equal(small.metrics[name], values[:5, :2, -1:])
        np.testing.assert_array_equal(single.metrics[name][:, 2::3], values[0, :1])


def test_a_part_of_a_study_equals_that_part_of_the_whole(mdps):
    part, whole = noisy(mdps[2:7], seeds=2, first_mdp=2, first_seed=1), noisy(mdps[:7], seeds=3)
    np.testing.assert_array_equal(part.state.v, whole.state.v[2:, 1:])


def test_step_t_gets_the_run_key_folded_with_t(mdps, x64):
    out = noisy(mdps[:5], seeds=2)
    key = jax.random.fold_in(jt.engine.run_key(KEY, member=3, seed=1), 11)
    assert out.state.draw[3, 1] == pytest.approx(float(jax.random.normal(key)), rel=1e-14)


@pytest.mark.slow
def test_both_strategies_agree(mdps):
    with jt.engine.configure(strategy="vmap", chunk_size=4):
        side_by_side = noisy(mdps[:5], seeds=2)
    jax.tree.map(
        lambda *x: np.testing.assert_allclose(*x, rtol=1e-11),
        side_by_side,
        noisy(mdps[:5], seeds=2),
    )


def test_the_metrics_of_value_iteration_on_model_m():
    names = ["v_error", "q_error", "return", "suboptimality", "residual"]
    out = jt.run(jt.ValueIteration(), model_m(), KEY, steps=7, records=2, metrics=names)
    assert out.steps.tolist() == [3, 7] and list(out.metrics) == names
    best, v, expected = V_STAR[0.9], np.zeros(2), []
    for _ in range(7):
        q = R + 0.9 * P @ v
        v, earned = q.max(-1), numpy_policy_values(P, R, 0.9, q.argmax(-1)).mean()
        errors = abs(v - best).max(), abs(q - R - 0.9 * P @ best).max()
        expected.append(
            [*errors, earned, best.mean() - earned, abs((R + 0.9 * P @ v).max(-1) - v).max()]
        )
    found = np.concatenate([out.metrics[name] for name in names]).T
    np.testing.assert_allclose(found, np.array(expected)[[2, 6]], atol=1e-12)


def test_errors_of_policy_evaluation_are_against_its_policy_and_each_member_has_its_own():
    algo = jt.PolicyEvaluation(policy=[[1, 0], [0, 0]])
    out = jt.run(algo, model_m(), KEY, steps=400, metrics=["v_error", "suboptimality"])
    assert out.metrics["v_error"].max() < 1e-12
    values = np.array([numpy_policy_values(P, R, 0.9, np.array(x)) for x in algo.policy])
    np.testing.assert_allclose(out.state.v[:, 0], values)
    np.testing.assert_allclose(
        out.metrics["suboptimality"].ravel(), (V_STAR[0.9] - values).mean(-1)
    )


def test_masked_actions_do_not_count_as_errors():
    out = jt.run(
        jt.PolicyIteration(), model_m(action_mask=[[1, 1], [1, 0]]), KEY, steps=3, metrics="q_error"
    )
    assert out.metrics["q_error"] < 1e-12


@pytest.mark.slow
def test_metrics_at_discount_1():
    mdp = jt.MDP.from_dense(
        [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[-1, -3], [0, 0]], 1, terminal=[0, 1]
    )
    out = jt.run(jt.ValueIteration(), mdp, KEY, steps=5, records=5, metrics=["v_error", "return"])
    np.testing.assert_allclose(out.metrics["v_error"][0], [2, 1, 0, 0, 0], atol=1e-12)
    assert out.metrics["return"][0, [0, -1]].tolist() == [-np.inf, -3]


def test_new_numbers_keys_and_lengths_compile_nothing():
    traces = []
    metrics = {"v": lambda mdp, state: traces.append(1) or state.v}
    jt.run(jt.CPI(step_size=0.1), model_m(), KEY, steps=2, metrics=metrics)
    jt.run(jt.CPI(step_size=1), model_m(0.5), jax.random.PRNGKey(1), steps=1e3, metrics=metrics)
    assert len(traces) == 1


def test_run_is_differentiable():
    def total(reward):
        mdp = jt.MDP.from_dense(np.ones((1, 1, 1)), reward[None, None], 0.5)
        return jt.run(jt.ValueIteration(), mdp, KEY, steps=3, records=2).state.v.sum()

    assert jax.grad(total)(jnp.float32(1)) == 1.75


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": -1}, "steps must be"),
        ({"steps": 2**31}, "steps must be"),
        ({"records": 5}, "records must be a whole number from 1 to 4"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": 10**9, "steps": 10**6, "records": 10**6, "metrics": "residual"}, "GB of memory"),
        ({"metrics": ["speed"]}, "ValueIteration has no metric 'speed'"),
        ({"key": 0}, r"jax.random.key\(0\)"),
        ({"algo": jt.ValueIteration}, "an object with init and step"),
        ({"mdp": P}, "expected an MDP"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(jt.InputError, match=message):
        jt.run(**{"algo": jt.ValueIteration(), "mdp": model_m(), "key": KEY, "steps": 4} | changes)


def test_slips_in_an_algorithm_of_your_own_name_their_remedy():
    class Bare(NoisyBackups):
        def init(self, mdp, key):
            return jnp.zeros(mdp.num_states)

        def step(self, mdp, v, key):
            return jt.put(v, 1, self.noise)

    class Undecorated(jt.Learner):
        pass

    assert Bare(3.0).step(None, jnp.zeros(2), KEY).tolist() == [0, 3]
    with pytest.raises(jt.InputError, match=r"state\.v.*a NamedTuple with that field"):
        jt.run(Bare(3.0), model_m(), KEY, steps=1, metrics=["residual"])
    with pytest.raises(jt.InputError, match=r"Undecorated: put @jt\.algorithm"):
        Undecorated()
