"""What the spatial rich model counts (Fridrich and Kodovsky 2012), as tables for its kernel.

A submodel takes the minimum and maximum over a set of residuals, and scans them along rows. Turning and
mirroring the image gives all the other sets and scans that count towards the same submodel.
"""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

from advsieve.features.kernels import Array

LEVELS, RUN = 5, 4
BINS = LEVELS**RUN
COMPASS = {
    "E": (0, 1),
    "NE": (-1, 1),
    "N": (-1, 0),
    "NW": (-1, -1),
    "W": (0, -1),
    "SW": (1, -1),
    "S": (1, 0),
    "SE": (1, 1),
}
SQUARE_3 = np.outer([1, -2, 1], [-1, 2, -1])
SQUARE_5 = np.array(
    [[-1, 2, -2, 2, -1], [2, -6, 8, -6, 2], [-2, 8, -12, 8, -2], [2, -6, 8, -6, 2], [-1, 2, -2, 2, -1]]
)

ODD_ORDER_SETS = [
    "E W",
    "N S",
    "E N",
    "W N E",
    "N E S",
    "E N W S",
    "E NE N",
    "E NE N NW",
    "SE E NE N",
    "SE E NE N NW",
]
SECOND_ORDER_SETS = ["E N", "E N NE NW", "E N NE", "E NE", "N NE"]
EDGE_SETS = ["N W", "N S", "E W", "E N W S"]


@dataclass(frozen=True)
class Family:
    """`scans` has a row for each pass: its submodel, whether it is vertical, and its residuals as bits."""

    filters: Array
    steps: tuple[float, ...]
    scans: Array
    shares: Array
    is_linear: list[bool]


def along_compass(taps: dict[int, int]) -> dict[str, Array]:
    """Return the filter with these `taps`, by distance from the centre, in each of the eight directions."""
    reach = max(map(abs, taps))
    filters = {name: np.zeros((2 * reach + 1,) * 2, int) for name in COMPASS}
    for (name, (down, right)), (offset, value) in itertools.product(COMPASS.items(), taps.items()):
        filters[name][reach + offset * down, reach + offset * right] = value
    return filters


def halves(square: Array) -> dict[str, Array]:
    """Return the four edge filters of a `square` filter, by the side that each keeps."""
    upper = square * (np.arange(len(square)) <= len(square) // 2)[:, None]
    return {name: np.rot90(upper, turns) for turns, name in enumerate(["N", "W", "S", "E"])}


def family(
    named: dict[str, Array], steps: tuple[float, ...], extreme: list[str], linear: list[str]
) -> Family:
    """Each of `linear` is a residual, whose turned copies count too, or `A/B`: A along rows and B down."""
    distinct = {np.ascontiguousarray(each).tobytes(): each for each in named.values()}
    bit = {content: 1 << position for position, content in enumerate(distinct)}

    def bits(filters: list[Array]) -> int:
        return sum({bit[np.ascontiguousarray(each).tobytes()] for each in filters})

    scans = []
    for submodel, names in enumerate(extreme + linear):
        if "/" in names:
            found = {(vertical, bits([named[name]])) for vertical, name in enumerate(names.split("/"))}
        else:
            turned = [(turns, [np.rot90(named[name], turns) for name in names.split()]) for turns in range(4)]
            turned += [(turns + 1, [each.T for each in filters]) for turns, filters in turned]
            found = {(turns % 2, bits(filters)) for turns, filters in turned}
        scans += [(submodel, *scan, 2 / len(found)) for scan in sorted(found)]
    scans.sort(key=lambda scan: scan[2])  # Passes over the same residuals then share their extremes.
    table, is_linear = np.array(scans), [False] * len(extreme) + [True] * len(linear)
    return Family(
        np.stack(list(distinct.values())), steps, table[:, :3].astype(np.int64), table[:, 3].copy(), is_linear
    )


@cache
def families() -> list[Family]:
    """Return all the residual families of the rich model."""
    # An odd-order residual is its opposite's negative, one pixel on, so only one of each pair is counted.
    one_of_each = ["E/N", "N/E"]
    return [
        family(along_compass({0: -1, 1: 1}), (1, 2), ODD_ORDER_SETS, one_of_each),
        family(along_compass({-1: 1, 0: -2, 1: 1}), (2, 3, 4), SECOND_ORDER_SETS, ["E", "N"]),
        family(along_compass({-1: 1, 0: -3, 1: 3, 2: -1}), (3, 4.5, 6), ODD_ORDER_SETS, one_of_each),
        family(halves(SQUARE_3) | {"all": SQUARE_3}, (4, 6, 8), EDGE_SETS, ["N", "E", "all"]),
        family(halves(SQUARE_5) | {"all": SQUARE_5}, (12, 18, 24), EDGE_SETS, ["N", "E", "all"]),
    ]


@cache
def merged_bins(is_linear: bool) -> Array:
    """Return the feature that each run counts towards: reversed runs merge, and linear ones' negatives."""
    runs = np.arange(BINS).reshape([LEVELS] * RUN)
    lowest = np.minimum(runs, runs.T).ravel()
    return np.unique(np.minimum(lowest, lowest[::-1]) if is_linear else lowest, return_inverse=True)[1]
