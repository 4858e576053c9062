"""One case in fractions: as arguments, as code, and under exact arithmetic."""

import dataclasses
import functools
import textwrap
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxrl_tab.claims.genes import Table, Tables
from jaxrl_tab.claims.space import Space, Strategies
from jaxrl_tab.precision import float64

IMPORTS = "import jax\nimport jax.numpy as jnp\nimport jaxrl_tab as jt\n\n"
IMPORTS += 'jax.config.update("jax_enable_x64", True)\n'
_LONGEST_DENOMINATOR = 10**4


@dataclasses.dataclass(frozen=True, eq=False)
class Witness:
    """A case, with the two sides of its tightest or its violated element.

    Attributes:
        strategies: those of the claim.
        parts: arrays of `Fraction`s by name, such as "mdp.P". Probabilities sum to exactly 1.
        sides: `left` and `right` as text: fractions or intervals if they were confirmed.
    """

    strategies: Strategies
    parts: dict[str, Table]
    sides: tuple[str, str] = ("", "")

    @classmethod
    def of(cls, space: Space, row: Table) -> "Witness":
        """The case whose parts round to `row`."""
        exact = np.array([_fraction(x) for x in row], object)
        layout = space.parts
        leaders = layout.simplex & layout.leaders(row[None])[0]
        exact[leaders] += 1 - layout.over_groups(np.add, exact[None])[0, leaders]
        return cls(space.strategies, layout.unpack(exact))

    @property
    def floats(self) -> Tables:
        """The parts in float64."""
        return {name: table.astype(float) for name, table in self.parts.items()}

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        """The parts as Python."""
        return {name: _listed(table.tolist()) for name, table in self.parts.items()}

    def arguments(self) -> dict[str, Any]:
        """The arguments by name, as MDPs and float64 JAX arrays."""
        with float64():
            parts = {name: jnp.asarray(table) for name, table in self.floats.items()}
            return {name: strategy.build(parts) for name, strategy in self.strategies.items()}

    def code(self) -> str:
        """Python that makes the arguments, as the dict `case`."""
        lines = [f"{name}={x.code(self.texts)}," for name, x in self.strategies.items()]
        return "case = dict(\n" + textwrap.indent("\n".join(lines), "    ") + "\n)"


def _fraction(x: Any) -> Fraction:
    """The fraction that a computed float is meant to be, give or take its last few bits."""
    small = Fraction(float(x)).limit_denominator(10**6)
    return small if abs(float(small) - x) <= 4e-15 * abs(x) else Fraction(repr(float(x)))


def written(x: Fraction) -> str:
    """A small fraction as such, and any other as the nearest float."""
    return str(x) if x.denominator <= _LONGEST_DENOMINATOR and abs(x) < 1e15 else repr(float(x))


def _listed(x: Any) -> str:
    return f"[{', '.join(map(_listed, x))}]" if isinstance(x, list) else written(x)
