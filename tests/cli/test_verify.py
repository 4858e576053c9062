import html
import json
import re
import textwrap

import jax
import pytest

from jaxrl_tab import claims
from jaxrl_tab.claims import lookup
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


def test_the_whole_catalogue_is_quick_and_skips_the_controls(monkeypatch, capsys, tmp_path):
    claim = claims.given(x=claims.floats())(lambda x: claims.at_most(x, 2))
    claim.control(lambda x: 1 / 0)
    monkeypatch.setattr(lookup, "known", lambda: {"one": claim})
    assert run(["verify"]) == 0
    assert list(rows(capsys.readouterr().out).values()) == [
        ["verdict", "tightness", "evidence"],
        ["holds", "0.5000", "no counterexample in 4,096 cases"],
    ]
    assert not list(tmp_path.iterdir())


def test_a_file_with_a_true_claim_and_a_false_control(verify, tmp_path):
    control = "@square_is_smaller.control\ndef wrong(x):\n    return claims.equal(x * x, x)\n"
    status, output, _ = verify(TRUE + control, "--out", "deep/folder")
    assert status == 0
    assert rows(output)["square-is-smaller"][:2] == ["holds", "1.0000"]
    assert rows(output)["control: wrong"][:2] == ["refuted", "residual 0.25"]
    (claim,) = json.loads((tmp_path / "deep/folder/report.json").read_text())["claims"]
    assert claim["reason"] == f"no counterexample in {claim['cases']:,} cases"
    assert sum(claim["histogram"]["counts"]) > 400
    assert claim["controls"][0]["case"]["parts"] == {"x": 0.5}


def test_a_refuted_claim_exits_with_1_and_its_page_has_code_that_replays(verify, tmp_path):
    source = """
        from jaxrl_tab import claims
        @claims.given(mdp=claims.mdps(states=2, actions=2, discount=0.9), n=claims.integers(1, 5))
        def few_rewards(mdp, n):
            "<script>alert(1)</script> & more"
            return claims.at_most(mdp.rewards.sum() * n, 15 + 4 * mdp.discount)
    """
    status, output, _ = verify(source, "--out", ".")
    assert (status, rows(output)["few-rewards"][0]) == (1, "refuted")
    assert "discount=9/10,\n" in output
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 2
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<link|<img|src=|https?:", page)
    names = {}
    code = html.unescape(re.search(r"<pre>(.*?)</pre>", page, re.DOTALL)[1])
    with jax.enable_x64(True):
        exec(re.sub(r"jax.config.*", "", code), names)
        assert names["case"]["mdp"].rewards.sum() * names["case"]["n"] == 20


@pytest.mark.slow
def test_a_surviving_control_exits_with_1(verify):
    control = "@square_is_smaller.control\ndef weak(x):\n    return claims.at_most(x, 2)\n"
    status, output, _ = verify(TRUE + control)
    assert (status, rows(output)["control: weak"][0]) == (1, "SURVIVES")


def test_an_inconclusive_claim_exits_with_3(verify):
    status, output, _ = verify(HEADER + "def idle(x): return claims.at_most(x, 1, where=x > 1)")
    assert (status, rows(output)["idle"]) == (
        3,
        ["inconclusive", "-", "only 0 of 500 cases meet the precondition"],
    )


def test_a_file_imports_its_neighbours(verify, tmp_path):
    (tmp_path / "my_lemmas.py").write_text(TRUE)
    status, output, _ = verify("from my_lemmas import square_is_smaller", "--quick")
    assert (status, rows(output)["square-is-smaller"][0]) == (0, "holds")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TRUE, ["contraction"], "no claim 'contraction'"),
        (TRUE, ["pi-rate/slow"], "no control 'slow'"),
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
