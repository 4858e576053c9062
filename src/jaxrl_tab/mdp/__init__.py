"""The MDP pytree, its two transition layouts, validation and sampling."""

from jaxrl_tab.mdp.labels import Labels
from jaxrl_tab.mdp.model import MDP
from jaxrl_tab.mdp.policies import uniform_policy
from jaxrl_tab.mdp.sampling import Sample, Sampler
from jaxrl_tab.mdp.stacking import stack

__all__ = ["MDP", "Labels", "Sample", "Sampler", "stack", "uniform_policy"]
