"""Planners: steps that read the model and draw nothing."""
