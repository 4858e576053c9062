"""Makes one CPU kernel of a loop, where XLA would dispatch each of its operations apart.

From JAX 0.12, XLA does so by itself for a loop with a very small body. Before, it never does.
"""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
from jax.experimental import xla_metadata

NEEDED = jax.__version_info__ < (0, 12)

# Keeps XLA from handing products and sums to a library, which such a kernel could not call, and
# from replacing one of its inputs by a constant.
_HARMFUL_PASSES = "cpu-parallel-task-assigner,dot-library-rewriter,constant_folding"
COMPILER_OPTIONS = {"xla_disable_hlo_passes": _HARMFUL_PASSES}
# Wider vectors halve the cost of random bits, and a short sum is faster in one loop than in a tree.
SAMPLING_OPTIONS = {
    "xla_disable_hlo_passes": f"{_HARMFUL_PASSES},tree_reduction_rewriter",
    "xla_cpu_prefer_vector_width": 512,
}

_LIBRARY_SIZE = 1024
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
_NEEDS_RUNTIME = re.compile(
    r"hlo\.(custom_call|scatter|sort|fft|convolution|cholesky|triangular|rng)"
)
_RUNTIME_PRIMITIVE = re.compile(
    r".*(scatter|sort|top_k|callback)|fft|conv_|rng_|ffi_|debug|cholesky|tri(angular|diagonal)"
    r"|(lu|qr|svd|eigh?|geq..|schur|hessenberg|householder_product|ormqr)$"
)


def is_possible(lowered: Any) -> bool:
    """Whether a lowered program has only operations that XLA can emit inline."""
    return not _NEEDS_RUNTIME.search(lowered.as_text())


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` as one kernel, unless it has an operation that needs the runtime.

    The program must be compiled with the options above. A member function of the engine gets
    `SAMPLING_OPTIONS` by having a true `fuses_loops`.
    """
    closed, results = jax.make_jaxpr(function, return_shape=True)(*arguments)

    def whole(*inputs: Any) -> Any:
        # XLA aborts on a kernel with an input that it has found no use for, so read them all.
        firsts = [jnp.ravel(x)[:1] for x in jax.tree.leaves(inputs)]
        return jax.core.eval_jaxpr(closed.jaxpr, *inputs), firsts

    inputs = closed.consts, *jax.tree.leaves(arguments)
    if _needs_runtime(closed.jaxpr):
        flat = jax.core.eval_jaxpr(closed.jaxpr, *inputs)
    else:
        flat = jax.lax.optimization_barrier(_marked(jax.jit(whole), inputs))[0]
    return jax.tree.unflatten(jax.tree.structure(results), flat)


def can_hold(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether `call` would make one kernel of this function."""
    return not _needs_runtime(jax.make_jaxpr(function)(*arguments).jaxpr)


def _marked(jitted: Any, arguments: tuple[Any, ...]) -> Any:
    if hasattr(xla_metadata, "xla_metadata_call"):
        return xla_metadata.xla_metadata_call(jitted, **_MARK)(*arguments)
    # Trace first, so that the mark goes on the call and not on every operation inside it.
    jitted.trace(*arguments)
    with xla_metadata.set_xla_metadata(**_MARK):
        return jitted(*arguments)


def _needs_runtime(jaxpr: Any) -> bool:
    own = any(
        _RUNTIME_PRIMITIVE.match(x.primitive.name) or _is_large_product(x) for x in jaxpr.eqns
    )
    return own or any(map(_needs_runtime, jax.extend.core.subjaxprs(jaxpr)))


def _is_large_product(equation: Any) -> bool:
    """Whether it is a product of matrices that the runtime's library does faster."""
    if equation.primitive.name != "dot_general":
        return False
    sizes = [x.aval.size for x in (*equation.invars, *equation.outvars)]
    return min(sizes) >= _LIBRARY_SIZE  # type: ignore[no-any-return]
