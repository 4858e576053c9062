"""The errors that bad input raises."""


class InputError(ValueError):
    """Input that the library refuses. The message names the cause."""


class ModelError(InputError):
    """Arrays or a file that do not describe an MDP."""


class TooLargeError(InputError):
    """A model or a result that would not fit in memory."""
