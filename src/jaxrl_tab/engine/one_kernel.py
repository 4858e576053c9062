"""Makes one CPU kernel of a loop on JAX before 0.12, which would dispatch each operation apart."""

import re
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

NEEDED = jax.__version_info__ < (0, 12)

# Keeps XLA from handing products and sums to a library, which such a kernel could not call.
COMPILER_OPTIONS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"}

_NEEDS_RUNTIME = re.compile(
    r"hlo\.(custom_call|scatter|sort|fft|convolution|cholesky|triangular|rng)"
)


def is_possible(lowered: Any) -> bool:
    """Whether a lowered program has only operations that XLA can emit inline."""
    return not _NEEDS_RUNTIME.search(lowered.as_text())


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, marked as one call that XLA must keep whole."""
    jitted = jax.jit(function)
    # Trace first, so that the mark goes on the call and not on every operation inside it.
    jitted.trace(*arguments)
    with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
        return jitted(*arguments)
