"""Random families and named MDPs."""

from jaxrl_tab.envs import members
from jaxrl_tab.envs.families import deterministic, dirichlet, garnet, slippery_grid
from jaxrl_tab.envs.small import stay_switch

FAMILIES = {f.__name__: f for f in (garnet, dirichlet, deterministic, slippery_grid)}
NAMED = {f.__name__: f for f in (stay_switch,)}

__all__ = [
    "FAMILIES",
    "NAMED",
    "deterministic",
    "dirichlet",
    "garnet",
    "members",
    "slippery_grid",
    "stay_switch",
]
