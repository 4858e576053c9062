import csv
import io

import numpy as np
import pytest

import jaxrl_tab as jt
from jaxrl_tab.cli.app import run
from tests.models import V_STAR, model_m

HEADER = "state,action,next_state,probability,reward\n"


@pytest.fixture
def solve(capsys, tmp_path):
    """Run `solve` on a model or on the text of a file, and return the columns that it prints."""

    def call(source, *options):
        path = tmp_path / "m.csv"
        if isinstance(source, jt.MDP):
            jt.save(source, path := path.with_suffix(".npz"))
        elif "\n" in source:
            path.write_text(source, "utf-8")
        else:
            path = source
        status = run(["solve", str(path), *options])
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return {
            name: list(cells) for name, *cells in zip(*csv.reader(io.StringIO(out)), strict=True)
        }

    return call


def numbers(cells):
    return np.array(cells, float)


def test_values_are_printed_in_full(solve):
    table = solve(model_m(0.99), "--tol", "1e-9")
    assert list(table) == ["state", "value", "action"]
    assert table["state"] == table["action"] == ["0", "1"]
    np.testing.assert_allclose(numbers(table["value"]), V_STAR[0.99], atol=1e-9, rtol=0)
    assert numbers(table["value"]).tolist() == jt.solve(model_m(0.99), tol=1e-9).v.tolist()


def test_labels_formulas_and_terminal_states(solve):
    table = solve(HEADER + '=A1,@go,-4,1,-2\n-4,-1.5,"end, é",1,-1\n', "--discount", "0.5")
    assert table["state"] == ["-4", "'=A1", "end, é"]
    assert table["action"] == ["-1.5", "'@go", ""]
    assert table["value"][2] == "0.0"
    np.testing.assert_allclose(numbers(table["value"]), [-1, -2.5, 0], atol=1e-7)


def test_a_batch_has_a_model_column(solve):
    table = solve("model," + HEADER + "wet,7,1,7,1,1\ndry,7,2,7,1,2\n", "--discount", "0.5")
    assert list(table) == ["model", "state", "value", "action"]
    assert (table["model"], table["state"], table["action"]) == (
        ["wet", "dry"],
        ["7"] * 2,
        ["1", "2"],
    )
    np.testing.assert_allclose(numbers(table["value"]), [2, 4])


def test_standard_input_and_the_options_of_a_csv(solve, monkeypatch):
    text = HEADER.replace(",", ";") + "é;0;é;5;1.234\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("cp1252"))))
    table = solve("-", "--discount=0", "--normalize", "--decimal=,", "--encoding=cp1252")
    assert table == {"state": ["é"], "value": ["1234.0"], "action": ["0"]}


def test_gymnasium(solve):
    table = solve("gym:FrozenLake-v1", "--discount", "0.99")
    assert float(table["value"][0]) == pytest.approx(0.5420259320, abs=1e-8)


def test_minimize(solve):
    table = solve(HEADER + "s,cheap,s,1,1\ns,dear,s,1,2\n", "--discount", "0.5", "--minimize")
    assert table["action"] == ["cheap"]
    np.testing.assert_allclose(numbers(table["value"]), [2])


def test_a_horizon_prints_every_step(solve):
    table = solve(model_m(1), "--horizon", "2")
    assert list(table) == ["time", "state", "value", "action"]
    assert table["time"] == ["0", "0", "1", "1"]
    np.testing.assert_allclose(numbers(table["value"]), [3, 4.5, 1, 3])


@pytest.mark.parametrize(("options", "value"), [((), 3), (("--discount", "0.5"), 1.75)])
def test_a_horizon_is_undiscounted_unless_asked(solve, options, value):
    table = solve(HEADER + "s,a,s,1,1\n", "--horizon", "3", *options)
    assert float(table["value"][0]) == value


def test_the_gain_is_given_for_each_state(solve):
    table = solve(HEADER + "a,go,b,1,0\nb,go,a,1,2\nc,go,c,1,5\n", "--criterion", "average")
    np.testing.assert_allclose(numbers(table["gain"]), [1, 1, 5])
    np.testing.assert_allclose(numbers(table["value"]), [-0.5, 0.5, 0], atol=1e-12)


@pytest.mark.parametrize("options", [("--discount", "1"), ("--criterion", "total")])
def test_total_reward(solve, options):
    table = solve(HEADER + "s,stay,s,1,-1\ns,leave,end,1,-3\n", *options)
    assert table["action"] == ["leave", ""]
    np.testing.assert_allclose(numbers(table["value"]), [-3, 0])
