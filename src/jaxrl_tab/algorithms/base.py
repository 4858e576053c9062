"""What every built-in algorithm shares: a frozen dataclass that is a pytree, and `bind`."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np
from jax import Array

from jaxrl_tab.algorithms.grid import unless_swept
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import is_deterministic
from jaxrl_tab.mdp.policies import checked_policy, checked_table
from jaxrl_tab.ops.values import require_discounted
from jaxrl_tab.precision import is_traced

_TABLE_RANKS = {"initial_v": 1, "initial_q": 2, "model_q": 2}
_POLICIES = ("policy", "initial_policy", "behaviour")


class Algorithm:
    """A pure `init` and `step` for one MDP. Your own algorithm needs only those two methods."""

    # Whether a step solves a linear system that a discount of 1 can make singular.
    needs_discount: ClassVar[bool] = False

    def init(self, mdp: MDP, key: Array) -> Any:
        """The state before the first step."""
        raise NotImplementedError

    def step(self, mdp: MDP, state: Any, key: Array) -> Any:
        """The state one step later."""
        raise NotImplementedError

    def bind(self, mdp: MDP) -> Callable[[Any, Array], Any]:
        """The pure `(state, key) -> state` on `mdp`, for your own `lax.scan`."""
        mdp.require_single("bind")
        model = mdp.astype(mdp.dtype)
        return lambda state, key: self.step(model, state, key)

    def target_policy(self, mdp: MDP) -> Array | None:
        """The policy whose values it should reach; `None` if those are the optimal values."""
        return None

    def metrics(self) -> dict[str, Any]:
        """Metrics of this algorithm alone, for `run`: names and functions `(mdp, state)`."""
        return {}

    def tables(self, mdp: MDP) -> dict[str, tuple[Any, int]]:
        """The arrays given for states and actions, checked against `mdp`, each with its rank.

        Axes in front of that rank are a batch: `run` then gives each member its own table.
        """
        if self.needs_discount:
            require_discounted(mdp, type(self).__name__)
        tables, shape = {}, (mdp.num_states, mdp.num_actions)
        for name, given in vars(self).items():
            if name in _TABLE_RANKS and given is not None:
                if np.ndim(given) == 0:
                    given = given * np.ones(shape[: _TABLE_RANKS[name]], bool)
                tables[name] = (
                    checked_table(mdp, name, given, _TABLE_RANKS[name]),
                    _TABLE_RANKS[name],
                )
            elif name in _POLICIES and given is not None:
                policy, _ = checked_policy(mdp, given, rescale=True)
                tables[name] = policy, 1 if is_deterministic(policy) else 2
        return tables

    def with_fields(self, fields: dict[str, Any]) -> Self:
        """A copy with other values in some fields, which are not checked again."""
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    def _check_number(self, name: str, low: float, high: float, whole: bool = False) -> None:
        """Refuse a hyper-parameter outside `[low, high]`, and give it one type for every value."""
        value = getattr(self, name)
        if is_traced(value):
            return
        real = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
        if not (real and low <= value <= high and (not whole or value == int(value))):
            kind = "a whole number" if whole else "a number"
            raise InputError(
                f"{type(self).__name__}: {name} must be {kind} from {low} to {high}, not {value!r}"
            )
        vars(self)[name] = int(value) if whole else float(value)

    def _check_choice(self, name: str, *choices: Any) -> None:
        if (value := getattr(self, name)) not in choices:
            listed = " or ".join(map(repr, choices))
            raise InputError(f"{type(self).__name__}: {name} must be {listed}, not {value!r}")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) in (list, tuple, np.ndarray) and not is_traced(value):
                vars(self)[name] = np.array(value)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def algorithm[A: Algorithm](cls: type[A]) -> type[A]:
    """Make `cls` a frozen dataclass and a pytree.

    Numbers and arrays are leaves, so a new value never recompiles. Strings, functions and fields
    with `metadata={"static": True}` choose code or fix a shape, and belong to the structure.
    """
    made: Any = dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)
    if hasattr(made, "__post_init__"):
        made.__post_init__ = unless_swept(made.__post_init__)
    fields = dataclasses.fields(made)

    def flatten(self: A) -> tuple[Any, Any]:
        values = {field.name: getattr(self, field.name) for field in fields}
        static = {
            field.name: value
            for field, value in zip(fields, values.values(), strict=True)
            if field.metadata.get("static") or isinstance(value, str) or callable(value)
        }
        names = tuple(name for name in values if name not in static)
        leaves = [(jax.tree_util.GetAttrKey(name), values[name]) for name in names]
        return leaves, (names, tuple(static.items()))

    def unflatten(structure: Any, leaves: Any) -> A:
        # JAX passes placeholders as leaves, which the checks of the constructor would refuse.
        self = object.__new__(cls)
        vars(self).update(zip(structure[0], leaves, strict=True), **dict(structure[1]))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls
