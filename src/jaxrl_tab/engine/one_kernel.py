"""Makes one CPU kernel of a loop, where XLA would dispatch each of its operations apart.

From JAX 0.12, XLA does so by itself for a loop with a very small body. Before, it never does.
"""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.extend
from jax.experimental import xla_metadata

NEEDED = jax.__version_info__ < (0, 12)

# Keeps XLA from handing products and sums to a library, which such a kernel could not call.
COMPILER_OPTIONS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"}

_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
_NEEDS_RUNTIME = re.compile(
    r"hlo\.(custom_call|scatter|sort|fft|convolution|cholesky|triangular|rng)"
)
_RUNTIME_PRIMITIVE = re.compile(
    r"scatter|sort|top_k|fft|conv_|cholesky|triangular|rng_|ffi_|.*callback|debug|(lu|qr|svd|eigh?)$"
)


def is_possible(lowered: Any) -> bool:
    """Whether a lowered program has only operations that XLA can emit inline."""
    return not _NEEDS_RUNTIME.search(lowered.as_text())


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, marked as one call that XLA must keep whole."""
    return _marked(jax.jit(function), arguments)


def call_if_possible(function: Callable[..., Any], *arguments: Any) -> Any:
    """`call`, unless the function has an operation that only XLA's runtime can do.

    The member function that uses it must have a true `fuses_loops`, to get `COMPILER_OPTIONS`.
    """
    jitted = jax.jit(function)
    if _needs_runtime(jitted.trace(*arguments).jaxpr.jaxpr):
        return jitted(*arguments)
    return _marked(jitted, arguments)


def _marked(jitted: Any, arguments: tuple[Any, ...]) -> Any:
    if hasattr(xla_metadata, "xla_metadata_call"):
        return xla_metadata.xla_metadata_call(jitted, **_MARK)(*arguments)
    # Trace first, so that the mark goes on the call and not on every operation inside it.
    jitted.trace(*arguments)
    with xla_metadata.set_xla_metadata(**_MARK):
        return jitted(*arguments)


def _needs_runtime(jaxpr: Any) -> bool:
    own = any(_RUNTIME_PRIMITIVE.match(equation.primitive.name) for equation in jaxpr.eqns)
    return own or any(map(_needs_runtime, jax.extend.core.subjaxprs(jaxpr)))
