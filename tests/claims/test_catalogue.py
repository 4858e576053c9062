"""The claims of the catalogue on their extremal MDPs, and against operators that are broken."""

import jax
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab import claims, ops
from jaxrl_tab.claims.catalogue import conservative, operators

KEY = jax.random.key(0)


def without_examples(claim, **sizes):
    models = claims.mdps(**sizes, rewards=claim.strategies["mdp"].rewards)
    return claims.given(**claim.strategies | {"mdp": models})(claim.function)


def gain_over_bound(case):
    result = conservative.cpi_improvement(**case)
    return np.asarray(result.right / result.left), bool(result.where.all())


@pytest.mark.parametrize("discount", [0.21, 0.5, 0.9, 0.99])
def test_toggle_gains_eight_fifths_and_four_thirds_of_the_bound(x64, discount):
    ratios, applies = gain_over_bound(conservative.toggle(discount))
    np.testing.assert_allclose(ratios, [8 / 5, 4 / 3], rtol=1e-11)
    assert applies


@pytest.mark.parametrize("discount", [0.05, 0.1, 0.19])
def test_toggle_needs_a_step_above_one_at_a_low_discount(x64, discount):
    ratios, applies = gain_over_bound(conservative.toggle(discount))
    assert ratios[0] == pytest.approx(8 * discount, rel=1e-12)
    assert not applies


@pytest.mark.parametrize("g", [0.001, 0.1, 0.5])
def test_gate_shows_that_the_constant_is_sharp(x64, g):
    ratios, applies = gain_over_bound(conservative.gate(g, nudge=1e-13))
    np.testing.assert_allclose(ratios, [2 * (3 + g) / (4 + g), 2 * (1 + g) / (2 + g)], rtol=1e-9)
    assert applies


def test_the_claim_is_about_the_step_that_cpi_takes(x64):
    case = conservative.gate(0.3)
    algo = jt.CPI(initial_policy=case["policy"])
    before = algo.init(case["mdp"])
    gain = algo.step(case["mdp"], before).v[0] - before.v[0]
    np.testing.assert_allclose(gain, conservative.cpi_improvement(**case).right[0], rtol=1e-12)


def test_a_constant_shift_attains_the_contraction_bound_among_random_cases():
    claim = without_examples(operators.bellman_contraction, states=6, actions=3)
    report = claims.check(claim, KEY, cases=2000)
    assert (report.verdict, report.tightness) == ("holds", 1)
    dense = report.data["tightness"][report.data["family"] == "dirichlet-1"]
    assert 0.05 < (dense > 1 - 1e-9).mean() < 0.6


@pytest.mark.parametrize(
    "control",
    [operators.with_equality, operators.in_euclidean_norm, conservative.without_one_minus_discount],
)
def test_random_cases_alone_refute_the_plain_controls(control):
    report = claims.check(without_examples(control, states=6, actions=3), KEY, cases=1000)
    assert report.verdict == "refuted"


@pytest.mark.parametrize("name", ["bellman", "bellman_policy"])
def test_a_backup_that_discounts_too_little_is_caught(monkeypatch, name):
    correct = getattr(ops, name)
    monkeypatch.setattr(ops, name, lambda *arguments: correct(*arguments) * (1 + 1e-9))
    assert claims.check("bellman-contraction", KEY).verdict == "refuted"


@pytest.mark.parametrize(
    ("name", "breaks", "verdict"),
    [
        ("greedy", lambda greedy: lambda mdp, q: greedy(mdp, -q), "refuted"),
        ("occupancy", lambda visits: lambda mdp, pi: visits(mdp, pi) * 1.5, "refuted"),
        ("occupancy", lambda visits: lambda mdp, pi: visits(mdp, pi) * np.nan, "inconclusive"),
    ],
)
def test_a_broken_part_of_cpi_is_caught(monkeypatch, name, breaks, verdict):
    monkeypatch.setattr(ops, name, breaks(getattr(ops, name)))
    claim = without_examples(conservative.cpi_improvement, states=2, actions=2)
    assert claims.check(claim, KEY, cases=1000).verdict == verdict
