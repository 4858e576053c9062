"""`jt.solve` beside QuantEcon and mdpsolver: float64, certified to 1e-6, warm.

    python -m benchmarks.speed.solving [--hard | --memory] [--rounds N] [CASE ...]

Each case runs in a process of its own, so that its compile time and peak memory are its own. The
exit status is 1 if a case falls below its required ratio or above twice its data in memory.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import jaxrl_tab as jt
from benchmarks.speed import harness, models

TOL = 1e-6
_LARGE_BYTES = 1e8  # For less, the compiler's own memory is most of the peak.


class Case(NamedTuple):
    title: str
    family: Callable[..., models.Arrays]
    sizes: tuple[int, ...]
    discount: float
    required: float
    peer_members: int  # The peers solve this many members, and their time is scaled up.


USUAL = {
    "dense10": Case("dense 16,384 x (10, 4)", models.dense, (16384, 10, 4), 0.99, 8, 2048),
    "dense32": Case("dense 4,096 x (32, 4)", models.dense, (4096, 32, 4), 0.99, 5, 512),
    "dense128": Case("dense 256 x (128, 8)", models.dense, (256, 128, 8), 0.99, 2, 64),
    "garnets": Case("Garnet 1,024 x (200, 4)", models.garnet, (1024, 200, 4), 0.99, 20, 128),
    "grids12": Case("grid 256 x (144, 4)", models.grid, (256, 12), 0.999, 4, 32),
    "grids30": Case("grid 32 x (900, 4)", models.grid, (32, 30), 0.99, 7, 8),
    "garnet": Case("one Garnet (200,000, 4)", models.garnet, (1, 200000, 4), 0.99, 2, 1),
    "grid": Case("one grid (40,000, 4)", models.grid, (1, 200), 0.99, 2.5, 1),
}
HARD = {
    "cycles": Case(
        "deterministic 1,024 x (200, 4)", models.garnet, (1024, 200, 4, 1), 0.999, 1, 64
    ),
    "rings": Case("periodic 64 x (200, 2)", models.ring, (64, 200), 0.9999, 1, 16),
    "ring": Case("one periodic (20,000, 2)", models.ring, (1, 20000), 0.9999, 1, 1),
    "classes": Case(
        "4 closed classes, 64 x (200, 4)", models.closed_classes, (64, 200), 0.9999, 1, 16
    ),
    "class": Case(
        "4 closed classes, one (4,000, 4)", models.closed_classes, (1, 4000), 0.9999, 1, 1
    ),
    "queues": Case("queue 256 x (30, 3)", models.queue, (256, 30), 0.9999, 1, 32),
    "queue": Case("one queue (5,000, 3)", models.queue, (1, 5000), 0.9999, 1, 1),
    "river": Case("one corridor (1,000, 2)", models.river, (1, 1000), 0.9999, 1, 1),
    "slow-grid": Case("one grid (10,000, 4)", models.grid, (1, 100), 0.9999, 1, 1),
}
LARGE = {
    "dense128": USUAL["dense128"],
    "dense3000": Case("one dense (3,000, 4)", models.dense, (1, 3000, 4), 0.99, 1, 1),
    "garnet1m": Case("one Garnet (1,000,000, 4)", models.garnet, (1, 10**6, 4), 0.99, 1, 1),
    "grid1m": Case("one grid (1,000,000, 4)", models.grid, (1, 1000), 0.99, 1, 1),
    "maze1m": Case("one maze (1,000,000, 4)", models.maze, (1, 1000), 0.99, 1, 1),
    "ring1m": Case("one periodic (1,000,000, 2)", models.ring, (1, 10**6), 0.999, 1, 1),
}
CASES = USUAL | HARD | LARGE


def _arrays(case):
    return case.family(np.random.default_rng(0), *case.sizes)


def _memory(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _screen(name, values):
    from benchmarks.speed import peers

    case = CASES[name]
    return peers.screen(_arrays(case), range(case.peer_members), case.discount, TOL, values, 5)


def fastest_peers(name, values):
    """The quickest peer method whose values agree with `values`, and any that come close."""
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as without_threads:
        times = without_threads.submit(_screen, name, values).result()
    if not times:
        raise SystemExit(f"{name}: no peer agrees with jaxrl_tab")
    return [peer for peer in times if times[peer] <= 1.5 * min(times.values())]


def measure(name, rounds):
    """Every figure of one case; with no rounds, those of its first call alone."""
    case, linux = CASES[name], Path("/proc/self/clear_refs").exists()
    arrays = _arrays(case)
    jax.numpy.zeros(1).block_until_ready()
    if linux:
        Path("/proc/self/clear_refs").write_text("5")
        idle = _memory("VmRSS")
    mdp = arrays.build(case.discount)
    started = time.perf_counter()
    solution = jt.solve(mdp, tol=TOL)
    first_call = time.perf_counter() - started
    peak = _memory("VmHWM") - idle if linux else float("nan")
    data = sum(x.nbytes for x in jax.tree.leaves((mdp, solution)))
    found = {"first_call": first_call, "peak": peak, "data": data}
    if not rounds:
        return found

    from benchmarks.speed import peers

    rivals = {
        peer: peers.SOLVERS[peer](arrays, range(case.peer_members), case.discount, TOL)
        for peer in fastest_peers(name, solution.v[: case.peer_members])
    }
    ours = {
        "solve": lambda: jt.solve(mdp, tol=TOL),
        "from_numpy": lambda: jt.solve(arrays.build(case.discount), tol=TOL).v,
    }
    for call in rivals.values():
        harness.seconds(call)
    times = harness.best_times(rivals | ours, rounds)
    peer = min(rivals, key=times.get)
    times["peer"] = times[peer] * case.sizes[0] / case.peer_members
    return times | found | {"name": peer}


def _in_fresh_process(name, rounds):
    command = [sys.executable, "-m", __spec__.name, "--child", f"--rounds={rounds}", name]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def _fits(found):
    return not (found["data"] > _LARGE_BYTES and found["peak"] > 2 * found["data"])


def report_memory(name):
    """Print the memory of one case, and say whether it is within twice the data."""
    found = _in_fresh_process(name, 0)
    harness.print_row([CASES[name].title, *(f"{found[x] / 1e6:.0f} MB" for x in ("data", "peak"))])
    return _fits(found)


def report(name, rounds):
    """Print the row of one case, and say whether it meets its requirements."""
    found = _in_fresh_process(name, rounds)
    case, ratio = CASES[name], found["peer"] / found["solve"]
    harness.print_row(
        [
            f"{case.title}, {case.discount}",
            f"{found['name']}, {harness.duration(found['peer'])}",
            harness.duration(found["solve"]),
            f"{ratio:.1f}x ({case.required}x)",
            harness.duration(found["from_numpy"]),
            harness.duration(found["first_call"]),
            f"{found['peak'] / 1e6:.0f} / {found['data'] / 1e6:.0f} MB",
        ]
    )
    return ratio >= case.required and _fits(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--hard", action="store_true", help="the chains that hardly mix")
    parser.add_argument("--memory", action="store_true", help="the peak memory of large solves")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        os.write(1, f"\n{json.dumps(measure(options.cases[0], options.rounds))}\n".encode())
        return 0
    print(harness.machine("quantecon", "mdpsolver"), end="\n\n")
    if options.memory:
        harness.print_row(["model", "model and result", "peak"], header=True)
        fits = [report_memory(name) for name in options.cases or LARGE]
        return 0 if all(fits) else 1
    columns = ["fastest peer", "`solve`", "ratio (required)", "from NumPy", "first call"]
    harness.print_row(["batch x (states, actions), discount", *columns, "peak / data"], header=True)
    names = options.cases or (HARD if options.hard else USUAL)
    met = [report(name, options.rounds) for name in names]
    small = models.dense(np.random.default_rng(0), 1, 10, 4).build(0.99)[0]
    jt.solve(small)
    latency = harness.best_times({"small": lambda: jt.solve(small)})["small"]
    print(
        f"\nA repeated solve of one (10, 4) model: {harness.duration(latency)} (required: 300 µs)"
    )
    return 0 if all(met) and latency < 300e-6 else 1


if __name__ == "__main__":
    sys.exit(main())
