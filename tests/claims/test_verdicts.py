"""Rounding never refutes, a tolerance never hides, and what cannot be decided is said to be so."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxrl_tab import InputError, claims, ops

KEY = jax.random.key(0)
SMALL = {"states": 3, "actions": 2}


def on_floats(function, cases=1000, rounds=0):
    claim = claims.given(x=claims.floats(0.1, 1), y=claims.floats(0.1, 1))(function)
    return claims.check(claim, KEY, cases=cases, rounds=rounds)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_violation_of_one_part_in_1e11_is_found_at_any_scale(scale):
    report = on_floats(lambda x, y: claims.at_most(scale * x * (1 + 1e-11), scale * x))
    assert report.verdict == "refuted"
    assert report.tightness == pytest.approx(1 + 1e-11, abs=1e-14)


def test_a_tiny_violation_beside_large_elements_is_found():
    def claim(x, y):
        return claims.at_most(jnp.stack([1e12 * x, 2e-12 * y]), jnp.stack([1e12 * x, 1e-12 * y]))

    report = on_floats(claim)
    assert (report.verdict, report.tightness) == ("refuted", pytest.approx(2))


def lost_in_a_scan(x, y):
    def step(total, _):
        return total + 1e-20 * y, (total + 1e-20 * y) - total

    return claims.at_most(0.5e-20 * y, lax.scan(step, x, length=3)[1])


def lost_in_a_branch(x, y):
    gain = lax.cond(x > 0, jax.jit(lambda: (x + 1e-20 * y) - x), lambda: y)
    return claims.at_most(0.5e-20 * y, gain)


def geometric_series(x, y):
    total = lax.fori_loop(0, jnp.int32(4000 + x), lambda _, s: s * 0.99 + y, 0.0)
    return claims.equal(total, y / (1 - 0.99))


BROKEN_BY_ROUNDING = {
    "cancellation": lambda x, y: claims.equal((1e9 + x) - 1e9, x),
    "against zero": lambda x, y: claims.equal(1e20 * (jnp.exp(jnp.log(x + y)) - x - y), 0),
    "absorption": lambda x, y: claims.at_most(0.5e-20 * y, (x + 1e-20 * y) - x),
    "float32": lambda x, y: claims.equal(jnp.float32(x) * jnp.float32(y), x * y),
    "long sum": lambda x, y: claims.equal(jnp.cumsum(jnp.full(5000, x))[-1] / 5000, x),
    "scan": lost_in_a_scan,
    "branch": lost_in_a_branch,
    "while": geometric_series,
    "a third": lambda x, y: claims.equal(1e17 * (x * (1 / 3) + x * (2 / 3) - x), 0),
    "a rounded constant": lambda x, y: claims.equal(jnp.log(2 * x), np.log(2) + jnp.log(x)),
    "a jump at a tie": lambda x, y: claims.equal((x + y) - y >= x, True),
    "a ratio of noise": lambda x, y: claims.at_most(2 * ((x + y) - y - x), (y + x) - x - y),
}


@pytest.mark.parametrize("name", BROKEN_BY_ROUNDING)
def test_true_claims_that_floats_violate_hold(name):
    report = on_floats(BROKEN_BY_ROUNDING[name], rounds=int("noise" in name))
    left, right = report.data["left"], report.data["right"]
    assert (left != right if report.identity else left > right).any()
    assert report.verdict == "holds"


@pytest.mark.parametrize(
    ("scale", "factor", "verdict"), [(1e9, 1, "holds"), (1e-9, 1 + 1e-7, "refuted")]
)
def test_an_identity_between_linear_solves(scale, factor, verdict):
    models = claims.mdps(**SMALL, rewards=(-scale, scale), discount=(0, 0.99999))

    @claims.given(mdp=models, policy=claims.policies())
    def occupancy_return(mdp, policy):
        paid = ops.occupancy(mdp, policy) @ (policy * mdp.rewards).sum(-1) / (1 - mdp.discount)
        return claims.equal(mdp.initial @ ops.policy_values(mdp, policy), factor * paid)

    assert claims.check(occupancy_return, KEY, cases=1000, rounds=0).verdict == verdict


def test_a_claim_that_fails_only_on_an_exact_tie_is_refuted():
    report = on_floats(lambda x, y: claims.at_most(x + y == 2, 0))
    assert report.witness.texts == {"x": "1", "y": "1"}


def test_an_irrational_violation_is_confirmed_by_intervals():
    report = on_floats(lambda x, y: claims.at_most(jnp.exp(x), 1 + x + 0.7 * x * x))
    assert (report.verdict, report.witness.texts["x"]) == ("refuted", "1")
    assert report.witness.sides == ("2.71828182845905", "27/10")


def test_what_exact_arithmetic_cannot_run_is_inconclusive():
    report = on_floats(lambda x, y: claims.at_most(jax.scipy.special.i0e(x), 0))
    assert (report.verdict, report.counterexample) == ("inconclusive", None)
    assert "bessel_i0e has no exact version" in report.reason


def test_search_finds_a_needle_that_sampling_misses():
    def needle(x, y):
        return claims.at_most(1 + 1e-7, 1 + (x - 0.3141) ** 2 + (y - 0.2718) ** 2)

    assert on_floats(needle).verdict == "holds"
    found = on_floats(needle, rounds=1).counterexample
    assert np.hypot(float(found["x"]) - 0.3141, float(found["y"]) - 0.2718) < 1e-7**0.5


def test_a_claim_about_every_key():
    claim = claims.given(key=claims.keys())(
        lambda key: claims.at_most(jax.random.uniform(key), 0.9)
    )
    found = claims.check(claim, KEY, cases=100).counterexample
    with jax.enable_x64(True):
        assert jax.random.uniform(found["key"]) > 0.9


def test_all_of_holds_each_part_to_its_own_kind():
    def both(gap):
        return lambda x, y: claims.all_of(claims.at_most(x, 4.0), claims.equal(y - gap, y))

    report = on_floats(both(0))
    assert (report.verdict, report.tightness, report.identity) == ("holds", 0.25, False)
    assert on_floats(both(0.1)).verdict == "refuted"


def test_a_precondition_that_only_rounding_meets_does_not_refute():
    report = on_floats(lambda x, y: claims.at_most(1, 0, where=(x + y) - y > x))
    assert report.verdict == "inconclusive"


@pytest.mark.parametrize("compare", [claims.at_most, claims.equal])
def test_nan_in_a_few_cases_is_inconclusive(compare):
    report = on_floats(lambda x, y: compare(jnp.where(y == 1, jnp.nan, x), x))
    assert report.verdict == "inconclusive"
    assert f"NaN in {(report.data['y'] == 1).sum()} of 1,000" in report.reason


def test_nan_outside_the_precondition_does_not_count():
    report = on_floats(lambda x, y: claims.at_most(jnp.sqrt(x - y), 1, where=x > y))
    assert report.verdict == "holds"
    assert report.cases == (report.data["x"] > report.data["y"]).sum() < 1000


def test_nan_does_not_hide_a_violation():
    assert on_floats(lambda x, y: claims.at_most(jnp.sqrt(x - y), 0.5)).verdict == "refuted"


@pytest.mark.parametrize(
    ("left", "right", "verdict"),
    [(1, np.inf, "holds"), (np.inf, 1, "refuted"), (np.inf, np.inf, "holds")],
)
def test_infinite_sides(left, right, verdict):
    assert on_floats(lambda x, y: claims.at_most(left * x, right * y)).verdict == verdict


@pytest.mark.parametrize("width", [0, 0.002])
def test_a_rare_precondition_is_inconclusive(width):
    report = on_floats(lambda x, y: claims.at_most(x, 2, where=abs(y - 0.5) < width), 5000)
    assert report.verdict == "inconclusive"
    assert f"only {report.cases} of 5,000" in report.reason
    assert (report.cases > 0) == (width > 0)


@pytest.mark.parametrize("width", [0, 0.002])
def test_each_part_needs_its_own_precondition_met(width):
    def claim(x, y):
        both = claims.all_of(claims.at_most(x, 2), claims.at_most(x, 3, where=abs(y - 0.5) < width))
        return claims.all_of(claims.at_most(y, 2), both, claims.equal(y, y))

    report = on_floats(lambda x, y: jax.vmap(claim, (0, None))(jnp.stack([x, y]), y), 5000)
    assert report.verdict == "inconclusive"
    assert report.reason.endswith("of 5,000 cases meet the precondition of part 3")


def test_parts_may_exclude_each_other():
    def claim(x, y):
        return claims.all_of(claims.at_most(x, y, where=x < y), claims.at_most(y, x, where=x > y))

    assert on_floats(claim).verdict == "holds"


def test_a_violation_under_a_rare_precondition_still_refutes():
    report = on_floats(lambda x, y: claims.at_most(2, x, where=abs(y - 0.5) < 0.002), 5000)
    assert report.verdict == "refuted"
    assert abs(float(report.counterexample["y"]) - 0.5) < 0.002


def test_tightness_is_the_largest_ratio_with_a_positive_right_side():
    assert on_floats(lambda x, y: claims.at_most(x, 4.0)).tightness == 0.25
    negative = on_floats(lambda x, y: claims.at_most(-2 * x, -x))
    assert negative.verdict == "holds"
    assert np.isnan(negative.tightness)


def test_an_identity_reports_its_largest_residual_on_either_side():
    report = on_floats(lambda x, y: claims.equal(x, x + y / 8))
    assert (report.verdict, report.tightness) == ("refuted", pytest.approx(1 / 8))


def test_a_second_check_sees_a_changed_constant():
    constant = [1.0]
    claim = claims.given(x=claims.floats())(lambda x: claims.at_most(x, constant[0]))
    assert claims.check(claim, KEY, cases=100, rounds=0).verdict == "holds"
    constant[0] = 0.5
    assert claims.check(claim, KEY, cases=100, rounds=0).verdict == "refuted"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: x <= y, "must return claims.at_most"),
        (lambda x, y: claims.at_most(x, y) and claims.equal(x, x), "no truth value"),
        (lambda x, y: claims.at_most(x if x > y else y, 1), "arguments are traced"),
        (lambda x, y: claims.at_most(x, y, where=x), "where must be true or false"),
        (lambda x, y: claims.at_most(jnp.ones(2), jnp.ones(3)), "shapes"),
        (lambda x, y: claims.equal(1j * x, y), "must be real"),
        (lambda x, z: None, "strategies do not fit"),
    ],
)
def test_malformed_claims_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        on_floats(function)
