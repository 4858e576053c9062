"""The catalogue on its extremal MDPs in exact arithmetic, and against operators that are broken."""

import pickle
import re
from fractions import Fraction
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxrl_tab import claims, ops
from jaxrl_tab.claims.catalogue import conservative, extremal
from jaxrl_tab.claims.checking import key_data, run_check
from jaxrl_tab.claims.exact import Program
from jaxrl_tab.claims.space import Space, example_case
from jaxrl_tab.claims.witness import Witness

KEY = jax.random.key(0)


def exact_ratios(claim, case):
    """`left / right` as fractions, for the elements that meet their precondition."""
    witness = Witness.of(Space(claim.strategies, case.sizes), case.row)
    sides = Program(claim.traced, witness.floats)(witness.parts)
    pairs = zip(sides.left[sides.where], sides.right[sides.where], strict=True)
    return [Fraction(str(left / right)) for left, right in pairs if right != 0]


def cpi_ratios(mdp):
    zeros, ones = (extremal.taking(*[action] * mdp.num_states) for action in (0, 1))
    claim = conservative.cpi_improvement
    case = example_case(claim.strategies, {"mdp": mdp, "policy": zeros, "elsewhere": ones})
    return exact_ratios(claim, case)


def test_toggle_gains_eight_fifths_and_four_thirds_of_the_bound_if_the_step_fits():
    assert cpi_ratios(extremal.toggle(0.9)) == [Fraction(5, 8), Fraction(3, 4)]
    assert cpi_ratios(extremal.toggle(0.1)) == []


def test_gate_shows_that_the_constant_is_sharp():
    g = 0.01
    expected = [(4 + g) / (3 + g) / 2, (2 + g) / (1 + g) / 2]
    assert cpi_ratios(extremal.gate(g, nudge=1e-12)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "example", "ratio"),
    [
        ("kakade-langford", 0, 1),
        ("kakade-langford/misquoted-scale", 1, Fraction(25, 2) / Fraction(100, 13)),
        ("cpi-improvement/step-cut-to-one", 0, Fraction(25, 18) / Fraction(10, 9)),
        ("cpi-optimality-gap", 0, 1),
        ("greedy-loss", 0, pytest.approx(1 - 1e-6, rel=1e-12)),
        ("pi-rate", 0, 1),
        ("pi-iterations/one-change-for-each-state", 0, Fraction(3, 2)),
        ("mpi-sandwich/contracts-from-any-start", 0, pytest.approx(2.9, rel=1e-5)),
        ("api-bound", 0, pytest.approx(1, rel=1e-5)),
        ("occupancy-shift/half-the-shift", 0, 2 / (1 + Fraction(9, 10**5))),
    ],
)
def test_an_extremal_mdp_has_its_closed_form(name, example, ratio):
    claim = claims.lookup.catalogued(name)
    assert max(exact_ratios(claim, claim.examples[example])) == ratio


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "occupancy-shift/ten-percent-less-shift",
        "pi-rate/ten-percent-faster",
        "simulation-lemma/ten-percent-less-error",
        "kakade-langford/ten-percent-less-penalty",
    ],
)
def test_ten_percent_too_strong_is_refuted_without_help(name):
    work = pickle.loads(pickle.dumps((name, key_data(KEY), claims.Budget(examples=False))))
    report = run_check(*work)
    assert report.verdict == "refuted"
    assert report.counterexample["mdp"].num_states <= 2


def test_every_claim_has_a_statement_a_control_and_a_place_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/claims.md").read_text(encoding="utf-8")
    table = manual.partition("| Topic | Ids |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(.+?)`", table)) == claims.known().keys()
    for claim in claims.known().values():
        assert claim.controls
        assert all(each.statement for each in (claim, *claim.controls))


@pytest.mark.parametrize(
    ("name", "operator", "factor", "verdict"),
    [
        ("bellman-contraction", "bellman", 1 + 1e-9, "refuted"),
        ("occupancy-return", "state_action_occupancy", np.nan, "inconclusive"),
    ],
)
def test_a_broken_operator_is_caught(monkeypatch, name, operator, factor, verdict):
    correct = getattr(ops, operator)
    monkeypatch.setattr(ops, operator, lambda *arguments: correct(*arguments) * factor)
    assert claims.check(name, KEY, claims.QUICK, sizes=1).verdict == verdict
