"""Step sizes that may be schedules, and Optax optimisers as hyper-parameters."""

from typing import Any, ClassVar

import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_tab.algorithms.component import LARGEST, Component
from jaxrl_tab.algorithms.learning.rates import Schedule, check_rate


def _schedule(step_size: Any) -> Any:
    return step_size.function if isinstance(step_size, Schedule) else step_size


def scheduled(step_size: Any, iteration: Array, dtype: Any) -> Array:
    """A number, or what a schedule gives for the iteration 0, 1, ..."""
    given = _schedule(step_size)
    return jnp.asarray(given(iteration) if callable(given) else given, dtype)


class Optimized(Component):
    """For a class with the field `step_size` and the static field `optimizer`.

    `optimizer` is a function of the step size, such as `optax.adam`, so that the step size can be
    swept; or else a finished transformation, which has a step size of its own.
    """

    optimizer: Any
    step_size: Any
    default_step_size: ClassVar[float | None]

    def __post_init__(self) -> None:
        given = self.optimizer
        super().__post_init__()
        if isinstance(given, optax.GradientTransformation):
            if self.step_size is not None:
                raise self._refusal(
                    "this optimizer has its own step size; leave step_size out, or pass "
                    "a function of it, such as optimizer=optax.adam"
                )
            return
        if not callable(given):
            raise self._refusal(f"optimizer must come from Optax, not be {given!r}")
        if self.step_size is None:
            vars(self)["step_size"] = self.default_step_size
        if self.step_size is not None:
            self._check_step_size()

    def _check_step_size(self) -> None:
        check_rate(self, "step_size", LARGEST, visits=False)

    def transformation(self) -> Any:
        """The optimiser, which descends."""
        if not callable(self.optimizer):
            return self.optimizer
        return self.optimizer(_schedule(self.step_size))
