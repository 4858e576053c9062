"""A kernel for members of given types: its results' shapes, its widths and its compiled code."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl_tab.engine import one_kernel
from jaxrl_tab.engine.kernels import Kernel
from jaxrl_tab.engine.windows import Batch, Positions, Signature

# The results for up to a width of positions, followed by padding.
Runner = Callable[[Positions], list[jax.Array]]


def _int32(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.int32)


def _bytes(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


class Job(abc.ABC):
    """Everything about a call of the engine but the values of its arguments and its batch's size.

    Choices that alter a member's code read the size of one member, so that it gives the same bits
    in any batch. A subclass runs the members in the way that suits its hardware.
    """

    def __init__(self, kernel: Kernel, signature: Signature) -> None:
        self.kernel, self.signature = kernel, signature
        self._types = [
            jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in signature.types
        ]
        batched, shared = signature.structure.unflatten(self._types)
        member = jax.tree.map(lambda x: x.update(shape=x.shape[kernel.rank :]), batched)
        index = (_int32(),) * signature.axes
        self._one = [member] * kernel.lanes, shared, [index] * kernel.lanes
        results = kernel.apply.eval_shape(*self._one)[0]
        self.results = jax.tree.leaves(results)
        self.structure: Any = jax.tree.structure(results)
        self.result_bytes = max(_bytes(results), 1)
        self.footprint = _bytes(member) + self.result_bytes
        self.varying_bytes = _bytes(self._varying(self._types))
        self.compiled = functools.cache(self._compile)

    @abc.abstractmethod
    def width(self, batch: Batch, total: int, asked: int | None) -> int:
        """The members of one call, from a short list of sizes that fit in memory."""

    @abc.abstractmethod
    def schedule(self, width: int, total: int, work: float) -> tuple[int, int]:
        """How many members to hand out at a time, and to how many threads."""

    @abc.abstractmethod
    def runner(self, batch: Batch, leaves: list[Any], width: int) -> Runner:
        """Compile for `width`, and bind the arguments."""

    @abc.abstractmethod
    def _chunk(self, leaves: list[Any], slots: Any, count: Any) -> list[Any]:
        """The leaves of the results for the first `count` of a piece's `slots`."""

    def unpacked(self, chunk: list[jax.Array], count: int) -> list[Any]:
        """A view of each result of the first `count` members, maybe flat and in a wider dtype."""
        return [np.asarray(x)[:count] for x in chunk]

    def jaxpr(self, *, anew: bool) -> Any:
        """The code for one member: as it was traced, or `anew` with today's global variables."""
        kernel = dataclasses.replace(self.kernel) if anew else self.kernel
        return kernel.apply.trace(*self._one).jaxpr

    def program(self, width: int) -> tuple[Any, tuple[Any, ...]]:
        """The jitted function for up to `width` members, and the types of its arguments."""
        types = [
            x.update(shape=(width, *x.shape[self.kernel.rank :])) if varies else x
            for x, varies in zip(self._types, self.signature.varying, strict=True)
        ]
        columns = self.signature.axes + sum(self.signature.varying)
        return self._jitted(), (types, _int32(width, max(columns, 1)), _int32())

    def _jitted(self) -> Any:
        return jax.jit(self._chunk)

    def _options(self) -> dict[str, Any]:
        return {}

    def _compile(self, width: int) -> Any:
        jitted, types = self.program(width)
        code = one_kernel.equations(self.jaxpr(anew=False).jaxpr)
        if any("callback" in x.primitive.name for x in code):
            # Compiled ahead, such a program would take a slow path of JAX at every call.
            return jax.jit(jitted, compiler_options=self._options())
        return jitted.lower(*types).compile(self._options())

    def _varying(self, leaves: list[Any]) -> list[Any]:
        return [x for x, varies in zip(leaves, self.signature.varying, strict=True) if varies]

    def _member(self, leaves: list[Any], rows: list[Any]) -> Any:
        """One member, which has `rows` in place of the varying leaves."""
        own, structure = iter(rows), self.signature.structure.children()[0]
        pairs = zip(leaves[: structure.num_leaves], self.signature.varying, strict=False)
        return structure.unflatten(
            [next(own) if varies else x.reshape(x.shape[self.kernel.rank :]) for x, varies in pairs]
        )

    def _shared(self, leaves: list[Any]) -> Any:
        return self.signature.structure.unflatten(leaves)[1]
