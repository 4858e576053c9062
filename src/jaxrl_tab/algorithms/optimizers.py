"""Step sizes that may be schedules, and Optax optimisers as hyper-parameters."""

from typing import Any, ClassVar

import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_tab.algorithms.base import Algorithm
from jaxrl_tab.algorithms.learning.rates import Schedule
from jaxrl_tab.errors import InputError
from jaxrl_tab.precision import is_traced

LARGEST = 1e30  # Stands for "finite", in float32 too.


def check_step_size(owner: Algorithm, most: float) -> None:
    """Refuse a `step_size` that is neither a schedule nor a number from 0 to `most`."""
    if not callable(_schedule(vars(owner)["step_size"])):
        owner._check_number("step_size", 0, most)
        return
    first = scheduled(vars(owner)["step_size"], jnp.int32(0), None)
    if not is_traced(first) and not 0 <= first < jnp.inf:
        raise InputError(f"{type(owner).__name__}: step_size is {first} at iteration 0, the first")


def _schedule(step_size: Any) -> Any:
    return step_size.function if isinstance(step_size, Schedule) else step_size


def scheduled(step_size: Any, iteration: Array, dtype: Any) -> Array:
    """A number, or what a schedule gives for the iteration 0, 1, ..."""
    given = _schedule(step_size)
    size = jnp.asarray(given(iteration) if callable(given) else given, dtype)
    if size.shape:
        raise InputError(f"step_size must give one number, not an array of shape {size.shape}")
    return size


class Optimized(Algorithm):
    """For a class with the field `step_size` and the static field `optimizer`.

    `optimizer` is a function of the step size, such as `optax.adam`, so that the step size can be
    swept; or else a finished transformation, which has a step size of its own.
    """

    optimizer: Any
    step_size: Any
    default_step_size: ClassVar[float | None]

    def __post_init__(self) -> None:
        given, name = self.optimizer, type(self).__name__
        super().__post_init__()
        if isinstance(given, optax.GradientTransformation):
            if self.step_size is not None:
                raise InputError(
                    f"{name}: this optimizer has its own step size; leave step_size out, or pass "
                    "a function of it, such as optimizer=optax.adam"
                )
            return
        if not callable(given):
            raise InputError(f"{name}: optimizer must come from Optax, not be {given!r}")
        if self.step_size is None:
            vars(self)["step_size"] = self.default_step_size
        if self.step_size is not None:
            self._check_step_size()

    def _check_step_size(self) -> None:
        check_step_size(self, LARGEST)

    def transformation(self) -> Any:
        """The optimiser, which descends."""
        if not callable(self.optimizer):
            return self.optimizer
        return self.optimizer(_schedule(self.step_size))
