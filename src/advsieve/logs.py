"""Diagnostics and progress, which go through `logging` to standard error."""

import logging
import os
import sys

LEVEL = "ADVSIEVE_LOG_LEVEL"
"""In the environment, so that launchers' workers and ranks inherit it."""


class StandardError(logging.Handler):
    """Looks the stream up for each record, as launchers replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def show_logs() -> None:
    """For advsieve's own processes. A program that imports advsieve sets up logging for itself."""
    logger = logging.getLogger("advsieve")
    logger.setLevel(os.environ.get(LEVEL, "INFO").upper())
    if not logger.handlers:
        logger.addHandler(StandardError())
