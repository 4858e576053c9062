"""Claims about means: a real bias is refuted, and chance or an unseen outcome is not."""

import jax
import jax.numpy as jnp
import pytest

from jaxrl_tab import InputError, claims

KEY = jax.random.key(0)


def coin(statement, p=(0, 1), **options):
    @claims.given(p=claims.floats(*p), key=claims.samples(8000, **options))
    def claim(p, key):
        return statement(jax.random.bernoulli(key, p), p)

    return claims.check(claim, KEY)


def test_an_unbiased_estimate_holds():
    report = coin(claims.equal)
    assert (report.verdict, report.kind, report.cases) == ("holds", "statistical", 12)
    assert 0 < report.tightness < 4 * 0.5 / 8000**0.5


def test_a_bias_of_a_tenth_is_refuted_twice():
    report = coin(lambda heads, p: claims.equal(heads, 0.9 * p))
    assert report.verdict == "refuted"
    assert "again on a fresh key" in report.reason
    assert float(report.witness.sides[0]) == pytest.approx(
        float(report.counterexample["p"]), abs=0.03
    )


@pytest.mark.parametrize(("factor", "verdict"), [(1, "holds"), (0.9, "refuted")])
def test_a_bound_on_a_mean(factor, verdict):
    assert coin(lambda heads, p: claims.at_most(heads, factor * p)).verdict == verdict


def test_a_precondition_conditions_the_mean():
    assert coin(lambda heads, p: claims.equal(heads, 1, where=heads), (0.2, 0.8)).verdict == "holds"


def test_an_outcome_too_rare_to_be_seen_does_not_refute():
    assert coin(claims.equal, (1e-7, 1e-7)).verdict == "holds"
    assert (
        coin(lambda heads, p: claims.equal(heads / p, 1), (1e-7, 1e-7), spread=1e7).verdict
        == "holds"
    )


def test_nan_is_inconclusive():
    assert coin(lambda heads, p: claims.equal(heads * jnp.nan, p)).verdict == "inconclusive"


def test_one_key_at_most():
    with pytest.raises(InputError, match="once"):
        claims.given(a=claims.samples(), b=claims.samples())


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (lambda key: claims.equal(1.0, 0.0, where=jax.random.uniform(key) < 2e-3), "precondition"),
        (
            lambda key: claims.at_most(5 + 1 / jnp.floor(99 * jax.random.uniform(key)), 1),
            "infinite",
        ),
        (
            lambda key: claims.equal(jnp.prod(2.0 * jax.random.bernoulli(key, 0.5, (40,))), 1),
            "spread=",
        ),
    ],
)
def test_what_the_samples_cannot_tell_is_inconclusive(statement, reason):
    claim = claims.given(p=claims.floats(0, 1), key=claims.samples(8000))(
        lambda p, key: statement(key)
    )
    report = claims.check(claim, KEY)
    assert report.verdict == "inconclusive" and reason in report.reason
