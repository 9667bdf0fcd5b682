"""The failures that are explained in a sentence, with no traceback."""

import errno
import re
import traceback


class InputError(ValueError):
    """A bad setting, file or argument. The message names the cause and the remedy."""


class NotRunError(InputError):
    """Data or weights that the job needs are not at hand. In a sweep that is an outcome, not a failure."""


class JobError(RuntimeError):
    """Something outside the job stopped it, such as a killed process or an unreachable server."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def first_line(error: BaseException) -> str:
    """Return the start of a library's error message as a sentence, to quote in one of ours."""
    return (str(error).strip().partition("\n")[0][:300].rstrip(".: ") or type(error).__name__) + "."


def explain(error: BaseException) -> str:
    """Return what to tell the user. Only a fault in code, theirs or ours, keeps its traceback."""
    if isinstance(error, InputError | JobError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk is full. Free some space, then run the same command to go on."
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Check that path and its permissions."
    return "".join(traceback.format_exception(error)).rstrip()


def cause(explanation: str) -> str:
    """Return what `explain` said, less any traceback before the error's own message."""
    return re.split(r'(?m)^  File ".*\n(?:  .*\n)*', explanation)[-1].strip()


def exit_status(error: BaseException) -> int:
    return 2 if isinstance(error, InputError) else 1
