"""Learners of a good policy, through its action values."""
