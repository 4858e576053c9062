"""`jaxrl-tab verify`."""


def verify() -> None:
    """Check claims on random MDPs."""
    raise NotImplementedError
