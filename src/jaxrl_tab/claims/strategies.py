"""Strategies: how the arguments of a claim are drawn, a block of cases at a time.

Bounds are attained at corners and near optima, so every strategy mixes ordinary draws with
extreme and local ones. They draw in NumPy: compiling samplers for each size of MDP would take
longer than the whole check.
"""

import dataclasses
import functools
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from jaxrl_tab import engine
from jaxrl_tab.envs.arguments import numbers
from jaxrl_tab.errors import InputError

Table = NDArray[Any]
_CONCENTRATIONS = (0.05, 0.3, 1.0, 10.0)
_LONGEST_HORIZON = 1e6  # What sets the scale of values at discount 1.
_MOST_ITERATIONS = 50


@dataclasses.dataclass
class Block:
    """The cases being drawn. Every array leads with an axis of `count` cases."""

    rng: np.random.Generator
    count: int
    sizes: dict[str, tuple[int, int]]  # the states and actions of each MDP argument
    strategies: dict[str, "Strategy"]
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    parts: dict[str, dict[str, Table]] = dataclasses.field(default_factory=dict)
    families: Table | None = None

    @property
    def first(self) -> dict[str, Table]:
        """The arrays of the first MDP argument, which sets the shapes of values and policies."""
        return self.parts[next(iter(self.sizes))]

    @property
    def horizon(self) -> Table:
        """`1 / (1 - discount)` of the first MDP argument, kept finite."""
        return 1 / np.maximum(1 - self.first["discount"], 1 / _LONGEST_HORIZON)

    @functools.cached_property
    def optimal_q(self) -> Table:
        """`q*` of each case by policy iteration, which owes nothing to the operators under test."""
        parts = self.first
        P, R = parts["P"] * self.each(1 - 1 / self.horizon, 3), parts["R"]
        if "terminal" in parts:
            live = ~parts["terminal"][..., None]
            P, R = P * ~parts["terminated"] * live[..., None], R * live
        pairs, q = np.indices(R.shape[:2]), R
        for _ in range(_MOST_ITERATIONS):
            taken = *pairs, q.argmax(-1)
            v = np.linalg.solve(np.eye(R.shape[1]) - P[taken], R[taken][..., None])[..., 0]
            q = R + np.einsum("csat,ct->csa", P, v)
            if (q.max(-1) - v <= 1e-12 * abs(v).max(-1, keepdims=True)).all():
                break
        return q

    def each(self, values: Any, rank: int) -> Table:
        """One value for each case, with `rank` more axes to broadcast over."""
        return np.reshape(values, (self.count, *[1] * rank))

    def choose(self, *options: Any) -> Table:
        """For each case, one of the `options`, with equal chances."""
        stacked = np.stack(np.broadcast_arrays(*options))
        chosen: Table = stacked[self.rng.integers(len(options), size=self.count), range(self.count)]
        return chosen

    def log_uniform(self, least: float, rank: int) -> Table:
        """For each case, a number from `least` to 1 that is as likely to be in any decade."""
        return self.each(least ** self.rng.random(self.count), rank)

    def unit(self, *shape: int) -> Table:
        """Tables in `[0, 1]`: uniform, at the two ends, or mostly 0."""
        uniform = self.rng.random((self.count, *shape))
        return self.choose(uniform, uniform, uniform.round(), (uniform > 0.8).astype(float))

    def dirichlet(self, concentration: Any, *shape: int) -> Table:
        """Symmetric Dirichlet rows, with a concentration for each case."""
        full, concentration = (self.count, *shape), self.each(concentration, len(shape))
        # Gamma(c) is Gamma(c + 1) * U**(1 / c), and the last factor can underflow.
        logs = -self.rng.standard_exponential(full) / concentration
        weights = np.exp(logs - logs.max(-1, keepdims=True))
        return normalised(weights * self.rng.standard_gamma(concentration + 1, full))

    def simplex(self, *shape: int) -> Table:
        """Probabilities along the last axis: spread out, lopsided, certain or equal."""
        rows = self.dirichlet(self.rng.choice(_CONCENTRATIONS, self.count), *shape)
        certain = np.arange(shape[-1]) == rows.argmax(-1)[..., None]
        return self.choose(*[rows] * 4, *[certain] * 3, 1 / shape[-1])

    def towards(self, start: Table, end: Table) -> Table:
        """A mixture that goes a log-uniform part of the way from `start` to `end`."""
        weight = self.log_uniform(1e-4, start.ndim - 1)
        return (1 - weight) * start + weight * end


def normalised(weights: Table) -> Table:
    """Rows that sum to 1."""
    rows: Table = weights / weights.sum(-1, keepdims=True)
    return rows


def between(low: Any, high: Any, part: Table) -> Table:
    """The point `part` of the way from `low` to `high`, which is exact at both ends."""
    point: Table = np.clip((1 - part) * low + part * high, low, high)
    return point


def interval(name: str, ends: Any, least: float = -math.inf, most: float = math.inf) -> Any:
    """`(low, high)` from a pair of finite numbers, or from one number for both."""
    pair = numbers(name, ends, least, most)
    if pair.shape not in ((), (2,)) or pair.flat[0] > pair.flat[-1]:
        raise InputError(f"{name} must be a number or a range (low, high), not {ends!r}")
    return float(pair.flat[0]), float(pair.flat[-1])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Strategy:
    """How one argument is drawn. `near` names an argument of its kind that it stays close to."""

    near: str | None = None
    is_model: ClassVar[bool] = False

    @property
    def stage(self) -> tuple[bool, bool]:
        """Sorts the arguments so that each is drawn after those that it depends on."""
        return not self.is_model, self.near is not None

    @property
    def kind(self) -> Any:
        """Equal for strategies whose arguments can be close to each other."""
        return type(self)

    @property
    def needs_mdp(self) -> bool:
        """Whether the argument takes its shape from an MDP."""
        return False

    def require(self, name: str, earlier: dict[str, "Strategy"]) -> None:
        """Refuse the argument `name` if it cannot be drawn after the `earlier` ones."""
        if self.needs_mdp and not any(other.is_model for other in earlier.values()):
            raise InputError(f"{name} takes its shape from an MDP; add mdp=claims.mdps()")
        if self.near is not None and self.near not in self.relatives(earlier):
            raise InputError(
                f"{name} is near {self.near!r}, which must be an earlier argument of the same kind"
            )

    def relatives(self, strategies: dict[str, "Strategy"]) -> list[str]:
        """The arguments of this kind."""
        return [name for name, other in strategies.items() if other.kind == self.kind]

    def anchors(self, block: Block) -> list[Table]:
        """The arguments drawn so far that local cases may start from."""
        names = [self.near] if self.near else self.relatives(block.strategies)
        return [block.arguments[name] for name in names if name in block.arguments]

    def accept(self, name: str, value: Any) -> Any:
        """The argument of an explicit example, in the form in which it would be drawn."""
        return np.array(value, float)

    def draw(self, block: Block, name: str) -> Any:
        """The argument `name` for every case of the block."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Values(Strategy):
    """Tables `[s]` (rank 1) or `[s, a]` (rank 2)."""

    rank: int
    limits: tuple[float, float] | None

    @property
    def kind(self) -> Any:
        return Values, self.rank

    @property
    def needs_mdp(self) -> bool:
        return True

    def draw(self, block: Block, name: str) -> Table:
        shape = block.first["R"].shape[1 : 1 + self.rank]
        anchors = self.anchors(block)
        # Two tables at the corners could be equal, and make a ratio of distances 0 / 0.
        spread = block.rng.random((block.count, *shape)) if anchors else block.unit(*shape)
        if self.limits is not None:
            low, high = np.array(self.limits)
        else:
            reach = abs(block.first["R"]).max((1, 2))
            high = block.each(np.where(reach > 0, reach, 1) * block.horizon, self.rank)
            low = -high
            if self.near is None:
                anchors.append(block.optimal_q if self.rank == 2 else block.optimal_q.max(-1))
        anywhere = between(low, high, spread)
        if not anchors:
            return anywhere
        error = block.rng.uniform(-1, 1, anywhere.shape)
        constant = block.each(block.rng.choice([-1.0, 1.0], block.count), self.rank)
        direction = block.choose(error, np.sign(error), constant)
        step = (high - low) * block.log_uniform(1e-5, self.rank) * direction
        local = block.choose(*anchors) + step
        drawn = local if self.near else block.choose(anywhere, local, local)
        return drawn if self.limits is None else drawn.clip(low, high)


@dataclasses.dataclass(frozen=True)
class Probabilities(Strategy):
    """Distributions over states (rank 1, or of a given `size`), or policies (rank 2)."""

    rank: int
    size: int | None = None

    @property
    def kind(self) -> Any:
        return Probabilities, self.rank, self.size

    @property
    def needs_mdp(self) -> bool:
        return self.size is None

    def accept(self, name: str, value: Any) -> Table:
        table = np.array(value, float)
        if table.ndim != self.rank or not ((table >= 0).all() and np.allclose(table.sum(-1), 1)):
            raise InputError(f"{name} must be probabilities {('[s]', '[s, a]')[self.rank - 1]}")
        return normalised(table)

    def draw(self, block: Block, name: str) -> Table:
        shape = (self.size,) if self.size else block.first["R"].shape[1:]
        anywhere = block.simplex(*shape[: self.rank])
        if not (anchors := self.anchors(block)):
            return anywhere
        local = block.towards(block.choose(*anchors), anywhere)
        return local if self.near else block.choose(anywhere, anywhere, local)


@dataclasses.dataclass(frozen=True)
class Floats(Strategy):
    """Numbers from `low` to `high`."""

    low: float
    high: float

    def draw(self, block: Block, name: str) -> Table:
        uniform, small = block.rng.random(block.count), block.log_uniform(1e-6, 0)
        part = block.choose(*[uniform] * 6, small, small, 1 - small, uniform.round())
        return between(self.low, self.high, part)


@dataclasses.dataclass(frozen=True)
class Integers(Strategy):
    """Whole numbers from `low` to `high`."""

    low: int
    high: int

    def accept(self, name: str, value: Any) -> Table:
        return np.array(engine.count(name, value, -(2**31)))

    def draw(self, block: Block, name: str) -> Table:
        uniform = block.rng.integers(self.low, self.high, block.count, endpoint=True)
        small = self.low - 1 + ((self.high - self.low + 2) ** block.rng.random(block.count))
        ends = block.rng.choice([self.low, self.high], block.count)
        return block.choose(*[uniform] * 7, *[np.floor(small).astype(int)] * 2, ends)


def values(low: Any = None, high: Any = None, *, near: str | None = None) -> Strategy:
    """Values `[s]`: anywhere within `max|r| / (1 - discount)` of 0, or local.

    A local case is `v*`, or an earlier argument of this kind, plus an error on a log-uniform
    scale: random, of equal size in every state, or constant. With `low` and `high` the values stay
    in that range and `v*` plays no part. With `near`, every case is local to that argument.
    """
    return Values(1, _limits("values", low, high), near=near)


def q_values(low: Any = None, high: Any = None, *, near: str | None = None) -> Strategy:
    """Tables `[s, a]`, drawn as `values` are, with `q*` in place of `v*`."""
    return Values(2, _limits("q_values", low, high), near=near)


def _limits(name: str, low: Any, high: Any) -> Any:
    return None if low is None and high is None else interval(name, (low, high))


def policies(*, near: str | None = None) -> Strategy:
    """Probabilities `[s, a]`, the deterministic and the uniform ones among them.

    A second policy is close to an earlier one in some cases, and with `near` in all.
    """
    return Probabilities(2, near=near)


def distributions(size: int | None = None, *, near: str | None = None) -> Strategy:
    """Probabilities over the states, or over `size` things, point masses among them."""
    return Probabilities(1, None if size is None else engine.count("size", size), near=near)


def floats(low: float = 0.0, high: float = 1.0) -> Strategy:
    """A number from `low` to `high`: uniform, close to an end, or at one."""
    return Floats(*interval("floats", (low, high)))


def integers(low: int, high: int) -> Strategy:
    """A whole number from `low` to `high`, both included. It is traced, like every argument."""
    low = engine.count("low", low, -(2**31))
    return Integers(low, engine.count("high", high, low))
