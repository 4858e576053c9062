"""Algorithms as pure steps on one MDP."""

from jaxrl_tab.algorithms.conservative.cpi import CPI
from jaxrl_tab.algorithms.planning.anchored import AnchoredValueIteration
from jaxrl_tab.algorithms.planning.anderson import AndersonValueIteration
from jaxrl_tab.algorithms.planning.gauss_seidel import GaussSeidel
from jaxrl_tab.algorithms.planning.modified_policy_iteration import ModifiedPolicyIteration
from jaxrl_tab.algorithms.planning.momentum import MomentumValueIteration
from jaxrl_tab.algorithms.planning.policy_evaluation import PolicyEvaluation
from jaxrl_tab.algorithms.planning.policy_iteration import PolicyIteration
from jaxrl_tab.algorithms.planning.rank_one import RankOneValueIteration
from jaxrl_tab.algorithms.planning.value_iteration import QValueIteration, ValueIteration

__all__ = [
    "CPI",
    "AnchoredValueIteration",
    "AndersonValueIteration",
    "GaussSeidel",
    "ModifiedPolicyIteration",
    "MomentumValueIteration",
    "PolicyEvaluation",
    "PolicyIteration",
    "QValueIteration",
    "RankOneValueIteration",
    "ValueIteration",
]
