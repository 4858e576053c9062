import itertools

import gymnasium
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jaxrl_tab as jt
from tests.models import numpy_optimal_values, numpy_policy_values

envs = jt.envs


def optimal(mdp, discount):
    return numpy_optimal_values(*mdp.to_dense(), discount)


@pytest.mark.parametrize("name", envs.NAMED)
def test_every_named_mdp_needs_no_arguments_and_takes_a_discount(name):
    assert envs.NAMED[name] is getattr(envs, name)
    assert envs.NAMED[name]().batch_shape == ()
    assert envs.NAMED[name](discount=[0.25, 0.5]).discount.tolist() == [0.25, 0.5]


def test_the_registries_list_every_source():
    others = {"FAMILIES", "NAMED", "baird_setup", "gridworld", "members"}
    assert {*envs.NAMED, *envs.FAMILIES} == set(envs.__all__) - others


def test_stay_switch_has_its_closed_form():
    p1, p2, discount = np.meshgrid([0, 0.5, 0.9, 1], [0, 0.3, 0.9, 1], [0.2, 0.9], sparse=True)
    sol = jt.solve(envs.stay_switch(p1, p2, discount), tol=1e-11)
    horizon = 1 / (1 - discount)
    loss = np.minimum(1 / (1 - discount * p1), 1.5 / (1 - discount + discount * p2))
    assert abs(sol.v[..., 0] - horizon).max() < 1e-11
    assert abs(sol.v[..., 1] - (horizon - loss)).max() < 1e-11
    assert (sol.policy[..., 0] == 0).all()
    assert (sol.policy[..., 1] == (discount * (3 * p1 + 2 * p2 - 2) > 1)).all()
    np.testing.assert_allclose(optimal(envs.stay_switch(), 0.9), [10, 760 / 91])


@settings(max_examples=25)
@given(*[st.floats(0, 1)] * 4, st.floats(0, 0.99))
def test_stay_switch_under_any_policy(p1, p2, x, y, discount):
    w = (1 - y) * (1 - p1) + y * p2
    delta = (1 - x / 2 + y / 2) / (1 - discount * (1 - x - w))
    expected = np.array([1 - x / 2 - discount * x * delta, -y / 2 + discount * w * delta])
    P, R = envs.stay_switch(p1, p2, discount).to_dense()
    v = numpy_policy_values(P, R, discount, [[1 - x, x], [1 - y, y]])
    np.testing.assert_allclose(v, expected / (1 - discount), atol=1e-10)


@pytest.mark.slow
def test_stay_switch_is_differentiable(x64):
    slope = jax.grad(lambda p2: jt.ops.optimal_values(envs.stay_switch(0.9, p2))[1])(0.9)
    assert slope == pytest.approx(1.5 * 0.9 / 0.91**2)


def gymnasium_arrays(name, **options):
    table = gymnasium.make(name, **options).unwrapped.P
    P, R = np.zeros((len(table), 4, len(table))), np.zeros((len(table), 4))
    for state, action in itertools.product(table, range(4)):
        for chance, target, reward, ends in table[state][action]:
            P[state, action, target] += chance * (not ends)
            R[state, action] += chance * reward
    return P, R


def test_a_map_gives_frozen_lake():
    mdp = envs.gridworld(["SFFF", "FHFH", "FFFH", "HFFG"], slip=2 / 3, pit_reward=0)
    for ours, theirs in zip(mdp.to_dense(), gymnasium_arrays("FrozenLake-v1"), strict=True):
        np.testing.assert_allclose(ours, theirs[:, ::-1], atol=1e-15)
    assert mdp.initial[0] == 1


@pytest.mark.parametrize("slippery", [False, True])
def test_cliff_walking_is_that_of_gymnasium(slippery):
    ours = envs.cliff_walking(slip=2 / 3 * slippery).to_dense()
    theirs = gymnasium_arrays("CliffWalking-v1", is_slippery=slippery)
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine[:37], other[:37], atol=1e-13)


def test_walls_are_no_states_and_labels_give_the_cells():
    mdp = envs.gridworld("\n  S#G\r\n  S..\n  #H.\n", step_reward=-0.1, goal_reward=2)
    assert mdp.labels.states == (0, 2, 3, 4, 5, 7, 8)
    assert mdp.initial.tolist() == [0.5, 0, 0.5, 0, 0, 0, 0]
    np.testing.assert_allclose(optimal(mdp, 1 - 1e-12), [1.7, 0, 1.8, 1.9, 2, 0, 1.9])
    P, R = mdp.to_dense()
    assert P[0, 1, 0] == 1
    assert (R[3, 2], P[3, 2].sum()) == (-1, 0)


def test_four_rooms_has_104_cells_and_a_path_of_20_steps():
    mdp = envs.four_rooms()
    assert mdp.num_states == 104
    assert optimal(mdp, 0.99) @ mdp.initial == pytest.approx(0.99**19)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("S.\n.x", "row 1, column 1 of the map is 'x'"),
        ("S . G", "row 0, column 1 of the map is ' '"),
        ("S..\n.G", "row 1 of the map has 2 cells, but row 0 has 3"),
        ("", "no cell to stand on"),
        ("#G#", "no cell to stand on"),
        (".CG", "one 'S' to return to, not 0"),
        ([[0, 1]], "must be a text"),
        (None, "must be a text"),
    ],
)
def test_a_bad_map_is_refused_with_its_place(layout, message):
    with pytest.raises(jt.ModelError, match=message):
        envs.gridworld(layout)


@pytest.mark.parametrize("size", [1, 2, 8])
def test_deep_sea_has_one_way_to_the_treasure(size):
    P, R = envs.deep_sea(size).to_dense()
    assert numpy_optimal_values(P, R, 1)[0] == pytest.approx(0.99)
    by_chance = numpy_policy_values(P, R, 1, np.full((size**2, 2), 0.5))[0]
    assert by_chance == pytest.approx(2.0**-size - 0.005)


def test_the_lock_opens_for_one_combination_which_the_key_draws():
    policies = []
    for key in (None, jax.random.key(1)):
        P, R = envs.combination_lock(12, num_actions=3, key=key).to_dense()
        v = numpy_optimal_values(P, R, 0.95)
        assert v[0] == pytest.approx(0.95**11 / (1 - 0.95**12))
        assert ((P[..., 0] == 1).sum(-1) == [2] * 11 + [3]).all() and R.sum() == 1
        policies.append((R + 0.95 * P @ v).argmax(-1).tolist())
    assert policies[0] != policies[1]
    assert set(policies[0]) == {0, 1, 2}


def test_a_small_rental_agrees_with_summing_over_every_day():
    options = {"requests": (1, 0.5), "returns": (0, 2), "price": 7, "move_cost": 3}
    P, R = envs.jacks_car_rental(2, max_move=1, **options).to_dense()
    counts = np.indices((22,) * 4).reshape(4, -1)
    chance = stats.poisson.pmf(counts, [[1], [0.5], [0], [2]]).prod(0)
    for i, j, move in itertools.product(range(3), range(3), (-1, 0, 1)):
        pair, stock = (3 * i + j, move + 1), np.minimum([[i - move], [j + move]], 2)
        if stock.min() < 0:
            assert R[pair] == -np.inf
            continue
        rented = np.minimum(stock, counts[:2])
        evening = np.minimum(stock - rented + counts[2:], 2)
        np.testing.assert_allclose(P[pair], np.bincount([3, 1] @ evening, chance, 9), atol=1e-12)
        assert R[pair] == pytest.approx(7 * rented.sum(0) @ chance - 3 * abs(move))


def test_other_sizes_have_their_closed_forms():
    walk = envs.random_walk(19, left_reward=-1)
    np.testing.assert_allclose(optimal(walk, 1)[1:-1], np.arange(-9, 10) / 10, atol=1e-13)
    assert walk.initial[10] == 1
    ruin = (1 - (2 / 3) ** np.arange(7)) / (1 - (2 / 3) ** 7)
    np.testing.assert_allclose(optimal(envs.gambler(7, win=0.6), 1)[:7], ruin, atol=1e-13)
    assert optimal(envs.corner_gridworld(6), 1 - 1e-9).min() == pytest.approx(-5)
    assert optimal(envs.cliff_walking(2, 5), 1 - 1e-9)[5] == pytest.approx(-6)
    _, R = envs.forest(4, wait_reward=7, cut_reward=5).to_dense()
    assert R.tolist() == [[0, 0], [0, 1], [0, 1], [7, 5]]
    assert envs.maximization_bias(1).action_mask[:2].tolist() == [[True, True], [True, False]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stay_switch", {"p2": [0.5, 1.5]}, r"member 1: p2 must be a finite number in \[0, 1\]"),
        ("stay_switch", {"p1": [0, 1], "p2": [0, 0, 1]}, "batch axes do not match"),
        ("gambler", {"goal": 1}, "goal"),
        ("gambler", {"win": -0.1}, "win"),
        ("gambler", {"goal": 10**7}, "GB"),
        ("deep_sea", {"size": 10**6}, "GB"),
        ("deep_sea", {"key": 3}, "key"),
        ("corner_gridworld", {"size": 10**6}, "GB"),
        ("jacks_car_rental", {"max_cars": 2000}, "GB"),
        ("jacks_car_rental", {"requests": 3}, "two means"),
        ("maximization_bias", {"std": -1}, "std"),
        ("river_swim", {"num_states": 1}, "num_states"),
        ("forest", {"wait_reward": np.inf}, "wait_reward"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, options, message):
    with pytest.raises(jt.InputError, match=message):
        envs.NAMED[name](**options)
