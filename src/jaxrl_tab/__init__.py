"""Tabular reinforcement learning in JAX: certified solves, batched runs and checked theorems."""

from jaxrl_tab import claims, engine, envs, ops
from jaxrl_tab.algorithms import (
    CPI,
    AnchoredValueIteration,
    AndersonValueIteration,
    GaussSeidel,
    ModifiedPolicyIteration,
    MomentumValueIteration,
    PolicyEvaluation,
    PolicyIteration,
    QValueIteration,
    RankOneValueIteration,
    ValueIteration,
    features,
)
from jaxrl_tab.algorithms.grid import grid
from jaxrl_tab.analysis import (
    action_gaps,
    bias_span,
    diameter,
    mismatch_coefficient,
    stationary_distribution,
)
from jaxrl_tab.errors import InputError, ModelError, TooLargeError
from jaxrl_tab.io import (
    from_function,
    from_gymnasium,
    from_pandas,
    from_pymdptoolbox,
    from_quantecon,
    load,
    save,
    to_gymnasium,
)
from jaxrl_tab.mdp import MDP, Labels, Sampler, stack, uniform_policy
from jaxrl_tab.running import RunResult, Trajectories, run, simulate
from jaxrl_tab.solving import ConvergenceError, Solution, evaluate, solve

__version__ = "0.1.0.dev0"

__all__ = [
    "CPI",
    "MDP",
    "AnchoredValueIteration",
    "AndersonValueIteration",
    "ConvergenceError",
    "GaussSeidel",
    "InputError",
    "Labels",
    "ModelError",
    "ModifiedPolicyIteration",
    "MomentumValueIteration",
    "PolicyEvaluation",
    "PolicyIteration",
    "QValueIteration",
    "RankOneValueIteration",
    "RunResult",
    "Sampler",
    "Solution",
    "TooLargeError",
    "Trajectories",
    "ValueIteration",
    "action_gaps",
    "bias_span",
    "claims",
    "diameter",
    "engine",
    "envs",
    "evaluate",
    "features",
    "from_function",
    "from_gymnasium",
    "from_pandas",
    "from_pymdptoolbox",
    "from_quantecon",
    "grid",
    "load",
    "mismatch_coefficient",
    "ops",
    "run",
    "save",
    "simulate",
    "solve",
    "stack",
    "stationary_distribution",
    "to_gymnasium",
    "uniform_policy",
]
