import numpy as np
import pandas as pd
import pytest

from benchmarks.studies import contraction, cpi_bound, regret


def test_a_rate_is_measured_above_the_floor_only():
    errors = np.maximum([0.5 ** np.arange(60), 1e-20 ** np.arange(60).clip(0, 1)], 1e-15)
    errors[0, 0] = 0.625
    mean, worst = contraction.measured_rates(errors, np.full(2, 1e-14))
    np.testing.assert_allclose([mean, worst], [[0.5, 0], [0.8, 0]])


@pytest.mark.slow
def test_contraction_study(tmp_path):
    contraction.main(["--out", str(tmp_path), "--members", "2", "--planners", "policy_iteration"])
    numbers = pd.read_csv(tmp_path / "contraction.csv")
    by_sup = numbers[numbers.norm == "sup"]
    assert (by_sup.worst_step <= by_sup.discount).all()
    sweeps = numbers[numbers.algorithm == "policy_evaluation"]
    sup = sweeps[sweeps.norm == "sup"]
    np.testing.assert_allclose(sup.rate, sup.discount, rtol=0.02)
    assert sweeps[(sweeps.norm == "span") & (sweeps.family == "dirichlet")].rate.max() < 0.25
    assert 1 < pd.read_csv(tmp_path / "planners.csv").most_iterations.max() < 15
    assert {x.name for x in tmp_path.glob("*.png")} == {"contraction.png", "planners.png"}


@pytest.mark.slow
def test_cpi_study(tmp_path):
    cpi_bound.main(["--out", str(tmp_path), "--members", "2"])
    numbers = pd.read_csv(tmp_path / "cpi_bound.csv")
    assert numbers.least_ratio.min() >= 1
    np.testing.assert_allclose(numbers[numbers.rule == "guaranteed"].ratio, 2, rtol=0.05)
    assert (tmp_path / "cpi_bound.png").exists()


@pytest.mark.slow
def test_regret_study(tmp_path):
    chosen = ["--tasks", "RiverSwim", "--agents", "PSRL", "epsilon-greedy"]
    regret.main(["--out", str(tmp_path), "--members", "20", *chosen])
    exponents = pd.read_csv(tmp_path / "regret.csv", index_col="agent").exponent
    assert exponents["PSRL"] < 0.5 and exponents["epsilon-greedy"] > 0.9
    assert (tmp_path / "regret.png").exists()
