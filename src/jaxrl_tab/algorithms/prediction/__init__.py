"""Learners of the values of a given policy."""
