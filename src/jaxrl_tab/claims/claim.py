"""`given`: a function of one case, with the strategies that draw its arguments."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from jaxrl_tab.claims.comparisons import Comparison
from jaxrl_tab.claims.strategies import Strategy
from jaxrl_tab.errors import InputError

Statement = Callable[..., Comparison]


class Claim:
    """A statement about every case. Calling it evaluates one case, in the caller's precision.

    Attributes:
        name: the function's name, with hyphens for underscores.
        strategies: how each argument is drawn, in the order of drawing.
        examples: cases that are checked besides the random ones.
        controls: false variants, which show that the cases can tell true from false.
    """

    def __init__(
        self, function: Statement, strategies: dict[str, Strategy], examples: list[dict[str, Any]]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.strategies, self.examples = function, strategies, examples
        self.name = getattr(function, "__name__", "claim").replace("_", "-")
        self.controls: list[Claim] = []
        try:
            inspect.signature(function).bind(**strategies)
        except TypeError as cause:
            raise InputError(f"the strategies do not fit {self.name}: {cause}") from None

    def __call__(self, *arguments: Any, **named: Any) -> Comparison:
        return self.function(*arguments, **named)

    def __repr__(self) -> str:
        return f"Claim({self.name}, given {', '.join(self.strategies)})"

    def example(self, **arguments: Any) -> None:
        """Add a case, such as an extremal MDP, to this claim and its controls."""
        if arguments.keys() != self.strategies.keys():
            raise InputError(
                f"an example of {self.name} needs {', '.join(self.strategies)}, "
                f"but has {', '.join(arguments) or 'nothing'}"
            )
        self.examples.append(
            {name: self.strategies[name].accept(name, x) for name, x in arguments.items()}
        )

    def control(self, function: Statement) -> "Claim":
        """Decorate a false variant with the same arguments. `verify` fails unless it is refuted."""
        control = Claim(function, self.strategies, self.examples)
        self.controls.append(control)
        return control


def given(**strategies: Strategy) -> Callable[[Statement], Claim]:
    """Make a pure function of one case into a claim, with one strategy for each argument."""
    if not strategies:
        raise InputError("given needs a strategy for each argument, such as mdp=claims.mdps()")
    for name, strategy in strategies.items():
        if not isinstance(strategy, Strategy):
            raise InputError(f"{name} needs a strategy, such as claims.mdps(), not {strategy!r}")
    ordered = dict(sorted(strategies.items(), key=lambda item: item[1].stage))
    earlier: dict[str, Strategy] = {}
    for name, strategy in ordered.items():
        strategy.require(name, earlier)
        earlier[name] = strategy
    return lambda function: Claim(function, ordered, [])
