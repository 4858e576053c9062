from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxrl_tab import InputError, claims
from jaxrl_tab.claims import mutation, shrinking
from jaxrl_tab.claims.families import FAMILIES
from jaxrl_tab.claims.space import Space, planned_sizes
from jaxrl_tab.claims.witness import Witness
from tests.models import numpy_optimal_values

pytestmark = pytest.mark.usefixtures("x64")


class Drawn(NamedTuple):
    arguments: dict
    families: np.ndarray


def blocks(**strategies):
    """1,024 cases of each size."""
    strategies = claims.given(**strategies)(lambda **arguments: None).strategies

    def draw(space):
        genes, families = space.draw(np.random.default_rng(0), 1024)
        parts = space.parts.unpack(space.express(genes))
        return Drawn({name: x.build(parts) for name, x in strategies.items()}, families)

    return [draw(Space(strategies, sizes)) for sizes in planned_sizes(strategies, 10, [])]


def block(**strategies):
    (only,) = blocks(**strategies)
    return only.arguments


def ranges(ends):
    return st.tuples(ends, ends).map(lambda pair: tuple(sorted(pair)))


@settings(max_examples=5)
@given(
    states=ranges(st.integers(1, 7)),
    actions=ranges(st.integers(1, 5)),
    discount=ranges(st.floats(0, 1)),
    rewards=ranges(st.floats(-1e9, 1e9, allow_subnormal=False)),
)
def test_mdps_fill_their_ranges_and_stay_inside(states, actions, discount, rewards):
    models = claims.mdps(states=states, actions=actions, discount=discount, rewards=rewards)
    drawn = [cases.arguments for cases in blocks(mdp=models, v=claims.values())]
    for ends, name in [
        (states, "num_states"),
        (actions, "num_actions"),
        (discount, "discount"),
        (rewards, "_rewards"),
    ]:
        seen = np.concatenate([np.ravel(getattr(case["mdp"], name)) for case in drawn])
        assert (seen.min(), seen.max()) == ends
    assert all(np.isfinite(case["v"]).all() for case in drawn)


def test_each_family_has_its_structure():
    (cases,) = blocks(mdp=claims.mdps(states=12, actions=4))
    P, _ = cases.arguments["mdp"].to_dense()
    rows = {family: P[cases.families == family] for family in FAMILIES}
    np.testing.assert_allclose(P.sum(-1), 1, rtol=1e-14)
    assert set((rows["deterministic"] > 0).sum(-1).flat) == {1}
    assert set((rows["garnet"] > 0).sum(-1).flat) == {2, 3, 4}
    row, column = np.divmod(np.arange(12), 4)
    neighbours = abs(row - row[:, None]) + abs(column - column[:, None]) == 1
    reached = rows["grid"].any((0, 2))
    np.testing.assert_array_equal(reached & ~np.eye(12, dtype=bool), neighbours)
    for concentration in (0.05, 0.3, 1):
        squares = (rows[f"dirichlet-{concentration}"] ** 2).sum(-1)
        expected = (concentration + 1) / (12 * concentration + 1)
        assert abs(squares.mean() - expected) < 4 * squares.std() / np.sqrt(squares.size)
    assert (np.asarray(cases.arguments["mdp"].initial).max(-1) == 1).mean() > 0.25


def test_episodes_end_only_on_request_and_values_come_near_the_optimum():
    drawn = block(mdp=claims.mdps(states=3, actions=2, ending=True), v=claims.values())
    P, R = drawn["mdp"].to_dense()
    assert 0.5 < (P.sum(-1) < 0.999).any((1, 2)).mean() < 1
    assert drawn["mdp"].terminal.any()
    discounts = np.asarray(drawn["mdp"].discount)
    best = np.stack([numpy_optimal_values(*case) for case in zip(P, R, discounts, strict=True)])
    shifts = drawn["v"] - best
    assert (np.ptp(shifts, axis=1) < 1e-9 * abs(shifts).max(1)).mean() > 0.12
    assert (abs(shifts).max(1) * (1 - discounts) < 1e-2).mean() > 0.1


def test_a_near_model_shares_its_setting_and_differs_on_every_scale():
    first = claims.mdps(states=3, actions=2, rewards=(2, 3))
    drawn = block(other=claims.mdps(near="mdp"), mdp=first)
    (P, R), (near_P, near_R) = drawn["mdp"].to_dense(), drawn["other"].to_dense()
    np.testing.assert_array_equal(drawn["other"].discount, drawn["mdp"].discount)
    np.testing.assert_array_equal(drawn["other"].initial, drawn["mdp"].initial)
    assert (near_R.min(), near_R.max()) == (2, 3)
    for distance in (abs(P - near_P).max((1, 2, 3)), abs(R - near_R).max((1, 2))):
        assert np.histogram(distance, [0, 1e-15, 1e-3, 1e-2, 1e-1, 1])[0].min() > 50


def test_a_second_table_is_often_the_first_plus_a_constant_but_never_equal_to_it():
    drawn = block(mdp=claims.mdps(states=4, actions=2), u=claims.values(), v=claims.values())
    difference = drawn["u"] - drawn["v"]
    assert (np.ptp(difference, axis=1) < 1e-9 * abs(difference).max(1)).mean() > 0.1
    assert difference.any(1).all()


def test_tables_policies_and_numbers():
    drawn = block(
        q=claims.q_values(-2, 5),
        policy=claims.policies(),
        close=claims.policies(near="policy"),
        start=claims.distributions(),
        weights=claims.distributions(7),
        x=claims.floats(-1, 3),
        n=claims.integers(-2, 4),
        mdp=claims.mdps(states=4, actions=3),
    )
    assert (drawn["q"].shape[1:], drawn["q"].min(), drawn["q"].max()) == ((4, 3), -2, 5)
    for name, shape in {"policy": (4, 3), "close": (4, 3), "start": (4,), "weights": (7,)}.items():
        assert drawn[name].shape[1:] == shape
        assert drawn[name].min() >= 0
        np.testing.assert_allclose(drawn[name].sum(-1), 1, rtol=1e-14)
    assert 0.25 < (drawn["policy"].max(-1) == 1).all(-1).mean() < 0.5
    assert np.median(abs(drawn["close"] - drawn["policy"]).max((1, 2))) < 0.02
    assert (drawn["x"].min(), drawn["x"].max()) == (-1, 3)
    assert set(drawn["n"]) == set(range(-2, 5))


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_changed_cases_stay_valid_and_their_fractions_sum_to_one(seed):
    strategies = claims.given(
        mdp=claims.mdps(rewards=(0.2, 0.7), discount=(0.33, 0.97)),
        policy=claims.policies(),
        v=claims.values(-1, 2),
        n=claims.integers(3, 9),
    )(lambda **arguments: None).strategies
    space = Space(strategies, {"mdp.states": 4, "mdp.actions": 3})
    smaller = Space(strategies, {"mdp.states": 3, "mdp.actions": 2})
    rng = np.random.default_rng(seed)
    genes = space.draw(rng, 50)[0]
    genes = mutation.mutated(space.genes, rng, genes, genes)
    genes[:25] = shrinking.rounded(space.genes, genes[:25], rng.integers(1, 9, (25, 1)), 0.5)
    for own, cases in [
        (space, genes),
        (smaller, shrinking.restricted(space, smaller, rng, genes[-1], 9)),
    ]:
        rows = own.express(cases)
        assert ((own.parts.low <= rows) & (rows <= own.parts.high + 1e-15)).all()
        for row in rows[[0, -1]]:
            parts = Witness.of(own, row).parts
            assert {*parts["mdp.P"].sum(-1).flat, *parts["policy"].sum(-1)} == {1}
            assert parts["n"][()].denominator == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: claims.mdps(states=(5, 2)), "states must be"),
        (lambda: claims.mdps(actions=0), "actions must be"),
        (lambda: claims.mdps(states=2.5), "states must be"),
        (lambda: claims.mdps(discount=(0.5, 1.5)), "discount must be"),
        (lambda: claims.mdps(rewards=(0, np.inf)), "rewards must be"),
        (lambda: claims.mdps(near="mdp", states=3), "that model's size"),
        (lambda: claims.floats(1, 0), "floats must be"),
        (lambda: claims.values(0), "values must be"),
        (lambda: claims.integers(3, 2), "high must be"),
        (lambda: claims.given(), "needs a strategy"),
        (lambda: claims.given(mdp=claims.mdps), "needs a strategy"),
        (lambda: claims.given(v=claims.values()), "shape from an MDP"),
        (lambda: claims.given(mdp=claims.mdps(near="other")), "near 'other'"),
        (lambda: claims.given(mdp=claims.mdps(), v=claims.values(near="mdp")), "same kind"),
    ],
)
def test_bad_strategies_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
