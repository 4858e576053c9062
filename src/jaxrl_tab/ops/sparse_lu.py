"""SuperLU on the host, for large sparse chains that hardly mix. JAX has no such factorisation."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import all_outcomes

_FILL_LIMIT = 40  # Past this many times the chain's entries, the factors are left incomplete.
_REFINEMENTS = 20


def solve_on_host(chain: MDP, b: Array, needed: Array, transposed: bool) -> Array:
    """Solve the system of `chain` if `needed`; the result is NaN if that fails."""
    outcomes = all_outcomes(chain.transitions)
    # A callback runs on a thread where x64 is off, so floats cross over as their bits.
    weights, bits = (
        lax.bitcast_convert_type(x, jnp.uint32) for x in (chain.discount * outcomes.probs, b)
    )
    solved = jax.pure_callback(
        functools.partial(_callback, np.dtype(b.dtype), transposed),
        jax.ShapeDtypeStruct(bits.shape, jnp.uint32),
        outcomes.state,
        outcomes.next_state,
        weights,
        bits,
        needed,
        vmap_method="sequential",
    )
    return lax.bitcast_convert_type(solved, b.dtype)


def _callback(dtype: Any, transposed: bool, *arrays: Any) -> Any:
    rows, columns, weights, bits, needed = (np.asarray(x) for x in arrays)
    if not needed:
        return bits
    weights, b = (x.view(dtype).ravel().astype(float) for x in (weights, bits))
    if transposed:
        rows, columns = columns, rows
    x = _solve(rows, columns, weights, b, 1 if transposed else np.inf)
    return x.astype(dtype).view(np.uint32).reshape(bits.shape)


def _solve(rows: Any, columns: Any, weights: Any, b: Any, order: float) -> Any:
    from scipy import sparse
    from scipy.sparse import linalg

    failed = np.full_like(b, np.nan)
    if not np.isfinite(weights).all():
        return failed
    moves = sparse.csc_array((weights, (rows, columns)), shape=(len(b), len(b)))
    system = sparse.eye_array(len(b), format="csc") - moves
    try:
        factors = linalg.spilu(
            system, drop_tol=0, fill_factor=_FILL_LIMIT, diag_pivot_thresh=0, panel_size=2, relax=1
        )
    except RuntimeError:  # Singular: a discount of 1 on a chain that does not end.
        return failed
    precondition = linalg.LinearOperator(system.shape, factors.solve, dtype=float)
    x = factors.solve(b)
    for _ in range(_REFINEMENTS):
        residual = b - system @ x
        size, scale = np.linalg.norm(residual, order), np.linalg.norm(abs(x) + abs(b), order)
        if not size > 8 * np.finfo(float).eps * scale:
            break
        step, _ = linalg.lgmres(system, residual / size, M=precondition, rtol=1e-8, maxiter=20)
        x = x + size * step
    return x if size <= 1e3 * np.finfo(float).eps * scale else failed
