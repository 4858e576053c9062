"""JAX's primitives that only move elements, on NumPy arrays of any dtype."""

import functools
from typing import Any

import jax
import numpy as np
from flint import fmpq
from jax import lax

from jaxrl_tab.claims import jaxprs
from jaxrl_tab.claims.exact import arithmetic
from jaxrl_tab.claims.exact import numbers as n
from jaxrl_tab.claims.exact.arithmetic import Rule

# These have too many options to write again, so JAX moves the positions of the elements.
BY_POSITION = frozenset({"gather", "pad", "scatter", "split", "stack", "tile", "unstack"})
SCATTERS = {
    "scatter-add": n.add,
    "scatter-sub": n.sub,
    "scatter-mul": n.mul,
    "scatter-max": n.maximum,
    "scatter-min": n.minimum,
}


def by_position(equation: Any, operands: list[Any]) -> list[Any]:
    """The results of a primitive that copies elements of its real operands."""
    fill = equation.params.get("fill_value")
    pool = [np.array([n.constant(np.float64(np.nan if fill is None else fill))], object)]
    numbered = []
    for x in operands:
        if x.dtype == object:
            first = sum(map(len, pool))
            pool.append(x.ravel())
            x = np.arange(first, first + x.size, dtype=float).reshape(x.shape)
        numbered.append(x)
    if "fill_value" in equation.params:
        equation = equation.replace(params=equation.params | {"fill_value": 0.0})
    elements = np.concatenate(pool)
    return [elements[np.asarray(x).astype(int)] for x in jaxprs.bind(equation, numbered)]


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _targets(shape: Any, updates: Any, dimensions: Any, mode: Any, indices: Any) -> Any:
    """For each update, 1 + the position that it goes to, or 0 if it is dropped."""

    def scatter(values: Any) -> Any:
        return lax.scatter_add(np.zeros(shape), indices, values, dimensions, mode=mode)

    positions = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    return jax.vjp(scatter, np.zeros(updates))[1](positions)[0]


def scatter(equation: Any, operands: list[Any]) -> list[Any]:
    """The result of one of the `SCATTERS`, which combine each update with what is there."""
    (x, indices, updates), params = operands, equation.params
    targets = _targets(x.shape, updates.shape, params["dimension_numbers"], params["mode"], indices)
    combine, result = SCATTERS[equation.primitive.name], x.flatten()
    for target, update in zip(np.asarray(targets, int).flat, updates.flat, strict=True):
        if target:
            result[target - 1] = combine(result[target - 1], update)
    return [result.reshape(x.shape)]


def _broadcast(x: Any, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    new = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    return np.broadcast_to(np.expand_dims(x, new), shape)


def _reshape(x: Any, *, new_sizes: Any, dimensions: Any, **_: Any) -> Any:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(x: Any, *, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return x[(*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)]


def _window(shape: Any, starts: Any, sizes: Any) -> tuple[Any, ...]:
    axes = zip(shape, starts, sizes, strict=True)
    clamped = [(min(max(int(start), 0), length - size), size) for length, start, size in axes]
    return *(slice(start, start + size) for start, size in clamped), ...


def _update(x: Any, update: Any, *starts: Any) -> Any:
    result = x.copy()
    result[_window(x.shape, starts, update.shape)] = update
    return result


def _select(which: Any, *options: Any) -> Any:
    result = options[0]
    for index, option in enumerate(options[1:], 1):
        result = np.where(which == index, option, result)
    return result


def _iota(*, dtype: Any, shape: Any, dimension: int, **_: Any) -> Any:
    counts = np.indices(shape)[dimension]
    return arithmetic.each(fmpq, counts) if arithmetic.is_real(dtype) else counts


RULES: dict[str, Rule] = {
    **dict.fromkeys(("copy", "name", "reduce_precision", "stop_gradient"), lambda x, **_: x),
    "device_put": lambda *x, **_: x,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *x, dimension: np.concatenate(x, dimension),
    "dynamic_slice": lambda x, *starts, slice_sizes: x[_window(x.shape, starts, slice_sizes)],
    "dynamic_update_slice": _update,
    "iota": _iota,
    "reshape": _reshape,
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "select_n": _select,
    "slice": _slice,
    "squeeze": lambda x, dimensions: x.squeeze(tuple(dimensions)),
    "transpose": lambda x, permutation: x.transpose(permutation),
}
