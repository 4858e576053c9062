"""The front door for algorithms: `run` and its metrics."""

from jaxrl_tab.running.run import RunResult, run

__all__ = ["RunResult", "run"]
