"""Tabular reinforcement learning in JAX: certified solves, batched runs and checked theorems."""

from jaxrl_tab import claims, engine, envs, ops
from jaxrl_tab.algorithms import (
    CPI,
    LSTD,
    SARSA,
    TD,
    AnchoredValueIteration,
    AndersonValueIteration,
    DoubleQLearning,
    ExpectedSARSA,
    GaussSeidel,
    ModifiedPolicyIteration,
    MomentumValueIteration,
    MonteCarlo,
    MonteCarloControl,
    PolicyEvaluation,
    PolicyIteration,
    QLearning,
    QValueIteration,
    RankOneValueIteration,
    ValueIteration,
    features,
)
from jaxrl_tab.algorithms.grid import grid
from jaxrl_tab.algorithms.learning.base import Learner
from jaxrl_tab.algorithms.learning.experience import Luck, Task, Transition
from jaxrl_tab.algorithms.learning.fixed_points import td_fixed_point
from jaxrl_tab.algorithms.learning.functions import Linear, Network
from jaxrl_tab.algorithms.learning.log import Log
from jaxrl_tab.algorithms.learning.rates import Schedule, VisitPower
from jaxrl_tab.algorithms.learning.ring import Replay
from jaxrl_tab.algorithms.learning.tallies import Tally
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
    "LSTD",
    "MDP",
    "SARSA",
    "TD",
    "AnchoredValueIteration",
    "AndersonValueIteration",
    "ConvergenceError",
    "DoubleQLearning",
    "ExpectedSARSA",
    "GaussSeidel",
    "InputError",
    "Labels",
    "Learner",
    "Linear",
    "Log",
    "Luck",
    "ModelError",
    "ModifiedPolicyIteration",
    "MomentumValueIteration",
    "MonteCarlo",
    "MonteCarloControl",
    "Network",
    "PolicyEvaluation",
    "PolicyIteration",
    "QLearning",
    "QValueIteration",
    "RankOneValueIteration",
    "Replay",
    "RunResult",
    "Sampler",
    "Schedule",
    "Solution",
    "Tally",
    "Task",
    "TooLargeError",
    "Trajectories",
    "Transition",
    "ValueIteration",
    "VisitPower",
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
    "td_fixed_point",
    "to_gymnasium",
    "uniform_policy",
]
