import pickle
from fractions import Fraction

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab import InputError, claims, ops
from jaxrl_tab.claims.checking import key_data, run_check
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


@pytest.mark.slow
def test_search_attains_a_true_bound_and_does_not_pass_it():
    report = claims.check(greedy_loss(2), KEY, cases=2000, rounds=1)
    assert (report.verdict, report.counterexample) == ("holds", None)
    assert 0.999 < report.tightness <= 1
    assert not jax.config.jax_enable_x64


def test_a_counterexample_is_in_small_fractions_and_replays_and_numpy_agrees():
    claim = greedy_loss(1.8)
    report = pickle.loads(pickle.dumps(claims.check(claim, KEY, cases=2000)))
    assert report.verdict == "refuted"
    assert max(x.denominator for table in report.witness.parts.values() for x in table.flat) <= 100
    with jax.enable_x64(True):
        replayed = claim(**report.counterexample)
        discount = float(report.counterexample["mdp"].discount)
    (P, R), v = report.counterexample["mdp"].to_dense(), np.asarray(report.counterexample["v"])
    best = numpy_optimal_values(P, R, discount)
    loss = (best - numpy_policy_values(P, R, discount, (R + discount * P @ v).argmax(-1))).max()
    assert loss > 1.8 * discount / (1 - discount) * abs(v - best).max()
    assert float(replayed.left) == pytest.approx(loss, rel=1e-10)
    assert float(Fraction(report.witness.sides[0])) == pytest.approx(loss, rel=1e-10)
    assert float(replayed.left) > float(replayed.right)


@pytest.mark.slow
def test_a_counterexample_sheds_the_states_and_actions_that_it_does_not_need():
    @claims.given(mdp=claims.mdps(states=(1, 9), actions=(1, 3), rewards=(0, 1)))
    def few_states_pay(mdp):
        return claims.at_most(mdp.rewards.max(1).sum(), 4.5)

    mdp = claims.check(few_states_pay, KEY, rounds=0).counterexample["mdp"]
    assert (mdp.num_states, mdp.num_actions) == (5, 1)


def test_an_episode_that_ends_breaks_the_shift_rule():
    @claims.given(mdp=claims.mdps(states=2, actions=1, ending=True), v=claims.values())
    def shift(mdp, v):
        return claims.equal(ops.bellman(mdp, v + 1), ops.bellman(mdp, v) + mdp.discount)

    mdp = claims.check(shift, KEY, cases=500).counterexample["mdp"]
    assert mdp.to_dense()[0].sum(-1).min() < 1
    shift.example(mdp=mdp, v=[0, 0])


@claims.given(mdp=claims.mdps(states=(1, 2), actions=2), n=claims.integers(1, 5))
def small_rewards(mdp, n):
    return claims.at_most(mdp.rewards.max(), n)


def test_a_report_depends_on_the_key_alone():
    budget = claims.Budget(cases=101, rounds=0, sizes=1)
    first = claims.check(small_rewards, jax.random.PRNGKey(0), budget).data["left"]
    assert len(first) == 101
    np.testing.assert_array_equal(
        run_check(small_rewards, key_data(KEY), budget).data["left"], first
    )
    assert (claims.check(small_rewards, jax.random.key(1), budget).data["left"] != first).any()


def test_a_check_that_runs_out_of_time_says_so_and_still_tries_the_largest_size():
    claim = claims.given(mdp=claims.mdps(states=(1, 4), actions=2))(
        lambda mdp: claims.at_most(mdp.discount, 1)
    )
    report = claims.check(claim, KEY, seconds=0)
    assert report.reason == "no counterexample in 1,024 cases, when time ran out"
    assert set(report.data["states"]) == {2, 4}


@pytest.mark.slow
def test_the_search_goes_on_while_it_makes_progress():
    target = np.arange(20) / 190

    @claims.given(p=claims.distributions(20))
    def never_near(p):
        return claims.all_of(claims.at_most(1, 1), claims.at_most(0.01, abs(p - target).sum()))

    report = claims.check(never_near, KEY, cases=500, rounds=1)
    assert report.verdict == "refuted"
    assert (report.data["family"] == "search").sum() >= 3 * 128  # It outlasted its three rounds.


def test_an_example_refutes_what_random_cases_miss():
    @claims.given(x=claims.floats())
    def never_a_third(x):
        return claims.at_most(x == 1 / 3, 0)

    never_a_third.example(x=1 / 3)
    assert claims.check(never_a_third, KEY, claims.QUICK, examples=False).verdict == "holds"
    with pytest.raises(AssertionError, match=r"(?s)never-a-third is refuted.*x=jnp.array\(1/3"):
        claims.assert_holds(never_a_third)


def test_the_assertion_needs_the_controls_to_fall():
    claim = claims.given(x=claims.floats())(lambda x: claims.at_most(x, 1))
    assert claims.assert_holds(claim, rounds=0).tightness == 1
    claim.control(lambda x: claims.at_most(x, 2))
    with pytest.raises(AssertionError, match="survives"):
        claims.assert_holds(claim, rounds=0)


def bandit(reward=0, states=1, **options):
    return jt.MDP.from_dense(
        np.eye(states)[:, None].repeat(2, 1), [[reward, 0]] * states, 0.5, **options
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: claims.check("cpi", KEY), "no claim 'cpi'.*cpi-improvement"),
        (lambda: claims.check(lambda x: x, KEY), "claims.given"),
        (lambda: claims.check(small_rewards, 0), "key must be"),
        (lambda: claims.check(small_rewards, KEY, cases=0), "cases must be"),
        (lambda: claims.check(small_rewards, KEY, steps=5), "no setting 'steps'"),
        (lambda: claims.check(small_rewards, KEY, 1000), "budget must be"),
        (lambda: small_rewards.example(n=1), "needs mdp, n"),
        (lambda: small_rewards.example(mdp=3, n=1), "must be one MDP"),
        (lambda: small_rewards.example(mdp=bandit(), n=9), "n must be from 1 to 5"),
        (lambda: small_rewards.example(mdp=bandit(), n=[1]), "n needs shape"),
        (lambda: small_rewards.example(mdp=bandit(reward=2), n=1), "mdp.R must be from -1"),
        (lambda: small_rewards.example(mdp=bandit(states=3), n=1), "states must be from 1 to 2"),
        (lambda: small_rewards.example(mdp=bandit(terminated=[[[1], [0]]]), n=1), "ending=True"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_size_beyond_memory_is_refused_before_any_case_runs():
    claim = claims.given(mdp=claims.mdps(states=(2, 10**6)))(lambda mdp: 1 / 0)
    with pytest.raises(jt.TooLargeError, match="fewer states"):
        claims.check(claim, KEY)
