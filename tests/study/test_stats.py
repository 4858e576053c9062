import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats

import jaxrl_tab as jt
from jaxrl_tab import stats

STUDIES = 1000
SLACK = 3 * np.sqrt(0.95 * 0.05 / STUDIES)  # three standard errors of a coverage


def metric(values):
    values = np.asarray(values, float)
    steps = 10 * np.arange(1, values.shape[-1] + 1)
    return xr.DataArray(values, {"step": steps}, ("config", "mdp", "seed", "step")[-values.ndim :])


def studies(mdps, seeds, records, skew=0.0):
    """Many studies of a curve whose mean is 0, where MDPs differ more than seeds do."""
    rng = np.random.default_rng(0)
    walk = rng.standard_normal((STUDIES, mdps, 1, records)).cumsum(-1)
    own = walk / np.sqrt(np.arange(1, records + 1))
    own = np.exp(skew * own) - np.exp(skew**2 / 2) if skew else own
    return metric(own + 0.3 * rng.standard_normal((STUDIES, mdps, seeds, records)))


def coverage(found, truth=0.0):
    inside = (found["low"] <= truth) & (truth <= found["high"])
    return float(inside.all([x for x in inside.dims if x != "config"]).mean())


@pytest.mark.slow_except("mean")
@pytest.mark.parametrize("statistic", ["mean", "median", "iqm"])
def test_intervals_and_bands_cover_at_their_level(statistic):
    data = studies(40, 4, 12)
    # The median's levels are discrete: for 40 units the nearest above 95% is 96.2%.
    most = 0.95 + SLACK + 0.012 * (statistic == "median")
    assert 0.95 - SLACK < coverage(stats.interval(data.isel(step=0), statistic)) < most
    assert 0.95 - SLACK < coverage(stats.band(data, statistic)) < most + 0.01
    assert coverage(stats.interval(data[:200], statistic)) < 0.88


def test_the_mean_of_skewed_mdps_is_covered_where_pooled_runs_are_not():
    data = studies(30, 16, 1, skew=0.8)
    assert abs(coverage(stats.interval(data)) - 0.95) < SLACK
    pooled = data.values.reshape(STUDIES, -1, 1, 1)
    assert coverage(stats.interval(metric(pooled))) < 0.6


@pytest.mark.parametrize("level", [0.5, 0.8])
def test_other_levels(level):
    found = stats.interval(studies(40, 1, 1), level=level)
    assert abs(coverage(found) - level) < 3 * np.sqrt(level * (1 - level) / STUDIES)


def test_with_one_mdp_the_seed_is_the_unit():
    data = metric(np.random.default_rng(0).standard_normal((STUDIES, 1, 20, 1)))
    found = stats.interval(data)
    assert found.attrs["units"] == 20 and abs(coverage(found) - 0.95) < SLACK
    xr.testing.assert_identical(stats.interval(data.isel(mdp=0)), found)


def test_estimates_and_ends_match_the_textbook():
    x = np.random.default_rng(1).exponential(size=(21, 3, 1))
    data, means = metric(x), x.mean((1, 2))
    mean, median, iqm = (stats.interval(data, name).isel(step=0) for name in stats.STATISTICS)
    assert mean["estimate"] == pytest.approx(x.mean())
    assert iqm["estimate"] == pytest.approx(scipy_stats.trim_mean(means, 0.25))
    exact = scipy_stats.quantile_test(means).confidence_interval(0.95)
    assert [float(end) for end in median.values()] == pytest.approx([np.median(means), *exact])
    assert np.isinf(stats.interval(data[:5], "median")["high"])


def test_a_paired_comparison_sees_a_difference_that_the_mdps_hide():
    base = studies(20, 2, 1)
    other = base + 0.1 + 0.1 * np.random.default_rng(1).standard_normal(base.shape)
    found = stats.compare(base, other)
    assert abs(coverage(found, -0.1) - 0.95) < SLACK
    assert (found["high"] < 0).mean() > 0.99
    assert (stats.interval(base)["high"] < stats.interval(other)["low"]).mean() < 0.01
    assert float(found["below"].mean()) == pytest.approx(scipy_stats.norm.cdf(2**0.5), abs=0.01)
    np.testing.assert_allclose(found["below"] + found["above"], 1)
    with pytest.raises(jt.InputError, match="same MDPs"):
        stats.compare(base, other.isel(mdp=slice(5)))


@pytest.mark.parametrize(("law", "truth"), [("power", -0.5), ("geometric", 0.97)])
def test_a_fitted_rate_covers_the_true_one(law, truth):
    rng, steps = np.random.default_rng(0), 10 * np.arange(1, 9)
    curve = steps**truth if law == "power" else truth**steps
    scales = rng.lognormal(0, 0.3, (STUDIES, 30, 1, 1)) * rng.gamma(5, size=(STUDIES, 30, 2, 8))
    assert abs(coverage(stats.rate(metric(curve * scales), law), truth) - 0.95) < SLACK
    exact = stats.rate(metric(curve * np.ones((3, 1, 1))), law)
    assert [float(x) for x in exact.values()] == pytest.approx([truth] * 3)


def test_a_curve_that_reaches_zero_on_nearly_every_mdp_has_a_finite_band():
    x = np.zeros((50, 1, 3))
    x[:, 0, 0], x[7, 0, 1] = np.arange(50), 1
    found = stats.band(metric(x))
    assert np.isfinite(found["high"]).all() and found["high"][2] == found["low"][2] == 0
    with pytest.raises(jt.InputError, match="at step 30"):
        stats.rate(metric(x))


@pytest.mark.parametrize("statistic", ["mean", "median", "iqm"])
def test_a_missing_run_spoils_its_own_points_and_no_others(statistic):
    x = np.random.default_rng(0).standard_normal((2, 10, 2, 3))
    x[0, 4, 1, 2], x[1, 0, 0, 1] = np.nan, np.inf
    for end in stats.band(metric(x), statistic).values():
        assert np.argwhere(np.isnan(end.values)).tolist() == [[0, 2], [1, 1]]


def test_one_run_has_an_estimate_and_no_interval():
    found = stats.band(metric([[[3.0]]]))
    assert found["estimate"] == 3 and np.isnan(found["low"])


@settings(max_examples=15)
@given(st.integers(2, 12), st.sampled_from(list(stats.STATISTICS)), st.sampled_from([-600, 0, 600]))
def test_a_band_holds_its_intervals_at_any_scale(mdps, statistic, power):
    data = metric(np.random.default_rng(mdps).exponential(size=(mdps, 2, 4)))
    point, whole = stats.interval(data, statistic), stats.band(data, statistic)
    ends = [whole["low"], point["low"], point["estimate"], point["high"], whole["high"]]
    assert (np.array(ends[:-1]) <= np.array(ends[1:])).all()
    xr.testing.assert_allclose(stats.band(data * 2.0**power, statistic) / 2.0**power, whole)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: stats.interval(x.values), "DataArray"),
        (lambda x: stats.interval(x.to_dataset(name="a")), "one metric"),
        (lambda x: stats.interval(x, "meen"), "did you mean 'mean'"),
        (lambda x: stats.interval(x, level=95), "between 0 and 1"),
        (lambda x: stats.band(x.isel(step=0)), "needs a curve"),
        (lambda x: stats.rate(x.isel(step=[0])), "two records"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(jt.InputError, match=cause):
        call(metric(np.ones((3, 2, 2))))


@pytest.mark.parametrize(
    ("statistic", "chance", "truth"), [("mean", 0.05, 0.05), ("iqm", 0.3, 0.1)]
)
def test_units_that_may_all_tie_are_covered(statistic, chance, truth):
    data = metric(np.random.default_rng(0).random((STUDIES, 1, 20, 1)) < chance)
    assert coverage(stats.interval(data, statistic), truth) > 0.95 - SLACK


def test_a_comparison_never_pairs_mdps_with_seeds():
    data = metric(np.random.default_rng(0).random((5, 5, 2)))
    with pytest.raises(jt.InputError, match="mdp and seed alike"):
        stats.compare(data, data.isel(mdp=0))
