"""The front door for algorithms: `run` and its metrics, and `simulate`."""

from jaxrl_tab.running.run import RunResult, run
from jaxrl_tab.running.simulation import Trajectories, simulate

__all__ = ["RunResult", "Trajectories", "run", "simulate"]
