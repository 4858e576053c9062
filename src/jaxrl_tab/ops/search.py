"""The default search for an optimal policy: cheap sweeps first, exact solves if those are slow."""

from typing import Any

from jax import Array

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.iteration import Iterate, StopRule, iterate
from jaxrl_tab.ops.linear import ChainSystem


def search(mdp: MDP, stop: StopRule, v: Array | None = None) -> Iterate:
    def propose(memory: Any, latest: Iterate) -> Any:
        backup = latest.backup
        return backup.v + ChainSystem.of(mdp.under(backup.policy)).solve(backup.residual), (), True

    return iterate(mdp, propose, (), stop, v)
