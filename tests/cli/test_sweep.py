from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import jaxrl_tab as jt
from jaxrl_tab.cli.app import run
from jaxrl_tab.cli.sweep import _last_interval
from jaxrl_tab.study.configs import configurations, coordinates
from jaxrl_tab.study.running import Runner
from tests.study.toys import KEY, garnets

EXAMPLES = sorted(Path(__file__).resolve().parents[2].glob("examples/*.toml"))
STUDY = """\
key = 3
steps = 4
seeds = 2
records = 2
metrics = ["residual"]

[mdps]
family = "garnet"
count = 6
num_states = 5
num_actions = 2
branching = 2
discount = [0.5, 0.9]

[algorithms.slow]
type = "CPI"
step_size = [0.25, 0.5]
"""
SWEEP = ["sweep", "study.toml", "--store", "study.zarr"]
PLOT = ["plot", "study.zarr", "--out", "figure.svg"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY)


@pytest.mark.parametrize(("first", "high"), [(250.0, 0), (1.0, 1 - 0.025 ** (1 / 16))])
def test_an_error_that_has_reached_zero_is_not_summarised_as_a_share(first, high):
    curves = xr.DataArray([[first, 0.0]] * 16, dims=("seed", "step"))
    assert _last_interval(curves)["high"].item() == pytest.approx(high)


@pytest.mark.slow
def test_a_file_runs_into_a_store_and_a_figure(capsys):
    assert run(SWEEP) == 0
    options = {"steps": 4, "seeds": 2, "records": 2, "metrics": "residual"}
    expected = jt.run(jt.CPI(step_size=0.5), garnets(6), KEY, **options).metrics["residual"]
    np.testing.assert_array_equal(jt.open_study("study.zarr")["residual"][3], expected)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split() == ["algorithm", "step_size", "discount", "residual"]
    assert lines[4].split()[:4] == ["slow", "0.5", "0.9", f"{expected[..., -1].mean():.4g}"]

    assert run([*PLOT, "--log-y", "--select", "discount=.9"]) == 0
    figure = Path("figure.svg").read_text()
    assert "slow step_size=0.25" in figure and "discount" not in figure
    assert run([*PLOT, "--heatmap", "step_size", "discount"]) == 0
    assert f"{expected[..., -1].mean():.3g}" in Path("figure.svg").read_text()
    for more, cause in [
        ("--metric residul", "did you mean 'residual'"),
        ("--select discount=0.7", "no discount '0.7'"),
        ("--out figure.docx", "no format 'docx'"),
        ("--level 95", "between 0 and 1"),
    ]:
        assert run(PLOT + more.split()) == 2
        assert cause in capsys.readouterr().err

    zarr.open_array("study.zarr/done")[0, 4:] = False
    assert run(PLOT) == 0
    assert "drawing 4 of its 6 MDPs" in capsys.readouterr().err


def test_failed_runs_are_one_line_and_status_1(capsys, monkeypatch):
    monkeypatch.setattr(Runner, "compute", lambda *_: 1 / 0)
    assert run(SWEEP) == 1
    assert capsys.readouterr().err.startswith("jaxrl-tab: 48 runs failed")
    assert run(PLOT) == 2
    assert "resume the sweep" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("steps =", "stepz =", "no key 'stepz'; did you mean 'steps'?"),
        ("[algorithms.", "[algoritms.", "did you mean 'algorithms'?"),
        ("step_size", "stepsize", "[algorithms.slow]: CPI has no setting 'stepsize'; did you mean"),
        ("type", "tpye", "did you mean 'type'?"),
        ('"CPI"', '"qlearning"', "did you mean 'QLearning'?"),
        ("family", "famly", "[mdps]: there is no key 'famly'; did you mean 'family'?"),
        ('"garnet"', '"garnett"', "did you mean 'garnet'?"),
        ("count", "cuont", "did you mean 'count'?"),
        ("num_states", "n_states", "did you mean 'num_states'?"),
        ('"residual"', '"v-error"', "did you mean 'v_error'?"),
        ("branching = 2", "", "garnet needs branching"),
        ("count = 6", "seeds = 6", "must come before the first table"),
        ("count = 6", "count = [6, 7]", "count must be a whole number"),
        ("steps = 4", "", "either steps or episodes"),
        ("steps = 4", 'steps = "many"', "steps must be a whole number"),
        ("steps = 4", "steps = 4,000", "line 2"),
        ("0.25, 0.5", "0.25, 5", "step_size must be a number from 0 to 1, not 5"),
        ("0.25, 0.5", "", "at least one value"),
        ("0.25, 0.5", "[1], [2]", "{array = [...]}"),
        ("0.5, 0.9", "0.5, 9", "discount=9"),
        ("[algorithms.slow]", "[algorithms]", "needs a table"),
    ],
)
def test_a_fault_in_the_file_is_named_and_makes_no_store(right, wrong, cause, capsys):
    Path("study.toml").write_text(STUDY.replace(right, wrong))
    assert run(SWEEP) == 2
    out, err = capsys.readouterr()
    assert cause in err and (out, err.count("\n")) == ("", 1)
    assert not Path("study.zarr").exists()


def test_a_file_from_windows_with_arrays_objects_and_a_model_beside_it():
    Path("sub").mkdir()
    Path("sub/m.csv").write_text("state,action,next_state,probability,reward\n0,0,0,1,2\n")
    text = """
        steps = 1e1
        metrics = "v_error"
        mdps = {file = "m.csv", discount = [0.5, 0.75]}
        algorithms.ValueIteration.initial_v = [{array = [4]}, {array = [8]}]
        algorithms.QLearning.step_size.type = "optax.constant_schedule"
        algorithms.QLearning.step_size.value = [0.1, 1]
    """
    Path("sub/study.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    arguments = jt.read_study("sub/study.toml")
    schedules = arguments["algorithms"].pop("QLearning").step_size
    assert schedules.labels[1] == "optax.constant_schedule value=1"
    assert [schedule(0) for schedule in schedules.values] == [0.1, 1]
    errors = jt.sweep(**arguments)["v_error"].values.ravel()
    np.testing.assert_allclose(errors, [0, 4 * 0.75**10, 4 * 0.5**10, 0], atol=1e-12)


def test_a_grid_in_a_part_of_an_algorithm():
    part = 'step_size = {type = "VisitPower", exponent = [0.6, 1]}'
    text = STUDY.replace("CPI", "QLearning").replace("step_size = [0.25, 0.5]", part)
    Path("study.toml").write_text(text)
    arguments = jt.read_study("study.toml")
    configs = configurations(arguments["algorithms"], arguments["mdps"])
    assert [x.algo.step_size.exponent for x in configs] == [0.6, 0.6, 1, 1]
    assert list(coordinates(configs, ())) == ["algorithm", "step_size_exponent", "discount"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_studies(example):
    arguments = jt.read_study(example)
    assert len(configurations(arguments["algorithms"], arguments["mdps"])) > 1
