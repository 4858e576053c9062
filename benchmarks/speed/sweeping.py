"""What a stored sweep costs beside the same calls of `run`, and its memory as MDPs are added.

python -m benchmarks.speed.sweeping [memory] [mdps] [grid] [records] [short]

`short` runs only if it is named. It shows the fixed cost of a store, which breaks the limit there.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxrl_tab as jt
from benchmarks.speed import harness

MOST_TIME, MOST_GROWTH, MOST_BYTES = 1.1, 1.5, 2e9
SIZES = {"num_states": 50, "num_actions": 4, "branching": 4}
RECORDS = {"records": 50, "metrics": ["q_error"]}
# The class and its step sizes, the MDPs, and the arguments of `run`.
STUDIES = {
    "mdps": (jt.QLearning, (0.05, 0.1, 0.2), 256, {"steps": 50_000, "seeds": 8}),
    "grid": (jt.QLearning, np.linspace(0.01, 1, 100), 1, {"steps": 100_000, "seeds": 24}),
    "records": (jt.CPI, (0.1, 0.3), 2500, {"steps": 50}),
    "short": (jt.CPI, (0.1, 0.3), 500, {"steps": 50}),
}


def time_ratio(kind, step_sizes, count, options, store):
    key, options = jax.random.key(0), options | RECORDS
    mdps = jt.envs.garnet(key, **SIZES, batch=count)

    def runs():
        return [jt.run(kind(step_size=x), mdps, key, **options).metrics for x in step_sizes]

    def sweep():
        return jt.sweep(kind(step_size=jt.grid(step_sizes)), mdps, key, **options, store=store)

    sweep.reset = lambda: shutil.rmtree(store, ignore_errors=True)
    sweep.reset()
    np.testing.assert_array_equal(sweep()["q_error"], [x["q_error"] for x in runs()])
    times = harness.best_times({"run": runs, "sweep": sweep})
    ratio = times["sweep"] / times["run"]
    shape = f"{len(step_sizes)} x {count:,} x {options.get('seeds', 1)}, {options['steps']:,} steps"
    harness.print_row(
        [f"{kind.__name__}, {shape}", *map(harness.duration, times.values()), f"{ratio:.2f}"]
    )
    return ratio


def one_study(count, store):
    """Print the peak memory of a process that runs one study."""
    options = {"steps": 200, "seeds": 2, "records": 20, "metrics": ["q_error"], "store": store}
    family = jt.family(jt.envs.garnet, count, **SIZES)
    assert jt.sweep(jt.QLearning(), family, jax.random.key(0), **options)["done"].all()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(peak * (1 if sys.platform == "darwin" else 1024))


def peak_bytes(count, store):
    script = f"import sys, {__spec__.name} as m; m.one_study(int(sys.argv[1]), sys.argv[2])"
    peak = int(subprocess.check_output([sys.executable, "-c", script, str(count), store]))
    harness.print_row([f"{count:,}", f"{peak / 1e6:,.0f} MB"])
    return peak


def main(parts):
    met = True
    with tempfile.TemporaryDirectory() as folder:
        # Memory comes first, since a child's peak starts from the size of its parent.
        if "memory" in parts:
            harness.print_row(["MDPs", "peak memory"], header=True)
            few, many = (peak_bytes(n, Path(folder, f"{n}.zarr")) for n in (10_000, 100_000))
            print(f"\n{many / few:.2f} times as much; at most {MOST_GROWTH} is required\n")
            met &= many <= min(MOST_GROWTH * few, MOST_BYTES)
        if studies := [study for name, study in STUDIES.items() if name in parts]:
            titles = ["configs x MDPs x seeds", "`run`", "`sweep`", f"ratio (at most {MOST_TIME})"]
            harness.print_row(titles, header=True)
            met &= max(time_ratio(*x, Path(folder, "timed.zarr")) for x in studies) <= MOST_TIME
    print("\n" + harness.machine("zarr", "xarray"))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["memory", "mdps", "grid", "records"]))
