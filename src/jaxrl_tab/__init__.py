"""Tabular reinforcement learning in JAX: certified solves, batched runs and checked theorems."""

from jaxrl_tab import claims, engine, envs, ops
from jaxrl_tab.algorithms import *  # noqa: F403
from jaxrl_tab.analysis import *  # noqa: F403
from jaxrl_tab.errors import InputError, ModelError, TooLargeError
from jaxrl_tab.io import *  # noqa: F403
from jaxrl_tab.mdp import MDP, Labels, Sampler, stack, uniform_policy
from jaxrl_tab.running import RunResult, Trajectories, run, simulate
from jaxrl_tab.solving import ConvergenceError, Solution, evaluate, solve

__version__ = "0.1.0.dev0"

__all__ = [
    "MDP",
    "ConvergenceError",
    "InputError",
    "Labels",
    "ModelError",
    "RunResult",
    "Sampler",
    "Solution",
    "TooLargeError",
    "Trajectories",
    "claims",
    "engine",
    "envs",
    "evaluate",
    "ops",
    "run",
    "simulate",
    "solve",
    "stack",
    "uniform_policy",
]
