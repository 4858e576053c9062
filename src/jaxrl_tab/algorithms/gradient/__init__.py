"""Policy gradient methods, and their gradients as pure functions."""

from jaxrl_tab.algorithms.gradient.objective import direct_gradient, softmax_gradient

__all__ = ["direct_gradient", "softmax_gradient"]
