"""Plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from jaxrl_tab.study.plot.graphs import graph
from jaxrl_tab.study.plot.grids import occupancy, policy, values
from jaxrl_tab.study.plot.metrics import curves, heatmap

__all__ = ["curves", "graph", "heatmap", "occupancy", "policy", "values"]
