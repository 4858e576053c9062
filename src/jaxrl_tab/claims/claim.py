"""`given`: a function of one case, with the strategies that draw its arguments."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax

from jaxrl_tab.claims.comparisons import Comparison, all_of
from jaxrl_tab.claims.genes import Tables
from jaxrl_tab.claims.space import Case, Strategies, example_case
from jaxrl_tab.claims.strategy import Samples, Strategy
from jaxrl_tab.errors import InputError

Statement = Callable[..., Comparison]

_NEEDS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class Claim:
    """A statement about every case. Calling it evaluates one case, in the caller's precision.

    Attributes:
        name: the function's name, with hyphens for underscores.
        statement: its docstring.
        strategies: how each argument is drawn, in the order of drawing.
        examples: cases that are checked besides the random ones.
        controls: false variants, which show that the cases can tell true from false.
    """

    def __init__(self, function: Statement, strategies: Strategies, examples: list[Case]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.strategies, self.examples = function, strategies, examples
        self.name = getattr(function, "__name__", "claim").replace("_", "-")
        self.statement = inspect.cleandoc(function.__doc__ or "")
        self.controls: list[Claim] = []
        try:
            inspect.signature(function).bind(**strategies)
        except TypeError as cause:
            raise InputError(f"the strategies do not fit {self.name}: {cause}") from None

    def __call__(self, *arguments: Any, **named: Any) -> Comparison:
        return self.function(*arguments, **named)

    def __repr__(self) -> str:
        return f"Claim({self.name}, given {', '.join(self.strategies)})"

    @property
    def samples(self) -> Samples | None:
        """The strategy that makes the claim statistical, if it has one."""
        return next((x for x in self.strategies.values() if isinstance(x, Samples)), None)

    def example(self, **arguments: Any) -> None:
        """Add a case, such as an extremal MDP, to this claim and its controls."""
        if self.samples is not None:
            arguments[self.samples.name] = 0
        if arguments.keys() != self.strategies.keys():
            raise InputError(
                f"an example of {self.name} needs {', '.join(self.strategies)}, "
                f"but has {', '.join(arguments) or 'nothing'}"
            )
        self.examples.append(example_case(self.strategies, arguments))

    def control(self, function: Statement) -> "Claim":
        """Decorate a false variant with the same arguments. `verify` fails unless it is refuted."""
        control = Claim(function, self.strategies, self.examples)
        self.controls.append(control)
        return control

    def traced(self, parts: Tables, **others: Any) -> Comparison:
        """The comparison, as one flat list of elements, for the traced parts of a case."""
        arguments = {name: strategy.build(parts) for name, strategy in self.strategies.items()}
        try:
            result = self.function(**arguments | others)
        except _NEEDS_A_VALUE as cause:
            raise InputError(
                f"{self.name} needs the value of an argument, but arguments are traced: "
                "use jax.numpy, with where= for an if and lax.fori_loop for a range"
            ) from cause
        if not isinstance(result, Comparison):
            raise InputError(
                f"{self.name} must return claims.at_most(...), claims.equal(...) or "
                f"claims.all_of(...), not {type(result).__name__}"
            )
        if not result.left.size:
            # Say, differences between neighbours in an MDP of one state: nothing is claimed.
            return jax.tree.map(lambda x: jax.numpy.zeros(1, x.dtype), result)
        return all_of(result)


def given(**strategies: Strategy) -> Callable[[Statement], Claim]:
    """Make a pure function of one case into a claim, with one strategy for each argument."""
    if not strategies:
        raise InputError("given needs a strategy for each argument, such as mdp=claims.mdps()")
    for name, strategy in strategies.items():
        if not isinstance(strategy, Strategy):
            raise InputError(f"{name} needs a strategy, such as claims.mdps(), not {strategy!r}")
    if sum(isinstance(x, Samples) for x in strategies.values()) > 1:
        raise InputError("a claim takes claims.samples() once; split that key for more")
    ordered: Strategies = {}
    for name in sorted(strategies, key=lambda x: (strategies[x].stage, bool(strategies[x].near))):
        ordered[name] = strategies[name].named(name, ordered)
    return lambda function: Claim(function, ordered, [])
