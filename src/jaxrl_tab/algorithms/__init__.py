"""Algorithms as pure steps on one MDP."""

from jaxrl_tab.algorithms.conservative.cpi import API, CPI
from jaxrl_tab.algorithms.control.monte_carlo import MonteCarloControl
from jaxrl_tab.algorithms.control.q_learning import DoubleQLearning, QLearning
from jaxrl_tab.algorithms.control.sarsa import SARSA, ExpectedSARSA
from jaxrl_tab.algorithms.exploration.bonuses import UCBVI, OptimisticQLearning
from jaxrl_tab.algorithms.exploration.certainty import CertaintyEquivalence
from jaxrl_tab.algorithms.exploration.dyna import DynaQ
from jaxrl_tab.algorithms.exploration.psrl import PSRL
from jaxrl_tab.algorithms.exploration.rmax import RMax
from jaxrl_tab.algorithms.exploration.ucrl2 import UCRL2
from jaxrl_tab.algorithms.gradient.actor_critic import ActorCritic
from jaxrl_tab.algorithms.gradient.exact import MirrorAscent, NaturalPolicyGradient, PolicyGradient
from jaxrl_tab.algorithms.gradient.reinforce import REINFORCE
from jaxrl_tab.algorithms.planning.anchored import AnchoredValueIteration
from jaxrl_tab.algorithms.planning.anderson import AndersonValueIteration
from jaxrl_tab.algorithms.planning.gauss_seidel import GaussSeidel
from jaxrl_tab.algorithms.planning.modified_policy_iteration import ModifiedPolicyIteration
from jaxrl_tab.algorithms.planning.momentum import MomentumValueIteration
from jaxrl_tab.algorithms.planning.policy_evaluation import PolicyEvaluation
from jaxrl_tab.algorithms.planning.policy_iteration import PolicyIteration
from jaxrl_tab.algorithms.planning.rank_one import RankOneValueIteration
from jaxrl_tab.algorithms.planning.value_iteration import QValueIteration, ValueIteration
from jaxrl_tab.algorithms.prediction.lstd import LSTD
from jaxrl_tab.algorithms.prediction.monte_carlo import MonteCarlo
from jaxrl_tab.algorithms.prediction.td import TD

__all__ = [
    "API",
    "CPI",
    "LSTD",
    "PSRL",
    "REINFORCE",
    "SARSA",
    "TD",
    "UCBVI",
    "UCRL2",
    "ActorCritic",
    "AnchoredValueIteration",
    "AndersonValueIteration",
    "CertaintyEquivalence",
    "DoubleQLearning",
    "DynaQ",
    "ExpectedSARSA",
    "GaussSeidel",
    "MirrorAscent",
    "ModifiedPolicyIteration",
    "MomentumValueIteration",
    "MonteCarlo",
    "MonteCarloControl",
    "NaturalPolicyGradient",
    "OptimisticQLearning",
    "PolicyEvaluation",
    "PolicyGradient",
    "PolicyIteration",
    "QLearning",
    "QValueIteration",
    "RMax",
    "RankOneValueIteration",
    "ValueIteration",
]
