"""Random families and named MDPs.

`FAMILIES` and `NAMED` map names to functions. A family takes a key and sizes. A named MDP needs no
arguments, and its defaults are the published set-up.
"""

from collections.abc import Callable

from jaxrl_tab.envs import members
from jaxrl_tab.envs.chains import forest, gambler, random_walk, river_swim
from jaxrl_tab.envs.families import deterministic, dirichlet, garnet, slippery_grid
from jaxrl_tab.envs.grids import (
    cliff_walking,
    corner_gridworld,
    four_rooms,
    gridworld,
    jump_gridworld,
)
from jaxrl_tab.envs.needles import combination_lock, deep_sea
from jaxrl_tab.envs.rental import jacks_car_rental
from jaxrl_tab.envs.small import baird, baird_setup, maximization_bias, puterman, stay_switch
from jaxrl_tab.mdp import MDP


def _by_name(*functions: Callable[..., MDP]) -> dict[str, Callable[..., MDP]]:
    return {function.__name__: function for function in functions}


FAMILIES = _by_name(deterministic, dirichlet, garnet, slippery_grid)
NAMED = _by_name(
    baird,
    cliff_walking,
    combination_lock,
    corner_gridworld,
    deep_sea,
    forest,
    four_rooms,
    gambler,
    jacks_car_rental,
    jump_gridworld,
    maximization_bias,
    puterman,
    random_walk,
    river_swim,
    stay_switch,
)

__all__ = [
    "FAMILIES",
    "NAMED",
    "baird",
    "baird_setup",
    "cliff_walking",
    "combination_lock",
    "corner_gridworld",
    "deep_sea",
    "deterministic",
    "dirichlet",
    "forest",
    "four_rooms",
    "gambler",
    "garnet",
    "gridworld",
    "jacks_car_rental",
    "jump_gridworld",
    "maximization_bias",
    "members",
    "puterman",
    "random_walk",
    "river_swim",
    "slippery_grid",
    "stay_switch",
]
