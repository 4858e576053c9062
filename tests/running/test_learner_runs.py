from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.mdp.randomness import draw_words, few_levels, folded_in
from tests.models import V_STAR, P, R, model_m

KEY = jax.random.key(3)
ALGO = jt.SARSA(epsilon=0.3, horizon=9)


@pytest.fixture(scope="module")
def mdps():
    return jt.envs.garnet(KEY, num_states=6, num_actions=3, branching=2, discount=0.9, batch=40)


@pytest.fixture(scope="module")
def whole(mdps):
    return jt.run(ALGO, mdps, KEY, steps=700, seeds=3, records=7, metrics="total_reward")


@pytest.mark.slow
def test_a_learner_does_not_depend_on_the_size_of_its_study(mdps, whole):
    part = jt.run(ALGO, mdps[2], KEY, steps=700, first_mdp=2, first_seed=1)
    np.testing.assert_array_equal(part.state.q[0], whole.state.q[2, 1])
    with jt.engine.configure(strategy="vmap"):
        side_by_side = jt.run(ALGO, mdps[:3], KEY, steps=700, seeds=3, records=2)
    np.testing.assert_allclose(side_by_side.state.q, whole.state.q[:3], rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo",
    [
        jt.QLearning(),
        ALGO,
        jt.ExpectedSARSA(temperature=0.3),
        jt.DoubleQLearning(step_size=jt.VisitPower()),
        jt.TD(policy=np.full((6, 3), 1 / 3)),
    ],
)
def test_a_long_study_whose_runs_are_interleaved_has_the_same_bits(algo, mdps):
    options = {"steps": 2**20, "records": 3, "metrics": ["discounted_return", "total_reward"]}
    with jt.engine.mapping.rehearsal() as jobs:
        jt.run(algo, mdps[:9], KEY, **options)
    assert jobs[-1][0].kernel.lanes == 2
    paired, alone = (
        jt.run(algo, mdps[:9], KEY, **options),
        jt.run(algo, mdps[7:9], KEY, first_mdp=7, **options),
    )
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(x[7:], y), paired[:2], alone[:2])


def test_a_default_and_a_number_share_their_code(mdps):
    with jt.engine.mapping.rehearsal() as jobs:
        jt.run(jt.QLearning(), mdps, KEY, steps=5)
        jt.run(jt.QLearning(step_size=0.3, epsilon=1), mdps[:7], KEY, steps=9, seeds=2)
    assert jobs[0][0] is jobs[1][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "actions"), [(jt.QLearning(), 3), (jt.MonteCarloControl(horizon=20), 17)]
)
def test_a_large_model_is_sampled_as_a_small_one_is(algo, actions):
    rng, shape = np.random.default_rng(0), (6000, actions, 4)
    arrays = rng.integers(50, size=shape), rng.dirichlet(np.ones(4), shape[:2]), rng.random(shape)
    large, small = (
        jt.MDP.from_successors(*(x[:n] for x in arrays), 0.9, initial=np.arange(n) == 0)
        for n in (6000, 50)
    )
    found, expected = (jt.run(algo, x, KEY, steps=999).state.q[0] for x in (large, small))
    np.testing.assert_array_equal(found[:50], expected)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_keys_and_words_in_bulk_are_those_of_jax(impl):
    key, counters = jax.random.key(7, impl=impl), jnp.uint32([0, 1, 77, 2**31, 2**32 - 1])
    assert (
        folded_in(key, counters) == jnp.stack([jax.random.fold_in(key, x) for x in counters])
    ).all()
    np.testing.assert_array_equal(draw_words(key, (9,)), jax.random.bits(key, (9,), jnp.uint32))


def test_run_is_the_bound_step_on_folded_keys(mdps, whole, x64):
    key, step = jt.engine.run_key(KEY, 5, 2), ALGO.bind(mdps[5])
    start = ALGO.init(mdps[5], jt.engine.init_key(key))
    last = jax.lax.fori_loop(0, 700, lambda t, x: step(x, jax.random.fold_in(key, t)), start)
    np.testing.assert_allclose(last.q, whole.state.q[5, 2], rtol=1e-11)


@pytest.mark.slow
def test_run_inside_a_callers_jit(mdps, whole, x64):
    inside = jax.jit(lambda key: jt.run(ALGO, mdps[:2], key, steps=700, records=3).state.q)(KEY)
    np.testing.assert_allclose(inside, whole.state.q[:2, :1], rtol=1e-11)


@pytest.mark.slow
def test_seeds_that_share_sampling_tables_equal_those_that_do_not():
    mdp = jt.envs.dirichlet(KEY, num_states=130, num_actions=2, discount=0.9)
    one, two = (jt.run(jt.QLearning(), mdp, KEY, steps=999, seeds=n).state.q for n in (1, 2))
    np.testing.assert_array_equal(one[0], two[0])


def test_tallies_by_hand():
    # It earns 0 in state 0, then 2 in state 1, and is cut.
    mdp = jt.MDP.from_dense([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], R, 0.5, initial=[1, 0])
    algo = jt.QLearning(behaviour=[1, 0], horizon=3)
    names = ["return", "discounted_return", "episode_length", "episodes", "total_reward", "regret"]
    found = jt.run(algo, mdp, KEY, steps=8, records=4, metrics=names).metrics
    assert {name: x[0].tolist() for name, x in found.items()} == {
        "return": [2, 4, 4, 4],
        "discounted_return": [1, 1.5, 1.5, 1.5],
        "episode_length": [2, 3, 3, 3],
        "episodes": [0, 1, 2, 2],
        "total_reward": [2, 4, 8, 10],
        "regret": pytest.approx([1, 2, 4, 5]),
    }


def test_regret_sums_the_gaps_of_the_actions_taken():
    gaps = V_STAR[0.9][:, None] - R - 0.9 * P @ V_STAR[0.9]
    own = jt.Tally(lambda seen, *_: jnp.asarray(gaps)[seen.state, seen.action])
    found = jt.run(jt.QLearning(), model_m(), KEY, steps=999, metrics={"a": "regret", "b": own})
    np.testing.assert_allclose(*found.metrics.values(), rtol=1e-9)


def test_metrics_that_have_no_finite_reference_are_refused():
    with pytest.raises(jt.InputError, match="total reward of this model does not settle"):
        jt.run(jt.QLearning(horizon=20), jt.envs.river_swim(), KEY, steps=9, metrics="regret")


class Walk(NamedTuple):
    """A user's own algorithm, in two parts."""

    def init(self, mdp, key):
        return jnp.zeros(2)

    def noise(self, key):
        return jax.random.normal(key, (2,))

    def advance(self, mdp, state, noise):
        return mdp.discount * state + noise


def test_noise_is_drawn_ahead_with_the_same_keys(x64):
    key, state = jt.engine.run_key(KEY), 0
    for noise in jax.vmap(lambda t: Walk().noise(jax.random.fold_in(key, t)))(jnp.arange(300)):
        state = 0.9 * state + np.asarray(noise)
    out = jt.run(Walk(), model_m(), KEY, steps=300, records=7)
    np.testing.assert_allclose(out.state[0], state, rtol=1e-11)


@pytest.mark.parametrize("make", [jax.random.key, lambda t: jax.random.fold_in(KEY, t)])
def test_the_levels_of_a_step_are_uniform_and_independent(make):
    count = 200_000
    levels = np.array(
        jax.jit(jax.vmap(lambda t: few_levels(make(t), 8, np.float32)))(jnp.arange(count))
    )
    cells = (np.vstack([levels, np.roll(levels[:1], 1)]) * 16).astype(int)
    for first in range(9):
        for second in range(first):
            seen = np.bincount(cells[first] * 16 + cells[second], minlength=256)
            chi_square = ((seen - count / 256) ** 2).sum() / (count / 256)
            assert abs(chi_square - 255) < 4.5 * np.sqrt(2 * 255)


@pytest.mark.parametrize("length", [{}, {"steps": 1, "episodes": 1}])
def test_a_run_has_one_length(length):
    with pytest.raises(jt.InputError, match="steps= or as episodes="):
        jt.run(ALGO, model_m(), KEY, **length)
