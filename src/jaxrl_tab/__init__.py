"""Tabular reinforcement learning in JAX: certified solves, batched runs and checked theorems."""

from jaxrl_tab import engine, envs, ops
from jaxrl_tab.errors import InputError, ModelError, TooLargeError
from jaxrl_tab.io import *  # noqa: F403
from jaxrl_tab.mdp import MDP, Labels, Sampler, uniform_policy

__version__ = "0.1.0.dev0"

__all__ = [
    "MDP",
    "InputError",
    "Labels",
    "ModelError",
    "Sampler",
    "TooLargeError",
    "engine",
    "envs",
    "ops",
    "uniform_policy",
]
