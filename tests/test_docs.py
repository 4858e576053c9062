"""The examples of the README and the manual run, their links lead on, and nothing is left out."""

import inspect
import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrl_tab as jt
from jaxrl_tab.cli.app import run

ROOT = Path(__file__).resolve().parents[1]
README, MANUAL = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return "".join(re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL))


def commands(page):
    """The calls of `jaxrl-tab` that need no cluster."""
    calls = re.findall(r"^(?:\$ )?jaxrl-tab (.*)", blocks(page, "sh|console"), re.MULTILINE)
    return [shlex.split(call, comments=True) for call in calls if "--scheduler" not in call]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in (README, *MANUAL) if blocks(page, "python|toml") or commands(page)],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    exec(compile(blocks(page, "python"), page.name, "exec"), {"__name__": "__main__"})
    for arguments in commands(page):
        assert run(arguments) == 0
    if study := blocks(page, "toml"):
        Path("study.toml").write_text(study, encoding="utf-8")
        assert jt.read_study("study.toml")["algorithms"]


def links(page):
    """The files that a page links to, each with the heading that it names, if any."""
    found = re.findall(r"\]\(([^):#]*)(?:#([\w.-]+))?\)", page.read_text(encoding="utf-8"))
    return {((page.parent / to).resolve() if to else page, anchor) for to, anchor in found}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_on_and_the_readme_lists_every_page_and_notebook():
    notebooks = set(ROOT.glob("notebooks/*.ipynb"))
    broken = [
        (page.name, to.name, anchor)
        for page in (README, *MANUAL, *notebooks)
        for to, anchor in links(page)
        if not to.exists() or (anchor and anchor not in anchors(to))
    ]
    assert broken == []
    assert {*MANUAL, *notebooks} <= {to for to, _ in links(README)}


def test_the_table_has_every_algorithm():
    table = (ROOT / "docs/algorithms.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == list(jt.algorithms.BY_NAME)


def public(module, prefix=""):
    """What a user reaches from `module`, by name."""
    own = [
        name
        for name, x in vars(module).items()
        if name[0] != "_" and getattr(x, "__module__", None) == module.__name__
    ]
    for name in getattr(module, "__all__", own):
        if inspect.ismodule(x := getattr(module, name)):
            yield from public(x, f"{prefix}{name}.")
        else:
            yield prefix + name, x


@pytest.mark.slow
def test_the_built_reference_has_every_public_name(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    html = "".join(page.read_text(encoding="utf-8") for page in tmp_path.glob("reference/*.html"))
    shown = []
    for name in re.findall(r'<h\d id="(jaxrl_tab\.[\w.]+)"', html):
        owner, _, last = name.rpartition(".")
        shown.append(getattr(pkgutil.resolve_name(owner), last, None))
    assert [name for name, x in public(jt) if not any(x is other for other in shown)] == []
