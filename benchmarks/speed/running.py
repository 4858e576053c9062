"""Exact conservative policy iteration through `jt.run`, beside the same loop in batched NumPy.

python -m benchmarks.speed.running
"""

import sys
from functools import partial

import jax
import numpy as np

import jaxrl_tab as jt
from benchmarks.speed import harness, models

DISCOUNT, STEP_SIZE, STEPS = 0.9, 0.1, 100
REQUIRED = {(2048, 10, 4): 4, (256, 50, 5): 1.3}


def numpy_cpi(P, R):
    """The last policy. A constant step needs no occupancy, so this computes none."""
    batch, states, actions = R.shape
    policy, rows = np.full(R.shape, 1 / actions), P.reshape(batch, -1, states)
    for _ in range(STEPS):
        system = np.eye(states) - DISCOUNT * (policy[:, :, None] @ P)[:, :, 0]
        v = np.linalg.solve(system, (policy * R).sum(-1, keepdims=True))
        q = R + DISCOUNT * (rows @ v).reshape(R.shape)
        policy = (1 - STEP_SIZE) * policy + STEP_SIZE * np.eye(actions)[q.argmax(-1)]
    return policy


def main():
    print(harness.machine("numpy"), end="\n\n")
    harness.print_row(
        ["batch x (states, actions)", "NumPy", "`run`", "ratio (required)"], header=True
    )
    met = True
    for sizes, required in REQUIRED.items():
        arrays = models.dense(np.random.default_rng(0), *sizes)
        algo, mdps = jt.CPI(step_size=STEP_SIZE), arrays.build(DISCOUNT)
        sides = {
            "numpy": partial(numpy_cpi, arrays.probs, arrays.rewards),
            "run": partial(jt.run, algo, mdps, jax.random.key(0), steps=STEPS),
        }
        np.testing.assert_allclose(sides["run"]().state.policy[:, 0], sides["numpy"](), atol=1e-9)
        times = harness.best_times(sides)
        ratio = times["numpy"] / times["run"]
        title = f"{sizes[0]:,} x {sizes[1:]}"
        harness.print_row(
            [title, *map(harness.duration, times.values()), f"{ratio:.1f}x ({required}x)"]
        )
        met &= ratio >= required
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
