"""The one exception for problems that the user can mend."""


class InputError(ValueError):
    """A bad setting, file or argument. The message names the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def first_line(error: BaseException) -> str:
    """Return the start of a library's error message as a sentence, to quote in one of ours."""
    return (str(error).strip().partition("\n")[0][:300].rstrip(".: ") or type(error).__name__) + "."
