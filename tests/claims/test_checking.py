import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab import InputError, claims, ops
from tests.models import numpy_optimal_values, numpy_policy_values

KEY = jax.random.key(0)


def greedy_loss(constant):
    @claims.given(mdp=claims.mdps(states=2, actions=2, rewards=(0, 1)), v=claims.values())
    def claim(mdp, v):
        best = ops.optimal_values(mdp)
        loss = (best - ops.policy_values(mdp, ops.greedy(mdp, ops.q_values(mdp, v)))).max()
        bound = constant * mdp.discount / (1 - mdp.discount) * abs(v - best).max()
        return claims.at_most(loss, bound)

    return claim


def test_local_values_come_close_to_the_greedy_loss_bound():
    report = claims.check(greedy_loss(2), KEY)
    assert (report.verdict, report.cases, report.counterexample) == ("holds", 20_000, None)
    assert 0.9 < report.tightness <= 1
    assert {len(column) for column in report.data.values()} == {20_000}
    assert not jax.config.jax_enable_x64


def test_a_counterexample_replays_and_numpy_agrees():
    claim = greedy_loss(1.8)
    report = claims.check(claim, KEY)
    assert report.verdict == "refuted"
    with jax.enable_x64(True):
        replayed = claim(**report.counterexample)
        discount = float(report.counterexample["mdp"].discount)
    (P, R), v = report.counterexample["mdp"].to_dense(), np.asarray(report.counterexample["v"])
    best = numpy_optimal_values(P, R, discount)
    loss = (best - numpy_policy_values(P, R, discount, (R + discount * P @ v).argmax(-1))).max()
    assert loss > 1.8 * discount / (1 - discount) * abs(v - best).max()
    assert float(replayed.left) == pytest.approx(loss, rel=1e-10)
    assert float(replayed.left) > float(replayed.right)


@claims.given(mdp=claims.mdps(states=(1, 2), actions=2), n=claims.integers(1, 5))
def small_rewards(mdp, n):
    return claims.at_most(mdp.rewards.max(), n)


def test_cases_depend_on_the_key_alone_and_more_extend_fewer():
    def drawn(key, cases):
        data = claims.check(small_rewards, key, cases=cases).data
        assert len(data["left"]) == cases
        return data["left"][data["states"] == 2]

    few = drawn(KEY, 101)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(drawn(jax.random.PRNGKey(0), 3000)[: len(few)], few)
    assert (drawn(jax.random.key(1), 101) != few).any()


def test_an_example_refutes_what_random_cases_miss():
    @claims.given(x=claims.floats())
    def never_a_third(x):
        return claims.at_most(x == 1 / 3, 0)

    assert claims.check(never_a_third, KEY, cases=1000).verdict == "holds"
    never_a_third.example(x=1 / 3)
    assert float(claims.check(never_a_third, KEY, cases=1000).counterexample["x"]) == 1 / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: claims.check("cpi", KEY), "unknown claim 'cpi'.*cpi-improvement"),
        (lambda: claims.check(lambda x: x, KEY), "claims.given"),
        (lambda: claims.check(small_rewards, 0), "key must be"),
        (lambda: claims.check(small_rewards, KEY, cases=0), "cases must be"),
        (lambda: small_rewards.example(n=1), "needs mdp, n"),
        (lambda: small_rewards.example(mdp=3, n=1), "must be one MDP"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_size_beyond_memory_is_refused_before_any_case_runs():
    claim = claims.given(mdp=claims.mdps(states=(2, 10**6)))(lambda mdp: 1 / 0)
    with pytest.raises(jt.TooLargeError, match="fewer states"):
        claims.check(claim, KEY)
