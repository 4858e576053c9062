"""What every plot needs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.model import checked_model
from jaxrl_tab.mdp.policies import probabilities, single_policy
from jaxrl_tab.precision import float64

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def text(value: Any) -> str:
    """A label that matplotlib shows as it is, without reading it as a formula."""
    return f"{value:g}" if isinstance(value, float) else str(value).replace("$", r"\$")


def one_model(mdp: Any) -> MDP:
    """`mdp`, unless it is a batch or no model."""
    checked_model(mdp).require_single("a plot")
    return checked_model(mdp)


def per_state(mdp: MDP, array: Any) -> Any:
    """`array`, which must have one number for each state."""
    array = np.asarray(array, float)
    if array.shape != (mdp.num_states,):
        raise InputError(
            f"expected one number for each of {mdp.num_states} states, not shape {array.shape}"
        )
    return array


def chances(mdp: MDP, policy: Any) -> Any:
    """A checked policy as probabilities `[s, a]`."""
    with float64():
        return np.asarray(probabilities(mdp, single_policy(mdp, policy, "a plot")[0]))
