"""Agents that learn a model, and agents that explore on purpose."""
