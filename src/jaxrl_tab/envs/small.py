"""Small MDPs whose values are known in closed form."""

from typing import Any

from jaxrl_tab.envs.arguments import numbers
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.checks import Checker
from jaxrl_tab.mdp.validation import common_batch


def stay_switch(p1: Any = 0.9, p2: Any = 0.9, discount: Any = 0.9, *, dtype: Any = None) -> MDP:
    """Two states, of which state 0 pays 1; action 0 is to stay, and action 1, to switch, costs 1/2.

    Both actions are sure in state 0. In state 1 staying works with probability `p1` and switching
    with `p2`, and switching is optimal if and only if `discount * (3 * p1 + 2 * p2 - 2) >= 1`.
    Arrays for `p1`, `p2` and `discount` broadcast to a batch.
    """
    check = Checker(p1, p2, discount)
    p1, p2 = numbers("p1", p1, 0, 1), numbers("p2", p2, 0, 1)
    shapes = {"p1": p1.shape, "p2": p2.shape, "discount": check.array("discount", discount).shape}
    xp, batch = check.xp, common_batch(shapes)
    entries = [xp.broadcast_to(p, batch) for p in (1, 0, 0, 1, 1 - p1, p1, p2, 1 - p2)]
    P = xp.stack(entries, -1).reshape(*batch, 2, 2, 2)
    R = xp.broadcast_to(xp.asarray([[1, 0.5], [0, -0.5]]), (*batch, 2, 2))
    return MDP.from_dense(P, R, discount, dtype=dtype)
