"""The front door for algorithms: `run` and its metrics, and `simulate`."""

from jaxrl_tab.running.offline import OffPolicyEstimate, fit, off_policy_value
from jaxrl_tab.running.run import RunResult, run
from jaxrl_tab.running.simulation import Trajectories, simulate

__all__ = [
    "OffPolicyEstimate",
    "RunResult",
    "Trajectories",
    "fit",
    "off_policy_value",
    "run",
    "simulate",
]
