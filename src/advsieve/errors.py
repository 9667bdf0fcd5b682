"""The one exception for problems that the user can mend."""


class InputError(ValueError):
    """A bad setting, file or argument. The message names the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)
