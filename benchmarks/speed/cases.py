"""The survey's table. Its sizes are awkward on purpose, and differ from the other benchmarks'."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np
import xarray as xr
from matplotlib import pyplot

import jaxrl_tab as jt
from benchmarks.speed import criteria
from benchmarks.speed import references as by
from benchmarks.speed.models import (
    closed_classes,
    dense,
    garnet,
    grid,
    maze,
    queue,
    repair,
    ring,
    river,
)
from benchmarks.speed.references import PEERS, TOL, backups, linear_solves, transitions
from benchmarks.speed.subjects import Model


class Case(NamedTuple):
    """A feature, its model, a call whose parameters name inputs of a `Subject`, and a reference."""

    feature: str
    model: Model | None
    call: Callable[..., Any]
    reference: Any

    @property
    def title(self):
        return f"{self.feature}: {self.model}" if self.model else self.feature


TINY = Model(dense, (100_000, 2, 2), 0.9)
SMALL = Model(garnet, (300, 23, 3, 3))
WIDE = Model(dense, (7, 61, 200))
MEDIUM = Model(garnet, (3, 777, 5, 3))
BIG = Model(garnet, (1, 50_021, 7, 3), 0.99)
GRID = Model(grid, (1, 83), 0.99)


def solving(*models, name="solve", reference=PEERS, **options):
    return [Case(name, x, lambda mdp: jt.solve(mdp, tol=TOL, **options), reference) for x in models]


def beside(peer_sides, field, name, *models, **options):
    reference = by.criterion(peer_sides, lambda mdp: getattr(jt.solve(mdp, **options), field))
    return solving(*models, name=name, reference=reference, **options)


def running(algo, model, steps, reference):
    """`algo` may be a function of a policy."""

    def call(mdp, policy, key):
        return jt.run(algo(policy) if callable(algo) else algo, mdp, key, steps=steps)

    name = type(algo(np.ones((1, 1))) if callable(algo) else algo).__name__
    return Case(f"run {name}, {steps:,} steps", model, call, reference(steps))


def pure(operator, model, second, reference):
    """An operator under `jit`, in float64, with the input named `second`."""
    compiled = jax.jit(operator)

    def call(one, policy, v):
        with jax.enable_x64(True):
            return compiled(one, *{"v": [v], "policy": [policy], "q": [policy], "": []}[second])

    return Case(f"ops.{operator.__name__}", model, call, reference)


def drawing(family, model, *sizes):
    def call(key, batch):
        return family(key, *sizes, batch=batch)

    return Case(f"envs.{family.__name__}", model, call, by.drawing)


def sweeping(name, algo, model, **options):
    """A sweep of three step sizes into a new store, beside the same calls of `run`."""
    sizes, options = (0.05, 0.1, 0.3), options | {"records": 20, "metrics": ["q_error"]}

    def sweep(mdp, key, folder):
        shutil.rmtree(store := folder / "new.zarr", ignore_errors=True)
        jt.sweep(algo(step_size=jt.grid(*sizes)), mdp, key, store=store, **options)

    def runs(mdp, key):
        return [jt.run(algo(step_size=x), mdp, key, **options) for x in sizes]

    return Case(f"sweep {name}", model, sweep, by.plain("`run`", runs))


def readme():
    """The README's first example, as far as its first result."""
    text = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    return re.search(r"```python\n(.*?^print\(.*?\n)", text, re.DOTALL | re.MULTILINE)[1]


def _chain(state, action):
    return [(0.5, (state + action + 1) % 20_011, 1.0), (0.5, state // 2, 0.0)]


def _sweep_anew(command, toml, folder):
    shutil.rmtree(folder / "new.zarr", ignore_errors=True)
    command("sweep", toml, "--store", "new.zarr")


def _drawn(ax):
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)


def _plain_curve(curves):
    _drawn(pyplot.subplots()[1].plot(curves.values.mean((0, 1, 2)))[0].axes)


def _bootstrap(curves):
    runs = curves.values.reshape(-1, curves.shape[-1])
    return (
        np.random.default_rng(0).multinomial(len(runs), np.ones(len(runs)) / len(runs), 2000) @ runs
    )


def _from_function():
    return jt.from_function(_chain, 0, 3, 0.9)


def _outcomes():
    return [_chain(state, action) for state in range(20_011) for action in range(3)]


def _taxi():
    return gymnasium.make("Taxi-v4")


def _from_gymnasium():
    return jt.from_gymnasium(_taxi(), 0.9)


def _from_toolbox(arrays):
    return jt.from_pymdptoolbox(arrays.probs[0].swapaxes(0, 1), arrays.rewards[0], 0.9)


def _load(npz):
    return dict(np.load(npz))


def _save(arrays, npz):
    np.savez(npz, *arrays)


def _filled(arrays):
    return np.ones((*arrays.rewards.shape, arrays.rewards.shape[1]))


def _fixed_point(one, policy):
    return jt.td_fixed_point(one, features=policy, policy=policy)


def _fit(log, key):
    return jt.fit(jt.QLearning(source=log), key, discount=0.9)


ENDING = {"discount": 1.0, "change": criteria.with_an_end}
GOAL = {"discount": 1.0, "change": criteria.with_a_goal}
PLANNERS = [jt.ValueIteration, jt.QValueIteration, jt.AnchoredValueIteration, jt.GaussSeidel]
PLANNERS += [jt.AndersonValueIteration, jt.MomentumValueIteration, jt.RankOneValueIteration]
EXACT = [jt.PolicyIteration, jt.API, jt.CPI, jt.PolicyGradient, jt.NaturalPolicyGradient]
LEARNERS = [jt.SARSA(), jt.ExpectedSARSA(), jt.DoubleQLearning(), jt.ActorCritic()]
LEARNERS += [jt.MonteCarloControl(horizon=30), jt.OptimisticQLearning(horizon=7)]
LEARNERS += [lambda pi: jt.TD(policy=pi), lambda pi: jt.MonteCarlo(policy=pi, horizon=30)]
AGENTS = [jt.PSRL(), jt.UCRL2(), jt.UCBVI(horizon=7), jt.RMax(), jt.CertaintyEquivalence()]
ONE = Model(garnet, (1, 23, 3, 3))
FEW = Model(garnet, (30, 23, 3, 3))

PARTS = {
    "solve": solving(
        Model(dense, (1, 2, 1), 0.5),
        TINY,
        WIDE,
        Model(dense, (1, 1500, 3), 0.9999),
        Model(dense, (700, 47, 1), 0.999),
        Model(garnet, (30_000, 7, 3, 2), 0.9999),
        Model(garnet, (1, 300, 5, 2), 0.999),
        Model(garnet, (2, 1100, 200, 3), 0.99),
        Model(garnet, (9, 2003, 3, 50), 0.9),
        Model(garnet, (1, 70_001, 3, 1), 0.9999),
        BIG,
        Model(grid, (1, 23), 0.9999),
        Model(grid, (1, 150), 0.999),
        Model(maze, (1, 13), 0.95),
        Model(maze, (1, 230), 0.99),
        Model(maze, (1, 110), 0.9999),
        Model(ring, (1, 331), 0.999),
        Model(ring, (1, 70_001), 0.999),
        Model(queue, (11, 501), 0.999),
        Model(river, (1, 6001), 0.999),
        Model(repair, (1, 30_011), 0.9999),
        Model(closed_classes, (3, 1200), 0.999),
    ),
    "large": solving(
        Model(garnet, (1, 10**6, 2, 3), 0.999),
        Model(grid, (1, 1000), 0.95),
        Model(ring, (1, 10**6), 0.999),
    ),
    "criteria": [
        *beside(
            criteria.horizon_peers,
            "v",
            "horizon",
            TINY._replace(discount=0.99),
            WIDE._replace(discount=0.99),
            BIG,
            horizon=criteria.STEPS,
        ),
        *beside(
            criteria.total_peers,
            "v",
            "total",
            *(x._replace(**ENDING) for x in (SMALL, WIDE)),
            Model(grid, (1, 83), **GOAL),
        ),
        *beside(criteria.average_peers, "gain", "average", TINY, WIDE, BIG, criterion="average"),
        *solving(
            Model(garnet, (3, 777, 5, 3), **GOAL),
            Model(queue, (1, 501), **GOAL),
            name="total",
            reference=backups(100),
        ),
        *solving(
            Model(ring, (1, 7001)), name="average", reference=backups(100), criterion="average"
        ),
        *solving(MEDIUM, name="soft", reference=backups(20), temperature=0.1),
        *solving(MEDIUM, name="method=pi", reference=linear_solves(5), method="pi"),
    ],
    "functions": [
        *(Case("evaluate", x, jt.evaluate, backups(20)) for x in (TINY, WIDE, BIG)),
        Case("evaluate", GRID, jt.evaluate, backups(1000)),
        *(Case("MDP", x, lambda arrays: arrays.build(0.9), by.copying) for x in (TINY, WIDE, BIG)),
        Case("stack", Model(garnet, (300, 777, 5, 3)), jt.stack, by.copying),
        Case("to_dense", MEDIUM, lambda mdp: mdp.to_dense(), by.plain("np.ones", _filled)),
        drawing(jt.envs.garnet, BIG, 50_021, 7, 3),
        drawing(jt.envs.dirichlet, TINY, 2, 2),
        drawing(jt.envs.slippery_grid, Model(grid, (9, 83)), 83),
        pure(jt.ops.bellman, BIG, "v", backups(1)),
        pure(jt.ops.greedy, BIG, "q", backups(1)),
        pure(jt.ops.policy_values, GRID, "policy", backups(1000)),
        pure(jt.ops.occupancy, BIG, "policy", backups(20)),
        pure(jt.ops.optimal_values, BIG, "", backups(20)),
        Case("stationary_distribution", GRID, jt.stationary_distribution, backups(1000)),
        Case("mismatch_coefficient", SMALL, jt.mismatch_coefficient, linear_solves(5)),
        Case("action_gaps", BIG, jt.action_gaps, backups(20)),
        Case("bias_span", SMALL, jt.bias_span, backups(20)),
        Case("diameter", Model(garnet, (1, 401, 3, 3)), jt.diameter, backups(401 * 20)),
        Case("diameter", Model(dense, (1, 150, 3)), jt.diameter, backups(150 * 20)),
        Case("td_fixed_point", Model(garnet, (1, 777, 5, 3)), _fixed_point, linear_solves(1)),
        Case("simulate", SMALL, partial(jt.simulate, steps=10_000), transitions(10_000)),
        Case("fit", ONE, _fit, transitions(500_000)),
        Case("off_policy_value", ONE, jt.off_policy_value, transitions(500_000)),
    ],
    "files": [
        *(Case("load CSV", x, lambda csv: jt.load(csv, 0.9), by.reading) for x in (ONE, BIG)),
        Case("save CSV", GRID, lambda one, folder: jt.save(one, folder / "m.csv"), by.writing),
        Case("load npz", BIG, lambda npz: jt.load(npz), by.plain("np.load", _load)),
        Case("save npz", BIG, lambda mdp, npz: jt.save(mdp, npz), by.plain("np.savez", _save)),
        Case("from_pandas", BIG, jt.from_pandas, by.listing),
        Case("from_quantecon", BIG, jt.from_quantecon, by.listing),
        Case("from_pymdptoolbox", Model(dense, (1, 300, 17)), _from_toolbox, by.copying),
        Case("from_function", None, _from_function, by.plain("calling it", _outcomes)),
        Case("from_gymnasium", None, _from_gymnasium, by.plain("gymnasium.make", _taxi)),
    ],
    "run": [
        *(
            running(jt.QLearning(), x, n, partial(transitions, is_peer=True))
            for x, n in ((TINY, 100), (SMALL, 30_000), (WIDE, 300_000), (BIG, 3_000_000))
        ),
        *(running(x, m, 300_000, transitions) for x, m in zip(LEARNERS, cycle([FEW, MEDIUM]))),
        running(lambda pi: jt.LSTD(policy=pi, function=jt.Linear(pi)), FEW, 30_000, transitions),
        *(running(x, FEW, 10_000, transitions) for x in (*AGENTS, jt.DynaQ())),
        running(jt.REINFORCE(), FEW, 100, lambda steps: transitions(steps * 1000)),
        *(running(x(), m, 50, backups) for x, m in zip(PLANNERS, cycle([BIG, TINY, WIDE, SMALL]))),
        *(
            running(x(), MEDIUM, 50, backups)
            for x in (jt.ModifiedPolicyIteration, jt.PolicyEvaluation)
        ),
        *(
            running(x(), m, 10, linear_solves)
            for x, m in zip((*EXACT, jt.MirrorAscent), cycle([SMALL, MEDIUM, WIDE]))
        ),
    ],
    "studies": [
        sweeping("Q-learning", jt.QLearning, SMALL, steps=30_000, seeds=3),
        sweeping("CPI", jt.CPI, TINY, steps=20),
        Case(
            "open_study",
            SMALL,
            lambda store: jt.open_study(store).load(),
            by.plain(
                "xarray", lambda store: xr.open_zarr(store, consolidated=False, chunks=None).load()
            ),
        ),
        Case(
            "stats.band",
            SMALL,
            lambda curves: jt.stats.band(curves),
            by.plain("2,000 resampled means", _bootstrap),
        ),
        Case(
            "plot.curves",
            SMALL,
            lambda curves: _drawn(jt.plot.curves(curves)),
            by.plain("one Matplotlib line", _plain_curve),
        ),
    ],
    "commands": [
        Case(
            "import jaxrl_tab", None, lambda python: python("-c", "import jaxrl_tab"), by.starting
        ),
        Case("README, first result", None, lambda python: python("-c", readme()), by.starting),
        Case(
            "jaxrl-tab solve CSV",
            FEW,
            lambda command, csv: command("solve", csv, "--discount=0.9"),
            by.starting,
        ),
        Case(
            "jaxrl-tab solve CSV",
            BIG,
            lambda command, csv: command("solve", csv, "--discount=0.99"),
            by.starting,
        ),
        Case(
            "jaxrl-tab solve Taxi, 0.99",
            None,
            lambda command: command("solve", "gym:Taxi-v4", "--discount=0.99"),
            by.starting,
        ),
        Case(
            "jaxrl-tab solve FrozenLake, 1",
            None,
            lambda command: command("solve", "gym:FrozenLake8x8-v1", "--discount=1"),
            by.starting,
        ),
        Case("jaxrl-tab sweep", None, _sweep_anew, by.starting),
        Case(
            "jaxrl-tab plot",
            FEW,
            lambda command, store: command("plot", store, "--out=curves.png"),
            by.starting,
        ),
        Case(
            "jaxrl-tab verify pi-rate",
            None,
            lambda command: command("verify", "--quick", "pi-rate"),
            by.starting,
        ),
    ],
}
