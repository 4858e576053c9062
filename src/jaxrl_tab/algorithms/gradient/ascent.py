"""One step of an Optax optimiser up a gradient in a policy's parameters."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.algorithms.base import Algorithm
from jaxrl_tab.algorithms.optimizers import Optimized


class Ascent(Optimized, Algorithm):
    """For parameters `[s, a]`, in which -inf is a logit that never changes."""

    def first_memory(self, params: Array) -> Any:
        """The optimiser's state."""
        return self.transformation().init(_finite(params))

    def ascent(self, params: Array, memory: Any, gradient: Array) -> tuple[Array, Any]:
        """What to add to the parameters, and the optimiser's next state."""
        change, memory = self.transformation().update(-gradient, memory, _finite(params))
        return change.astype(params.dtype), memory


def _finite(params: Array) -> Array:
    return jnp.where(params == -jnp.inf, 0, params)
