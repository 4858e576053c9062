"""JAX's primitives of linear algebra, on arrays of exact numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat

from jaxrl_tab.claims.exact import arithmetic
from jaxrl_tab.claims.exact import numbers as n
from jaxrl_tab.claims.exact.arithmetic import Rule, each
from jaxrl_tab.claims.exact.numbers import ONE, ZERO, UndecidedError


def _eliminate(matrix: Any) -> tuple[Any, Any, Any]:
    """LU factors in one table, the row swapped in at each step, and the final order of the rows."""
    table, order, swaps = matrix.copy(), np.arange(len(matrix)), []
    for k in range(min(table.shape)):
        swap = k + int(np.argmax([abs(n.approximate(x)) for x in table[k:, k]]))
        swaps.append(swap)
        table[[k, swap]], order[[k, swap]] = table[[swap, k]], order[[swap, k]]
        if n.sign(table[k, k]):
            table[k + 1 :, k] = each(n.div, table[k + 1 :, k], table[k, k : k + 1])
            taken = each(n.mul, table[k + 1 :, k, None], table[k, k + 1 :])
            table[k + 1 :, k + 1 :] = each(n.sub, table[k + 1 :, k + 1 :], taken)
    return table, np.array(swaps), order


def _substitute(matrix: Any, b: Any, lower: bool, unit_diagonal: bool) -> Any:
    """The `x` with `matrix @ x = b`, reading only one triangle."""
    x = b.copy()
    for k in range(len(x)) if lower else reversed(range(len(x))):
        if not unit_diagonal:
            x[k] = each(n.div, x[k], matrix[k, k : k + 1])
        rest = slice(k + 1, None) if lower else slice(k)
        x[rest] = each(n.sub, x[rest], each(n.mul, matrix[rest, k, None], x[k]))
    return x


def solve(matrix: Any, b: Any) -> Any:
    """The `x` with `matrix @ x = b`, for a table `b` of columns."""
    factors, _, order = _eliminate(matrix)
    return _substitute(factors, _substitute(factors, b[order], True, True), False, False)


def _triangular(
    a: Any, b: Any, *, left_side: bool, lower: bool, transpose_a: bool, **params: Any
) -> Any:
    a, lower = (a.T, not lower) if transpose_a == left_side else (a, lower)
    x = _substitute(a, b if left_side else b.T, lower, params["unit_diagonal"])
    return x if left_side else x.T


def _cholesky(matrix: Any, **_: Any) -> Any:
    rest, factor = matrix.copy(), np.full(matrix.shape, ZERO)
    for k in range(len(matrix)):
        root = np.array([n.sqrt(rest[k, k])], object)
        factor[k:, k] = column = each(n.div, rest[k:, k], root)
        rest[k:, k:] = each(n.sub, rest[k:, k:], each(n.mul, column[:, None], column))
    return factor


def _eigenvalues(matrix: Any) -> list[Any]:
    """Roots of the characteristic polynomial: fractions, and complex intervals for the rest."""
    if any(type(x) is not fmpq for x in matrix.flat):
        raise UndecidedError("eigenvalues need a matrix of fractions")
    roots: list[Any] = []
    for factor, count in fmpq_mat(matrix.tolist()).charpoly().factor()[1]:
        linear = factor.degree() == 1
        roots += count * ([-factor[0] / factor[1]] if linear else _roots(factor))
    return roots


def _roots(polynomial: Any) -> list[Any]:
    return [root.real if root.imag == 0 else root for root, _ in polynomial.complex_roots()]


def _ascending(matrix: Any) -> Any:
    return np.array(sorted(_eigenvalues(matrix), key=n.approximate), object)


def _singular_values(matrix: Any, **_: Any) -> Any:
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    return each(n.sqrt, _ascending(_product(wide, wide.T))[::-1])


def _batched(function: Callable[..., Any]) -> Rule:
    """`function` on each matrix of a stack. Its result is an array, or a tuple of them."""

    def rule(*stacks: Any, **params: Any) -> Any:
        batch = stacks[0].shape[:-2]
        results = [function(*(x[at] for x in stacks), **params) for at in np.ndindex(batch)]
        if not isinstance(results[0], tuple):
            return np.stack(results).reshape(*batch, *results[0].shape)
        return [np.stack(x).reshape(*batch, *x[0].shape) for x in zip(*results, strict=True)]

    return rule


def identity(size: int) -> Any:
    """The identity matrix."""
    return np.where(np.eye(size, dtype=bool), np.array(ONE), np.array(ZERO))


NO_VECTORS = UndecidedError("eigenvectors and singular vectors have no exact version here")


def _svd(x: Any, *, compute_uv: bool, **_: Any) -> Any:
    return [_batched(_singular_values)(x), *[NO_VECTORS] * 2 * compute_uv]


def _eig(x: Any, **params: Any) -> Any:
    vectors = params["compute_left_eigenvectors"] + params["compute_right_eigenvectors"]
    return [_batched(lambda x: np.array(_eigenvalues(x), object))(x), *[NO_VECTORS] * vectors]


def _eigh(x: Any, *, lower: bool, **_: Any) -> Any:
    read = np.tri(x.shape[-1], dtype=bool)
    return [NO_VECTORS, _batched(_ascending)(np.where(read if lower else read.T, x, x.mT))]


def _pseudoinverse(matrix: Any, *_cutoff: Any) -> Any:
    """By Greville's recursion over the columns. With no rounding, the rank needs no cutoff."""
    if matrix.shape[0] < matrix.shape[1]:
        return _pseudoinverse(matrix.T).T
    inverse = matrix.T[:0]
    for k, column in enumerate(matrix.T):
        known = _product(inverse, column)
        rest = each(n.sub, column, _product(matrix[:, :k], known))
        if n.sign(square := _product(rest, rest)):
            row = each(n.div, rest, np.array([square]))
        else:
            square = n.add(ONE, _product(known, known))
            row = each(n.div, _product(known, inverse), np.array([square]))
        inverse = np.vstack([each(n.sub, inverse, each(n.mul, known[:, None], row)), row])
    return inverse


def _product(left: Any, right: Any) -> Any:
    """`left @ right`, for vectors and matrices."""
    return arithmetic.dot(left, right, dimension_numbers=(((left.ndim - 1,), (0,)), ((), ())))


def _least_squares(matrix: Any, b: Any, _cutoff: Any) -> list[Any]:
    rest = UndecidedError("the rank and singular values of lstsq have no exact version here")
    return [_product(_pseudoinverse(matrix), b), rest]


# Functions of `jnp.linalg` that go through singular vectors, though their results are fractions.
FUNCTIONS: dict[str, Rule] = {
    "_pinv": lambda *operands: [_pseudoinverse(*operands)],
    "_lstsq_solve": _least_squares,
}

RULES: dict[str, Rule] = {
    "cholesky": _batched(_cholesky),
    "eig": _eig,
    "eigh": _eigh,
    "lu": _batched(_eliminate),
    "svd": _svd,
    "triangular_solve": _batched(_triangular),
}
