"""The errors that bad input raises."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """Input that the library refuses. The message names the cause."""


class ModelError(InputError):
    """Arrays or a file that do not describe an MDP."""


class TooLargeError(InputError):
    """A model or a result that would not fit in memory."""


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Start the message of any refusal in this block with `place`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
