import re
import textwrap

import pytest

from jaxrl_tab.cli.app import run

HEADER = "from jaxrl_tab import claims\n@claims.given(x=claims.floats())\n"
TRUE = HEADER + "def square_is_smaller(x):\n    return claims.at_most(x * x, x)\n"


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def verify(tmp_path, capsys):
    def command(source, *options):
        (tmp_path / "mine.py").write_text(textwrap.dedent(source))
        status = run(["verify", "mine.py", "--cases", "500", *options])
        return status, *capsys.readouterr()

    return command


def rows(output):
    table = output.partition("\n\n")[0].splitlines()
    return {name: cells for name, *cells in (re.split(r"\s{2,}", x.strip()) for x in table)}


def test_the_catalogue_holds_and_its_controls_fall(tmp_path, capsys):
    assert run(["verify"]) == 0
    table = rows(capsys.readouterr().out)
    assert table.pop("claim") == ["cases", "verdict", "tightness"]
    for name in ("bellman-contraction", "cpi-improvement"):
        cases, verdict, tightness = table.pop(name)
        assert int(cases.replace(",", "")) >= 10_000
        assert verdict == "holds"
        assert 0.999 < float(tightness) <= 1
        assert (tmp_path / "out" / "verify" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert {verdict for _, verdict, _ in table.values()} == {"refuted"}
    assert float(table["control: step-cut-to-one"][2]) == pytest.approx((25 / 18) / (10 / 9))


def test_a_file_with_a_true_claim_and_a_false_control(verify, tmp_path):
    control = "@square_is_smaller.control\ndef wrong(x):\n    return claims.equal(x * x, x)\n"
    status, output, _ = verify(TRUE + control, "--out", "deep/plots")
    assert status == 0
    assert rows(output)["square-is-smaller"] == ["500", "holds", "1.0000"]
    assert rows(output)["control: wrong"] == ["500", "refuted", "residual 0.25"]
    assert [x.name for x in (tmp_path / "deep" / "plots").iterdir()] == ["square-is-smaller.png"]


def test_a_refuted_claim_exits_with_1_and_shows_its_counterexample(verify):
    source = """
        from jaxrl_tab import claims
        @claims.given(mdp=claims.mdps(states=1, actions=1, discount=0.9), x=claims.floats())
        def below_half(mdp, x):
            return claims.equal(x, 0.5, where=abs(x - 0.7) < 0.1)
    """
    found = []
    for seed in ("0", "1"):
        status, output, _ = verify(source, "--seed", seed)
        assert (status, rows(output)["below-half"][1]) == (1, "refuted")
        assert "mdp discount = 0.9\n" in output
        found.append(float(re.search(r"x = (\S+)", output)[1]))
    assert 0.6 < min(found) < max(found) < 0.8


def test_a_surviving_control_exits_with_1(verify):
    control = "@square_is_smaller.control\ndef weak(x):\n    return claims.at_most(x, 2)\n"
    status, output, _ = verify(TRUE + control)
    assert (status, rows(output)["control: weak"][1]) == (1, "SURVIVES")


def test_an_inconclusive_claim_exits_with_3(verify):
    status, output, _ = verify(HEADER + "def idle(x): return claims.at_most(x, 1, where=x > 1)")
    assert (status, rows(output)["idle"]) == (3, ["0", "inconclusive", "-"])


def test_a_file_imports_its_neighbours(verify, tmp_path):
    (tmp_path / "my_lemmas.py").write_text(TRUE)
    status, output, _ = verify("from my_lemmas import square_is_smaller")
    assert (status, rows(output)["square-is-smaller"][1]) == (0, "holds")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TRUE, ["contraction"], "unknown claim 'contraction'"),
        (TRUE, ["absent.py"], "absent.py: no such file"),
        (TRUE, ["--cases", "0"], "--cases must be"),
        (TRUE, ["--seed", "-1"], "--seed must be"),
        (TRUE, ["--out", "mine.py"], "mine.py"),
        ("x = 1", [], "has no claims"),
        ("x = 1\ndef f(:", [], "mine.py, line 2"),
        ("import sys\nsys.exit(0)", [], "mine.py, line 2: SystemExit"),
        (HEADER + "def f(x):\n    return y", [], "mine.py, line 4: NameError"),
        (HEADER + "def f(x):\n    return x or 1", [], "mine.py, line 4: f needs the value"),
        (HEADER + "def f(x):\n    return x < 1", [], "f must return claims.at_most"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(verify, source, options, message):
    status, output, error = verify(source, *options)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert message in error
