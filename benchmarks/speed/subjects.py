"""What the survey's cases work on. A case asks for an input by the name of its parameter."""

import functools
import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import jaxrl_tab as jt
from benchmarks.speed import models, peers

STUDY = """steps = 20_000
records = 20
metrics = ["q_error"]
mdps = {family = "garnet", count = 60, num_states = 37, num_actions = 3, branching = 3}
algorithms.QLearning.step_size = [0.03, 0.1]
"""


class Model(NamedTuple):
    """A family of `models`, its arguments, a discount, and perhaps a change to make afterwards."""

    family: Callable[..., models.Arrays]
    sizes: tuple[int, ...]
    discount: float = 0.95
    change: Callable[[models.Arrays], models.Arrays] | None = None

    def __str__(self):
        batch, *sizes = (f"{size:,}" for size in self.sizes)
        change = f" {self.change.__name__}" if self.change else ""
        name = f"{self.family.__name__} {batch} × ({', '.join(sizes)}){change}, {self.discount}"
        return name.replace("_", " ")


class Subject:
    """The inputs of one case, each made once and before the clock starts."""

    def __init__(self, model, folder):
        self.model, self.folder, self.itself = model, folder, self
        self.batch, self.discount = (model.sizes[0], model.discount) if model else (1, None)

    def bind(self, function):
        """A call of `function` with the inputs that it names, which waits for its result."""
        wanted = inspect.signature(function).parameters.values()
        names = [x.name for x in wanted if x.default is x.empty and x.kind is not x.VAR_KEYWORD]
        inputs = {name: getattr(self, name) for name in names}
        return lambda: _ready(function(**inputs))

    def python(self, *words):
        """Run a fresh process, whose cache folder is empty the first time."""
        settings = os.environ | {"XDG_CACHE_HOME": str(self.folder)}
        options = {"env": settings, "cwd": self.folder, "stdout": subprocess.DEVNULL}
        subprocess.run([sys.executable, *words], check=True, **options)

    def command(self, *words):
        self.python("-m", "jaxrl_tab", *words)

    @functools.cached_property
    def arrays(self):
        arrays = self.model.family(np.random.default_rng(1), *self.model.sizes)
        return self.model.change(arrays) if self.model.change else arrays

    @functools.cached_property
    def mdp(self):
        return self.arrays.build(self.discount)

    @functools.cached_property
    def one(self):
        return self.mdp[0]

    @functools.cached_property
    def mdps(self):
        return list(self.mdp)

    @functools.cached_property
    def key(self):
        return jax.random.key(1)

    @functools.cached_property
    def policy(self):
        _, states, actions = self.arrays.rewards.shape
        return np.random.default_rng(2).dirichlet(np.full(actions, 4), states)

    @functools.cached_property
    def v(self):
        return self.arrays.rewards[0, :, 0]

    @functools.cached_property
    def frame(self):
        """The first member's outcomes, in random order."""
        next_states, probs, rewards = (x[0] for x in self.arrays)
        state, action, _ = np.indices(probs.shape).reshape(3, -1)
        columns = {"state": state, "action": action, "next_state": next_states.ravel()}
        columns |= {"probability": probs.ravel(), "reward": rewards[state, action]}
        return pd.DataFrame(columns).sample(frac=1, random_state=0)

    @functools.cached_property
    def ddp(self):
        return peers.quantecon_model(self.arrays, 0, self.discount)

    @functools.cached_property
    def csv(self):
        self.frame.to_csv(path := self.folder / "model.csv", index=False)
        return path

    @functools.cached_property
    def npz(self):
        jt.save(self.mdp, path := self.folder / "model.npz")
        return path

    @functools.cached_property
    def toml(self):
        (path := self.folder / "study.toml").write_text(STUDY)
        return path

    @functools.cached_property
    def log(self):
        return jt.simulate(self.one, self.policy, self.key, steps=100_000, seeds=5, horizon=20)

    @functools.cached_property
    def store(self):
        options = {"steps": 1000, "records": 50, "metrics": ["q_error"]}
        jt.sweep(jt.QLearning(), self.mdp, self.key, **options, store=self.folder / "done.zarr")
        return self.folder / "done.zarr"

    @functools.cached_property
    def curves(self):
        return jt.open_study(self.store)["q_error"].load()


def _ready(result):
    """Wait for JAX arrays, without reading a solution, whose `q` may be computed on first use."""
    return result if isinstance(result, jt.Solution) else jax.block_until_ready(result)
