import numpy as np
import pandas as pd
import pytest

from benchmarks.studies import api_cpi, labels, occupancy_shift, stay_switch, step_rules

pytestmark = pytest.mark.slow


def numbers(study, out, *options):
    name = study.__name__.rpartition(".")[2]
    study.main(["--out", str(out), "--members", "36", *options])
    assert (out / f"{name}.png").exists()
    return pd.read_csv(out / f"{name}.csv")


def test_api_gets_worse_more_often_than_cpi(tmp_path):
    found = numbers(api_cpi, tmp_path, "--samples", "30", "--groups", "2")
    assert (found["API worse"] > found["CPI worse"] + 0.25).all()


def test_step_rules(tmp_path):
    found = numbers(step_rules, tmp_path, "--rules", "guaranteed", "safe").set_index("rule")
    assert found.least_ratio.min() > 1.5
    assert found.iterations["guaranteed"] > 1000 * found.iterations["safe"]


def test_labels(tmp_path):
    found = numbers(labels, tmp_path).query("estimate == 'noisy'").set_index("label")
    errors = found.bias / found.standard_error
    assert abs(errors[["roll_out", "expectation"]]).max() < 4.5 < errors["optimality"].iloc[-1]


def test_occupancy_shift(tmp_path):
    found = numbers(occupancy_shift, tmp_path)
    assert (found.occupancy_shift <= found.occupancy_shift_bound).all() and (found.gain > 0).all()


def test_stay_switch(tmp_path):
    found = numbers(stay_switch, tmp_path).groupby("algorithm")["return"]
    np.testing.assert_allclose(found.last(), (10 + 760 / 91) / 2, rtol=0.01)
    p1, p2 = np.meshgrid(*[(np.arange(6) + 0.5) / 6] * 2)
    np.testing.assert_array_equal(
        stay_switch.last_choices(6) > 0.5, 0.9 * (3 * p1 + 2 * p2 - 2) > 1
    )
