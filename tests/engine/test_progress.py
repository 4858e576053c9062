import sys
import types

import pytest

from jaxrl_tab.engine import progress


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(progress, "time", clock)
    return clock


@pytest.fixture
def shown(monkeypatch):
    """What a notebook's kernel is asked to display."""
    shown = []
    handle = types.SimpleNamespace(update=lambda bundle, raw: shown.append(bundle))
    shell = types.SimpleNamespace(kernel=None)
    display = types.SimpleNamespace(display=lambda *_, **__: handle)
    ipython = types.SimpleNamespace(get_ipython=lambda: shell, display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    return shown


def test_the_rate_leaves_out_what_was_finished_before(clock, shown):
    bar = progress.Progress("a<b", 5000, done=1000, unit="runs")
    for clock.now in (10, 15):
        bar.update(1500)
    bar.close()
    assert [bundle["text/plain"] for bundle in shown] == [
        "a<b 1,500/5,000 runs, 50/s, 0:01:10 left",
        "a<b 1,500/5,000 runs, 50/s, 0:01:05 left",
        "",
    ]
    assert shown[0]["text/html"].startswith('a&lt;b <progress value="1500" max="5000">')


def test_a_quick_job_shows_nothing_and_a_part_shows_the_whole(clock, shown):
    progress.Progress("quick", 2).update(1)
    with progress.Progress("whole", 9).covering():
        part = progress.Progress("part", 2)
    clock.now = 10
    part.update(1)
    assert [bundle["text/plain"] for bundle in shown] == ["whole 0/9"]


def test_a_terminal_shows_the_rate_and_the_time_left(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    bar = progress.Progress("sweep", 10)
    clock.now = 8
    bar.update(2)
    bar.close()
    assert "2/10, 0.25/s, 0:00:32 left" in capsys.readouterr().err
