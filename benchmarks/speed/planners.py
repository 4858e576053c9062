"""The default method of `jt.solve` beside every planner, on each random family.

python -m benchmarks.speed.planners [FAMILY ...]
"""

import sys
from functools import partial

import jax
import numpy as np

import jaxrl_tab as jt
from benchmarks.speed import harness
from jaxrl_tab.solving.methods import METHODS

TOL = 1e-6
_SIZES = {"num_states": 100, "num_actions": 4}
FAMILIES = {
    "dirichlet": partial(jt.envs.dirichlet, **_SIZES),
    "garnet": partial(jt.envs.garnet, branching=2, **_SIZES),
    "deterministic": partial(jt.envs.deterministic, **_SIZES),
    "grid": partial(jt.envs.slippery_grid, size=10),
}


def main(names):
    """Print the table."""
    print(harness.machine(), end="\n\n")
    harness.print_row(["family", "default", "fastest planner", "next fastest"], header=True)
    for name in names or FAMILIES:
        mdps = FAMILIES[name](jax.random.key(0), discount=0.99, batch=128)
        default = partial(jt.solve, mdps, tol=TOL)
        sides, once = {method: partial(default, method=method) for method in METHODS}, {}
        for method, side in sides.items():
            np.testing.assert_allclose(side().v, default().v, rtol=0, atol=2 * TOL)
            once[method] = harness.seconds(side)
        rivals = {method: sides[method] for method in sorted(once, key=once.get)[:3]}
        times = harness.best_times(rivals | {"default": default})
        cells = [f"`{x}` {harness.duration(times[x])}" for x in sorted(rivals, key=times.get)[:2]]
        harness.print_row([name, harness.duration(times["default"]), *cells])


if __name__ == "__main__":
    main(sys.argv[1:])
