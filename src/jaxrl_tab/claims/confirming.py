"""The last word on a violation that floats have found: the same case in exact arithmetic."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxrl_tab.claims.claim import Claim
from jaxrl_tab.claims.exact import Program, UndecidedError, numbers
from jaxrl_tab.claims.genes import Table
from jaxrl_tab.claims.scoring import Sides
from jaxrl_tab.claims.space import Space
from jaxrl_tab.claims.witness import Witness

_AGREEMENT = 0.01  # Floats must have the gap right to this share, or the case would not replay.
_LONGEST_TEXT = 40
_ELEMENTS = 8


class Ruling(NamedTuple):
    """A confirmed counterexample; or why there is no telling; or neither, if rounding misled."""

    witness: Witness | None = None
    doubt: str | None = None


class Confirmer:
    """A claim in exact arithmetic, for cases of one size."""

    def __init__(self, claim: Claim, space: Space) -> None:
        self._space = space
        self._program = Program(claim.traced, space.parts.unpack(np.zeros(space.parts.width)))

    def __call__(self, row: Table, sides: Sides) -> Ruling:
        """Rule on one case, whose comparisons in floats are `sides`."""
        witness, gaps, doubt = Witness.of(self._space, row), sides.gap, None
        try:
            exact = self._program(witness.parts)
        except UndecidedError as error:
            return Ruling(doubt=str(error))
        plain = sides._replace(floor=np.zeros_like(sides.floor))
        order = np.lexsort((-plain.scores(), -sides.scores().clip(0)))
        for element in order[(sides.where & (gaps > 0) & exact.where)[order]][:_ELEMENTS]:
            left, right = exact.left[element], exact.right[element]
            try:
                gap = numbers.difference(left, right, absolute=sides.identity[element])
            except UndecidedError as error:
                doubt = str(error)
                continue
            if gap == gaps[element] or abs(gap - gaps[element]) < _AGREEMENT * gap:
                return Ruling(dataclasses.replace(witness, sides=(_text(left), _text(right))))
        return Ruling(doubt=doubt)


def _text(x: Any) -> str:
    short = numbers.is_fraction(x) and len(str(x)) <= _LONGEST_TEXT
    return str(x) if short else f"{numbers.approximate(x):.15g}"
