import signal
import subprocess
import sys
import time

import pytest

import jaxrl_tab as jt
from jaxrl_tab.cli.app import run

HEADER = "state,action,next_state,probability,reward\n"
BUSY = """
import signal, sys, threading, jax
from jaxrl_tab.cli import app

@app.app.command()
def busy():
    spin = jax.jit(lambda x: jax.lax.while_loop(lambda x: x < 2, jax.numpy.cos, x))
    spin(3.0)
    threading.Thread(target=lambda: spin(0.5).block_until_ready()).start()
    try:
        print("started", flush=True)
        {wait}
    finally:
        print("kept")

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell job ignores it.
sys.argv[1:] = ["busy"]
app.main()
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text(HEADER + "0,0,0,1,0.1\n")
    (tmp_path / "half.csv").write_text(HEADER + '"a\nb",0,0,0.5,1\n')


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("slove", "slove"),
        ("solve", "Missing argument"),
        ("solve m.csv", "pass --discount"),
        ("solve m.csv --discount", "requires an argument"),
        ("solve m.csv --discount high", "Invalid value for '--discount'"),
        ("solve m.csv --discount 1.5", "the discount is 1.5"),
        ("solve m.csv --discount nan", "the discount is nan"),
        ("solve m.csv --discount 0.9 --tol -1", "tol"),
        ("solve m.csv --discount 0.9 --fast", "--fast"),
        ("solve m.csv --discount 0.9 --encoding klingon", "no encoding named 'klingon'"),
        ("solve m.csv --discount 0.9 --decimal x", "decimal must be"),
        ("solve m.csv --discount 1", "pass --horizon or --criterion average"),
        ("solve m.csv --horizon 0", "--horizon"),
        ("solve m.csv --criterion best", "best"),
        ("solve absent.csv --discount 0.9", "absent.csv: No such file"),
        ("solve . --discount 0.9", "directory"),
        ("solve half.csv --discount 0.9", "sum to 0.5, not 1; --normalize rescales"),
        ("solve gym:Nope-v0 --discount 0.9", "Nope"),
        ("solve gym:Taxi-v3 --discount 0.9", "Taxi-v4"),
        ("solve gym:Blackjack-v1 --discount 0.9", "no table of outcomes"),
        ("solve gym:FrozenLake-v1", "pass --discount"),
    ],
)
def test_bad_input_is_one_line_and_status_2(args, cause, capsys, recwarn):
    assert run(args.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), len(recwarn)) == ("", 1, 0)
    assert cause in err


def test_an_uncertified_solve_prints_no_values(capsys):
    assert run(["solve", "m.csv", "--discount", "0.9", "--tol", "1e-300"]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "not certified" in err
    assert "throw" not in err


def test_version_help_and_list(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"jaxrl-tab {jt.__version__}\n"
    assert run([]) == 0
    assert "verify" in capsys.readouterr().out
    assert run(["list"]) == 0
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert {"ValueIteration", "CPI", "garnet", "stay_switch", "bellman-contraction"} <= listed


def start(*args):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *args], text=True, **pipes)


@pytest.mark.slow
def test_a_closed_pipe_is_silent():
    with start("-m", "jaxrl_tab", "solve", "m.csv", "--discount", "0.5") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    ("wait", "output"), [("threading.Event().wait()", "kept\n"), ("spin(0.5).item()", None)]
)
def test_ctrl_c_ends_a_computation_that_would_never_end(wait, output):
    with start("-c", BUSY.format(wait=wait)) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=20)
        finally:
            process.kill()
    assert (process.returncode, err) == (130, "")
    assert output in (None, out)
