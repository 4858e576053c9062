import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import jaxrl_tab as jt
from jaxrl_tab.envs import draws
from tests.models import numpy_optimal_values

KEY = jax.random.key(0)
SIZES = {"num_states": 6, "num_actions": 2}
CASES = {
    "garnet": (jt.envs.garnet, SIZES | {"branching": 3}),
    "deterministic": (jt.envs.deterministic, SIZES),
    "dirichlet": (jt.envs.dirichlet, SIZES),
    "peaked": (jt.envs.dirichlet, SIZES | {"concentration": 0.05}),
    "grid": (jt.envs.slippery_grid, {"height": 2, "width": 3}),
}
MANY = 2000
FALSE_ALARM = 1e-4  # About four standard errors.
each_family = pytest.mark.parametrize("name", CASES)


def make(name, key=KEY, **options):
    family, sizes = CASES[name]
    return family(key, **sizes | options)


def assert_same(first, second, atol=0.0):
    for ours, theirs in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=0, atol=atol)


@pytest.mark.slow_except("garnet")
@each_family
def test_rows_are_float64_distributions(name):
    P, R = make(name, batch=MANY).to_dense()
    assert P.dtype == R.dtype == np.float64
    assert P.min() >= 0
    assert abs(P.sum(-1) - 1).max() < 1e-15
    assert R.min() > 0 and R.max() < 1
    assert not jax.config.jax_enable_x64


@pytest.mark.slow_except("garnet", "dirichlet")
@each_family
def test_a_member_depends_on_its_key_and_index_alone(name):
    mdps = make(name, batch=MANY)
    assert_same(make(name), mdps[0])
    assert_same(make(name, first=17), mdps[17])
    assert_same(make(name, batch=MANY, first=5)[:-5], mdps[5:])
    with jax.enable_x64(True):
        assert_same(make(name, batch=MANY), mdps)
    assert not np.array_equal(make(name, jax.random.key(1)).rewards, mdps[0].rewards)
    assert not np.array_equal(mdps[1].rewards, mdps[0].rewards)


@pytest.mark.slow_except("garnet", "grid")
@each_family
def test_a_traced_key_gives_the_same_member_in_float32(name):
    keys = jnp.stack([jax.random.key(1), KEY])
    traced = jax.jit(jax.vmap(lambda key: make(name, key, first=3)))(keys)
    assert jax.tree.leaves(traced)[-1].dtype == np.float32
    assert_same(traced[1], make(name, first=3), atol=5e-7)


@pytest.mark.optimised
def test_shape_chunks_and_strategy_change_no_member():
    flat = make("garnet", batch=MANY)[:6]
    shaped = make("garnet", jax.random.PRNGKey(0), batch=(2, 3))
    assert shaped.batch_shape == (2, 3)
    assert_same(shaped[1], flat[3:])
    with jt.engine.configure(strategy="vmap", chunk_size=4):
        assert_same(make("garnet", batch=6), flat, atol=1e-15)


@pytest.mark.slow
def test_the_pure_form_gives_the_members_of_the_family(x64):
    key = jt.engine.derive(KEY, jt.engine.Stream.FAMILY, 2)
    member = jax.jit(lambda c: jt.envs.members.dirichlet(key, **SIZES, concentration=c))
    assert_same(member(1.0), make("dirichlet", first=2), atol=1e-15)
    assert_same(member(0.05), make("peaked", first=2), atol=1e-6)
    assert np.isnan(member(np.nan).to_dense()[0]).all()


@pytest.mark.parametrize("name", ["garnet", "grid"])
def test_a_user_can_vmap_over_members_with_their_own_discounts(name, x64):
    discounts = np.linspace(0, 0.99, MANY)
    mdps = make(name, batch=MANY, discount=discounts)
    assert {leaf.shape[0] for leaf in jax.tree.leaves(mdps)} == {MANY}
    P, R = mdps.to_dense()
    v = np.arange(6.0)
    expected = (R + discounts[:, None, None] * (P @ v)).max(-1)
    np.testing.assert_allclose(jax.vmap(jt.ops.bellman, (0, None))(mdps, v), expected, rtol=1e-14)


def test_a_family_can_be_made_and_differentiated_inside_a_trace(x64):
    def total(discount):
        return jt.ops.optimal_values(make("garnet", discount=discount)).sum()

    P, R = make("garnet").to_dense()
    below, above = (numpy_optimal_values(P, R, 0.9 + h).sum() for h in (-1e-6, 1e-6))
    assert jax.jit(jax.grad(total))(0.9) == pytest.approx((above - below) / 2e-6, rel=1e-7)


def test_float32_on_request():
    narrow = make("garnet", dtype="float32")
    assert narrow.to_dense()[0].dtype == np.float32
    assert_same(narrow, make("garnet"), atol=2e-7)


def test_garnet_draws_uniform_sets_partitions_and_rewards():
    P, R = make("garnet", batch=MANY).to_dense()
    rows = P.reshape(-1, 6)
    sets, counts = np.unique(rows > 0, axis=0, return_counts=True)
    assert (sets.sum(-1) == 3).all() and len(sets) == 20
    assert stats.chisquare(counts).pvalue > FALSE_ALARM
    lowest_successor = rows[rows > 0][::3]
    assert stats.kstest(lowest_successor, stats.beta(1, 2).cdf).pvalue > FALSE_ALARM
    assert stats.kstest(R.ravel(), "uniform").pvalue > FALSE_ALARM


@pytest.mark.parametrize(("size", "population"), [(5, 5), (30, 30), (20, 50), (17, 5000)])
def test_every_way_of_drawing_a_set_is_uniform(size, population):
    sets = np.sort(jax.jit(lambda key: draws.subsets(key, size, population, (4000,)))(KEY), 0)
    assert (np.diff(sets, axis=0) > 0).all()
    assert (sets.min(), sets.max()) == (0, population - 1)
    share = size / population
    error = np.sqrt(4000 * share * (1 - share))
    assert abs(np.bincount(sets.ravel()) - 4000 * share).max() <= 5 * error


def test_a_large_garnet_stays_sparse_and_its_blocks_differ():
    mdp = jt.envs.garnet(KEY, num_states=300_007, num_actions=2, branching=3)
    to, probs = np.asarray(mdp._transitions.next_states), np.asarray(mdp._transitions.probs)
    assert to.shape == (3, 2, 300_007)
    assert all((a != b).all() for a, b in itertools.combinations(to, 2))
    assert abs(probs.sum(0) - 1).max() < 1e-15
    assert len(np.unique(probs[0])) > 0.999 * probs[0].size
    assert stats.kstest(to.ravel() / 300_007, "uniform").pvalue > FALSE_ALARM
    assert np.asarray(mdp.rewards).min() > 0


def test_a_deterministic_successor_is_uniform():
    P, _ = make("deterministic", batch=MANY).to_dense()
    assert set(np.unique(P)) == {0, 1}
    assert stats.chisquare(P.sum(0).ravel()).pvalue > FALSE_ALARM


@pytest.mark.parametrize("concentration", [0.05, 0.5, 1, 3, 1e4, 1e8])
def test_dirichlet_entries_are_beta_distributed(concentration):
    P, _ = make("dirichlet", batch=MANY, concentration=concentration).to_dense()
    marginal = stats.beta(concentration, 5 * concentration)
    for entries in (P[..., 0], P[..., -1]):
        assert stats.kstest(entries.ravel(), marginal.cdf).pvalue > FALSE_ALARM


@settings(max_examples=25)
@given(exponent=st.floats(-300, 300))
def test_no_concentration_gives_nan(exponent):
    P, _ = make("dirichlet", batch=MANY, concentration=10.0**exponent).to_dense()
    assert abs(P.sum(-1) - 1).max() < 1e-15
    if exponent < -12:
        assert np.mean(P.max(-1) == 1) > 0.999
    if exponent > 12:
        assert abs(P - 1 / 6).max() < 1e-5


def test_the_slippery_grid_moves_and_pays_as_described():
    P, R = make("grid", batch=MANY).to_dense()
    expected = np.zeros((6, 4, 6))
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    for row, column, action in itertools.product(range(2), range(3), range(4)):
        for turn, chance in [(0, 0.8), (1, 0.1), (-1, 0.1)]:
            down, right = steps[(action + turn) % 4]
            target = min(max(row + down, 0), 1) * 3 + min(max(column + right, 0), 2)
            expected[row * 3 + column, action, target] += chance
    assert abs(P - expected).max() < 1e-15
    assert (R[..., :1] == R).all()
    assert stats.kstest(R[..., 0].ravel() ** (1 / 8), "uniform").pvalue > FALSE_ALARM
    assert jt.envs.slippery_grid(KEY, 2, slip=0).to_dense()[0][0, 1].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("garnet", {"branching": 7}, "branching must be a whole number from 1 to 6"),
        ("garnet", {"num_states": 0}, "num_states"),
        ("garnet", {"num_actions": 2.5}, "num_actions"),
        ("garnet", {"batch": (2, 0)}, "batch"),
        ("garnet", {"first": -1}, "first"),
        ("garnet", {"first": 2**31 - 1, "batch": 2}, "first"),
        ("garnet", {"discount": 1.5}, "discount is 1.5"),
        ("garnet", {"batch": 3, "discount": [0.5, 0.9]}, "batch axes do not match"),
        ("garnet", {"key": 0}, "jax.random.key"),
        ("garnet", {"dtype": int}, "dtype"),
        ("dirichlet", {"concentration": 0}, "above 0"),
        ("dirichlet", {"concentration": np.nan}, "concentration"),
        ("grid", {"slip": 1.2}, r"slip must be a finite number in \[0, 1\]"),
        ("grid", {"slip": [0.1, 0.2]}, "one number"),
        ("grid", {"size": 3}, "either size"),
        ("grid", {"width": None}, "either size"),
    ],
)
def test_bad_arguments_are_refused_by_name(name, options, message):
    with pytest.raises(jt.InputError, match=message):
        make(name, **options)


@pytest.mark.parametrize("options", [{"num_states": 10**7}, {"num_states": 10**3, "batch": 10**8}])
def test_more_than_memory_is_refused(options):
    with pytest.raises(jt.TooLargeError, match=r"GB.*first="):
        make("dirichlet", **options)
