"""Factorisations on the host, for large sparse chains that hardly mix. JAX has none for them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import all_outcomes

_FILL_LIMIT = 40  # Past this many times the chain's entries, the factors are left incomplete.
_REFINEMENTS = 20
_NARROW = 12  # A band of this half-width always beats SuperLU.
_WIDE, _BAND_BYTES = 128, 2e8  # So does a wider one, as long as it is small.

Solve = Callable[[Any], Any]


def solve_on_host(
    chain: MDP, b: Array, needed: Array, transposed: bool, banded_only: bool = False
) -> Array:
    """Solve the system of `chain` if `needed`; the result is NaN if that fails."""
    outcomes = all_outcomes(chain.transitions)
    # A callback runs on a thread where x64 is off, so floats cross over as their bits.
    weights, bits = (
        lax.bitcast_convert_type(x, jnp.uint32) for x in (chain.discount * outcomes.probs, b)
    )
    solved = jax.pure_callback(
        functools.partial(_callback, np.dtype(b.dtype), transposed, banded_only),
        jax.ShapeDtypeStruct(bits.shape, jnp.uint32),
        outcomes.state,
        outcomes.next_state,
        weights,
        bits,
        needed,
        vmap_method="sequential",
    )
    return lax.bitcast_convert_type(solved, b.dtype)


def _callback(dtype: Any, transposed: bool, banded_only: bool, *arrays: Any) -> Any:
    rows, columns, weights, bits, needed = (np.asarray(x) for x in arrays)
    if not needed:
        return bits
    weights, b = (x.view(dtype).ravel().astype(float) for x in (weights, bits))
    if transposed:
        rows, columns = columns, rows
    x = _solve(rows, columns, weights, b, 1 if transposed else np.inf, banded_only)
    return x.astype(dtype).view(np.uint32).reshape(bits.shape)


def _solve(rows: Any, columns: Any, weights: Any, b: Any, order: float, banded_only: bool) -> Any:
    from scipy import sparse
    from scipy.sparse import linalg

    failed = np.full_like(b, np.nan)
    if not np.isfinite(weights).all():
        return failed
    if not weights.all():
        rows, columns, weights = (x[weights != 0] for x in (rows, columns, weights))
    solve = _banded(rows, columns, weights, len(b))
    if solve is None and banded_only:
        return failed
    moves = sparse.coo_array((weights, (rows, columns)), shape=(len(b), len(b)))
    solve = solve or _superlu(sparse.eye_array(len(b), format="csc") - moves.tocsc())
    x = solve(b)
    for _ in range(_REFINEMENTS):
        if not np.isfinite(x).all():  # Singular: a discount of 1 on a chain that does not end.
            return failed
        residual = b - x + moves @ x
        size, scale = np.linalg.norm(residual, order), np.linalg.norm(abs(x) + abs(b), order)
        if not size > 8 * np.finfo(float).eps * scale:
            break
        system, inverse = (
            linalg.LinearOperator(moves.shape, f, dtype=float)
            for f in (lambda x: x - moves @ x, solve)
        )
        x = x + size * linalg.lgmres(system, residual / size, M=inverse, rtol=1e-8, maxiter=20)[0]
    return x if size <= 1e3 * np.finfo(float).eps * scale else failed


def _banded(rows: Any, columns: Any, weights: Any, states: int) -> Solve | None:
    """LAPACK's band solver, if some order of the states keeps every move short."""
    from scipy import sparse
    from scipy.linalg import lapack
    from scipy.sparse import csgraph

    order = place = np.arange(states)
    if abs(rows - columns).max(initial=0) > _NARROW:
        graph = sparse.csr_array((weights, (rows, columns)), shape=(states, states))
        order, place = csgraph.reverse_cuthill_mckee(graph), np.empty_like(place)
        place[order] = np.arange(states)
        rows, columns = place[rows], place[columns]
    below, above = (int(x.max(initial=0)) for x in (rows - columns, columns - rows))
    height, reach = 2 * below + above + 1, max(below, above)
    if reach > _NARROW and (reach > _WIDE or 8 * height * states > _BAND_BYTES):
        return None
    cells = columns.astype(np.intp) * height + below + above + rows - columns
    band = np.bincount(cells, -weights, states * height).astype(float, copy=False)
    band = band.reshape(states, height).T
    band[below + above] += 1
    factors, pivots, _ = lapack.dgbtrf(band, below, above, overwrite_ab=True)
    return lambda b: lapack.dgbtrs(factors, below, above, b[order], pivots)[0][place]


def _superlu(system: Any) -> Solve:
    from scipy.sparse import linalg

    options = {"drop_tol": 0, "diag_pivot_thresh": 0, "panel_size": 1, "relax": 1}
    try:
        return linalg.spilu(system, fill_factor=_FILL_LIMIT, **options).solve
    except RuntimeError:  # Singular.
        return lambda b: np.full_like(b, np.nan)
