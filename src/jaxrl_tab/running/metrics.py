"""The built-in metrics, and the exact references that they are measured against."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup, best_values, chain_of, greedy, q_table
from jaxrl_tab.ops.values import values_of_chain, values_of_optimum


class References(NamedTuple):
    """Exact values of one MDP; `None` where no metric needs them."""

    optimal: Array | None = None
    target: Array | None = None  # of the policy under evaluation, if the algorithm has one


class Context(NamedTuple):
    """What a built-in metric reads."""

    mdp: MDP
    state: Any
    references: References
    undiscounted: bool

    def _field(self, *names: str) -> tuple[str, Array]:
        for name in names:
            if (value := getattr(self.state, name, None)) is not None:
                return name, value
        raise InputError(
            f"this metric reads state.{names[0]}, which {type(self.state).__name__} does not have"
        )

    @property
    def q(self) -> Array:
        """The state's action values `[a, s]`, or one step of lookahead from its `v`."""
        name, table = self._field("q", "v")
        return self.mdp.restrict(table.T) if name == "q" else q_table(self.mdp, table)

    @property
    def v(self) -> Array:
        """The state's values, or the maximum of its `q`."""
        name, table = self._field("v", "q")
        return table if name == "v" else best_values(self.q)

    @property
    def policy_values(self) -> Array:
        """The exact values of the state's policy, or of one that is greedy in its values."""
        name, table = self._field("policy", "q", "v")
        policy = table if name == "policy" else greedy(self.mdp, self.q.T)
        return values_of_chain(chain_of(self.mdp, policy, "a metric"), self.undiscounted)

    @property
    def aim(self) -> Array:
        """The values that the algorithm should reach."""
        optimal, target = self.references
        aim = optimal if target is None else target
        assert aim is not None
        return aim


def _start_mean(mdp: MDP, values: Array) -> Array:
    return (mdp.initial * jnp.where(mdp.initial > 0, values, 0)).sum()


def _q_error(c: Context) -> Array:
    return c.mdp.while_live(c.mdp.restrict(abs(c.q - q_table(c.mdp, c.aim)), 0)).max()


def _v_error(c: Context) -> Array:
    return c.mdp.while_live(abs(c.v - c.aim)).max()


def _suboptimality(c: Context) -> Array:
    return _start_mean(c.mdp, c.references.optimal - c.policy_values)  # type: ignore[operator]


BUILT_IN: dict[str, Callable[[Context], Array]] = {
    "q_error": _q_error,
    "v_error": _v_error,
    "suboptimality": _suboptimality,
    "return": lambda c: _start_mean(c.mdp, c.policy_values),
    "residual": lambda c: abs(Backup.of(c.mdp, c.v).residual).max(),
}


@dataclasses.dataclass(frozen=True)
class Metrics:
    """The metrics of a run: for each name, a built-in name or a function `(mdp, state)`."""

    items: tuple[tuple[str, Any], ...]
    own: tuple[str, ...]  # the names that the algorithm defines
    undiscounted: bool = False

    @classmethod
    def of(cls, metrics: Any, algo: Any) -> "Metrics":
        """Read a name, a list of names, or a dict."""
        metrics = [metrics] if isinstance(metrics, str) else metrics or []
        if not isinstance(metrics, Mapping):
            if callable(metrics) or not all(isinstance(name, str) for name in metrics):
                raise InputError("metrics must be names, or a dict from names to functions")
            metrics = {name: name for name in metrics}
        own = tuple(algo.metrics()) if hasattr(algo, "metrics") else ()
        known = dict.fromkeys((*BUILT_IN, *own))
        for metric in metrics.values():
            if not callable(metric) and not (isinstance(metric, str) and metric in known):
                raise InputError(
                    f"there is no metric {metric!r}; give a function (mdp, state) -> array or one "
                    f"of {', '.join(known)}"
                )
        return cls(tuple(metrics.items()), own)

    def uses(self, *names: str) -> bool:
        """Whether any of these built-in metrics is asked for."""
        return any(metric in names and metric not in self.own for _, metric in self.items)

    def references(self, mdp: MDP, policy: Any) -> References:
        """The references of one MDP, given the policy under evaluation or `None`."""
        errors, optimal, target = self.uses("q_error", "v_error"), None, None
        if errors and policy is not None:
            target = values_of_chain(chain_of(mdp, policy, "a metric"), self.undiscounted)
        if self.uses("suboptimality") or (errors and policy is None):
            optimal = values_of_optimum(mdp, self.undiscounted)
        return References(optimal, target)

    def measure(self, algo: Any, mdp: MDP, state: Any, references: References) -> dict[str, Any]:
        """Every metric at one state."""
        context = Context(mdp, state, references, self.undiscounted)
        items = [(name, algo.metrics()[x] if x in self.own else x) for name, x in self.items]
        return {
            name: metric(mdp, state) if callable(metric) else BUILT_IN[metric](context)
            for name, metric in items
        }
