"""Studies: `sweep`, its store and its clusters, and the statistics and plots of its results."""

from jaxrl_tab.study import plot, stats
from jaxrl_tab.study.families import family
from jaxrl_tab.study.store import open_study
from jaxrl_tab.study.sweeping import SweepError, sweep
from jaxrl_tab.study.toml import read_study

__all__ = ["SweepError", "family", "open_study", "plot", "read_study", "stats", "sweep"]
