"""Runs JAX code over fractions, and over intervals where a result is irrational."""

from jaxrl_tab.claims.exact.interpreter import Program
from jaxrl_tab.claims.exact.numbers import UndecidedError

__all__ = ["Program", "UndecidedError"]
