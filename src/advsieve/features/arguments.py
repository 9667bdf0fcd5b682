"""Checks of the numbers that the image functions take."""

from numbers import Integral

from advsieve.arguments import is_number
from advsieve.errors import require


def check_bit_depth(bit_depth: int) -> None:
    require(
        is_number(bit_depth, Integral) and 1 <= bit_depth <= 7,
        f"bit_depth must be a whole number from 1 to 7, fewer than an image's 8 bits, not {bit_depth!r}.",
    )


def check_window(window: int) -> None:
    require(
        is_number(window, Integral) and window >= 1,
        f"window is a side in pixels: pass a whole number of at least 1, not {window!r}.",
    )
