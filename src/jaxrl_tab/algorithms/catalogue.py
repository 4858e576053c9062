"""Every algorithm. One import here lists it in `jaxrl_tab`, study files and the contract suite."""

from jaxrl_tab.algorithms.conservative.cpi import API as API
from jaxrl_tab.algorithms.conservative.cpi import CPI as CPI
from jaxrl_tab.algorithms.control.monte_carlo import MonteCarloControl as MonteCarloControl
from jaxrl_tab.algorithms.control.q_learning import DoubleQLearning as DoubleQLearning
from jaxrl_tab.algorithms.control.q_learning import QLearning as QLearning
from jaxrl_tab.algorithms.control.sarsa import SARSA as SARSA
from jaxrl_tab.algorithms.control.sarsa import ExpectedSARSA as ExpectedSARSA
from jaxrl_tab.algorithms.exploration.bonuses import UCBVI as UCBVI
from jaxrl_tab.algorithms.exploration.bonuses import OptimisticQLearning as OptimisticQLearning
from jaxrl_tab.algorithms.exploration.certainty import CertaintyEquivalence as CertaintyEquivalence
from jaxrl_tab.algorithms.exploration.dyna import DynaQ as DynaQ
from jaxrl_tab.algorithms.exploration.psrl import PSRL as PSRL
from jaxrl_tab.algorithms.exploration.rmax import RMax as RMax
from jaxrl_tab.algorithms.exploration.ucrl2 import UCRL2 as UCRL2
from jaxrl_tab.algorithms.gradient.actor_critic import ActorCritic as ActorCritic
from jaxrl_tab.algorithms.gradient.exact import MirrorAscent as MirrorAscent
from jaxrl_tab.algorithms.gradient.exact import NaturalPolicyGradient as NaturalPolicyGradient
from jaxrl_tab.algorithms.gradient.exact import PolicyGradient as PolicyGradient
from jaxrl_tab.algorithms.gradient.reinforce import REINFORCE as REINFORCE
from jaxrl_tab.algorithms.planning.anchored import AnchoredValueIteration as AnchoredValueIteration
from jaxrl_tab.algorithms.planning.anderson import AndersonValueIteration as AndersonValueIteration
from jaxrl_tab.algorithms.planning.gauss_seidel import GaussSeidel as GaussSeidel
from jaxrl_tab.algorithms.planning.modified_policy_iteration import (
    ModifiedPolicyIteration as ModifiedPolicyIteration,
)
from jaxrl_tab.algorithms.planning.momentum import MomentumValueIteration as MomentumValueIteration
from jaxrl_tab.algorithms.planning.policy_evaluation import PolicyEvaluation as PolicyEvaluation
from jaxrl_tab.algorithms.planning.policy_iteration import PolicyIteration as PolicyIteration
from jaxrl_tab.algorithms.planning.rank_one import RankOneValueIteration as RankOneValueIteration
from jaxrl_tab.algorithms.planning.value_iteration import QValueIteration as QValueIteration
from jaxrl_tab.algorithms.planning.value_iteration import ValueIteration as ValueIteration
from jaxrl_tab.algorithms.prediction.lstd import LSTD as LSTD
from jaxrl_tab.algorithms.prediction.monte_carlo import MonteCarlo as MonteCarlo
from jaxrl_tab.algorithms.prediction.td import TD as TD
