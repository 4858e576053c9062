"""CPI, its labels and policy gradient through `jt.run`, beside NumPy and Numba.

python -m benchmarks.speed.policy_optimization [exact] [labels] [methods]
"""

import sys
from functools import partial

import jax
import numpy as np

import jaxrl_tab as jt
from benchmarks.speed import harness, models, policy_baselines
from jaxrl_tab.algorithms.conservative import Exact, LeastSquares, Sampled, Trained

KEY, DISCOUNT, STEPS = jax.random.key(0), 0.9, 100


def _arrays(family, *sizes):
    return getattr(models, family)(np.random.default_rng(0), *sizes)


def exact():
    """100 iterations on dense models. True if the required ratios are met."""
    harness.print_row(["", "batch x (states, actions)", "NumPy", "`run`", "ratio"], header=True)
    cpi = jt.CPI(step_size=0.1), partial(policy_baselines.mixed, 0.1)
    natural = jt.NaturalPolicyGradient(step_size=0.01), partial(policy_baselines.tilted, 0.1)
    met = True
    for (algo, improve), sizes, required in (
        (cpi, (2048, 10, 4), 4),
        (cpi, (256, 50, 5), 1.3),
        (natural, (2048, 10, 4), 1),
    ):
        arrays = _arrays("dense", *sizes)
        sides = {
            "numpy": partial(
                policy_baselines.numpy_iterations, *arrays[1:], DISCOUNT, STEPS, improve
            ),
            "run": partial(jt.run, algo, arrays.build(DISCOUNT), KEY, steps=STEPS),
        }
        np.testing.assert_allclose(sides["run"]().state.policy[:, 0], sides["numpy"](), atol=1e-9)
        times = harness.best_times(sides)
        ratio = times["numpy"] / times["run"]
        title = [type(algo).__name__, f"{sizes[0]:,} x {sizes[1:]}"]
        harness.print_row([*title, *map(harness.duration, times.values()), f"{ratio:.1f}x"])
        met &= ratio >= required
    return met


def labels():
    """Roll in, roll out and average, for the uniform policy. True if never slower than Numba."""
    heads = ["models", "discount", "labels each", "Numba", "`run`", "ratio", "first call"]
    harness.print_row(heads, header=True)
    met = True
    for family, sizes, discount, samples in (
        ("garnet", (256, 50, 4), 0.9, 1000),
        ("garnet", (32, 50, 4), 0.99, 1000),
        ("garnet", (8, 1000, 4), 0.9, 50_000),
        ("dense", (256, 10, 4), 0.9, 1000),
    ):
        arrays = _arrays(family, *sizes)
        next_states = np.arange(sizes[1]) if arrays.next_states is None else arrays.next_states
        tables = (
            np.broadcast_to(next_states, arrays.probs.shape).astype(np.int32, order="C"),
            arrays.probs.cumsum(-1),
            arrays.rewards,
            np.full(sizes, 1 / sizes[2]).cumsum(-1),
        )
        algo = jt.API(estimator=Sampled(samples=samples, labels="roll_out"))
        sides = {
            "numba": partial(policy_baselines.numba_labels, *tables, discount, samples),
            "run": partial(jt.run, algo, arrays.build(discount), KEY, steps=0),
        }
        first = harness.seconds(sides["run"])
        (means, taken), state = sides["numba"](), sides["run"]().state
        np.testing.assert_allclose(state.q.mean(), means.mean(), rtol=0.05)
        times = harness.best_times(sides)
        rates = taken.sum() / times["numba"], state.transitions.sum() / times["run"]
        cells = [f"{family} {sizes[0]} x {sizes[1:]}", discount, f"{samples:,}"]
        cells += [f"{rate / 1e6:.0f} M/s" for rate in rates]
        harness.print_row([*cells, f"{rates[1] / rates[0]:.1f}x", harness.duration(first)])
        met &= rates[1] >= rates[0]
    return met


def methods():
    """The time of one step of each of the others, on 64 Garnets (50, 4)."""
    harness.print_row(["", "a step", "first call"], header=True)
    mdps, features = _arrays("garnet", 64, 50, 4).build(DISCOUNT), jt.features.random(KEY, 50, 8)
    sampled = partial(Sampled, samples=1000)
    linear = Trained(model=lambda weights: features @ weights, params=np.zeros((8, 4)))
    for name, algo, steps in (
        ("CPI, safe step", jt.CPI(step_size="safe"), 20),
        ("CPI, line search", jt.CPI(), 2),
        ("API, noisy", jt.API(estimator=Exact(noise=0.1)), 20),
        ("CPI, roll-outs", jt.CPI(estimator=sampled(regressor=LeastSquares(features=features))), 4),
        ("CPI, roll-outs, Optax", jt.CPI(estimator=sampled(regressor=linear)), 4),
        ("fitted Q-iteration", jt.API(estimator=sampled(labels="optimality")), 4),
        ("softmax gradient", jt.PolicyGradient(), 20),
        ("projected gradient", jt.PolicyGradient(parameterization="direct"), 20),
        ("mirror ascent", jt.MirrorAscent(), 20),
        ("REINFORCE", jt.REINFORCE(), 20),
        ("actor-critic", jt.ActorCritic(), 50_000),
    ):
        call = partial(jt.run, algo, mdps, KEY, steps=steps)
        first, warm = harness.seconds(call), harness.best_times({name: call}, rounds=1)[name]
        harness.print_row([name, *map(harness.duration, (warm / steps / 64, first))])
    return True


def main():
    print(harness.machine("numpy", "numba"))
    met = True
    for name, table in {"exact": exact, "labels": labels, "methods": methods}.items():
        if name in (sys.argv[1:] or [name]):
            print()
            met &= table()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
