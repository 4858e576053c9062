"""Makes one CPU kernel of a loop, where XLA would dispatch each of its operations apart.

XLA does so by itself only for a loop with a very small body.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.extend
import jax.numpy as jnp
from jax.experimental.xla_metadata import xla_metadata_call

COMPILER_OPTIONS = {
    "xla_disable_hlo_passes": ",".join(
        [
            "cpu-parallel-task-assigner",
            "dot-library-rewriter",  # Such a kernel could not call the library.
            "constant_folding",  # XLA aborts if it replaces an input by a constant.
            "tree_reduction_rewriter",  # A short sum is faster in one loop.
        ]
    ),
    "xla_cpu_prefer_vector_width": 512,  # This halves the cost of random bits.
}

_LIBRARY_SIZE = 1024
_RUNTIME_PRIMITIVE = re.compile(
    r".*(scatter|sort|top_k|callback)|fft|conv_|rng_|ffi_|debug|cholesky|tri(angular|diagonal)"
    r"|(lu|qr|svd|eigh?|geq..|schur|hessenberg|householder_product|ormqr)$"
)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` as one kernel, unless it has an operation that needs the runtime.

    The program must be compiled with `COMPILER_OPTIONS`, which a member function of the engine
    gets by having a true `fuses_loops`.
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
        marked = xla_metadata_call(whole, xla_cpu_small_call="true", inlineable="false")
        flat = jax.lax.optimization_barrier(marked(*inputs))[0]
    return jax.tree.unflatten(jax.tree.structure(results), flat)


def can_hold(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether `call` would make one kernel of this function."""
    return not _needs_runtime(jax.make_jaxpr(function)(*arguments).jaxpr)


def equations(jaxpr: Any) -> Iterator[Any]:
    """Every equation of a jaxpr, at any depth."""
    yield from jaxpr.eqns
    for inner in jax.extend.core.subjaxprs(jaxpr):
        yield from equations(inner)


def _needs_runtime(jaxpr: Any) -> bool:
    return any(
        _RUNTIME_PRIMITIVE.match(x.primitive.name) or _is_large_product(x) for x in equations(jaxpr)
    )


def _is_large_product(equation: Any) -> bool:
    """Whether it is a product of matrices that the runtime's library does faster."""
    if equation.primitive.name != "dot_general":
        return False
    sizes = [x.aval.size for x in (*equation.invars, *equation.outvars)]
    return min(sizes) >= _LIBRARY_SIZE  # type: ignore[no-any-return]
