"""Refusals of a wrong name that offer the nearest right one."""

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

from jaxrl_tab.errors import InputError


def nearest(name: Any, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that is most like `name`, if any is like it."""
    lowered = {x.lower(): x for x in known}
    found = difflib.get_close_matches(str(name).lower(), lowered, 1, likeness)
    return lowered[found[0]] if found else None


def require_known(name: Any, known: Iterable[str], kind: str, owner: str = "there is") -> None:
    """Refuse a `name` that is not among `known`."""
    names = list(known)
    if name in names:
        return
    advice = (meant := nearest(name, names)) and f"did you mean {meant!r}?"
    listed = f"choose from {', '.join(names)}" if names else "there are none"
    raise InputError(f"{owner} no {kind} {name!r}; {advice or listed}")


def require_arguments(
    function: Callable[..., Any],
    given: Collection[str],
    name: str,
    supplied: Collection[str] = (),
    also: Collection[str] = (),
) -> None:
    """Refuse keywords that `function` lacks, and the lack of one that it needs.

    `supplied` come from elsewhere, and `also` are further names to suggest.
    """
    parameters = inspect.signature(function).parameters.values()
    named = [x for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
    if not any(x.kind is x.VAR_KEYWORD for x in parameters):
        known = [x.name for x in named if x.name not in supplied or x.name in given]
        for keyword in given:
            require_known(keyword, [*known, *also], "setting", f"{name} has")
    needed = [x.name for x in named if x.default is x.empty]
    if lacking := [x for x in needed if x not in given and x not in supplied]:
        raise InputError(f"{name} needs {' and '.join(lacking)}")
