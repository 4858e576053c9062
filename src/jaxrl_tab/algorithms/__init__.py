"""Algorithms as pure steps on one MDP."""

from jaxrl_tab.algorithms import catalogue
from jaxrl_tab.algorithms.catalogue import *  # noqa: F403

BY_NAME = {name: x for name, x in sorted(vars(catalogue).items()) if isinstance(x, type)}
