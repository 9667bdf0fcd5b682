"""Dividing the unseen images into the protocol's parts."""

from collections.abc import Mapping

import numpy as np

from advsieve.errors import require

PARTS = ("fit", "calibration", "evaluation")
VALIDATION_PERIOD = 5


def divide(count: int, shares: Mapping[str, float], split_seed: int) -> dict[str, list[int]]:
    """Return the positions of each whole part. Any start of a part is a random sample of it."""
    # RandomState's stream is frozen, so that a split seed means the same images under every NumPy.
    order = np.random.RandomState(split_seed).permutation(count)
    edges = np.rint(np.cumsum([shares[part] for part in PARTS]) * count).astype(int)
    return {part: positions.tolist() for part, positions in zip(PARTS, np.split(order, edges), strict=False)}


def take(part: str, positions: list[int], asked: int | None, usual: int | None) -> list[int]:
    """Return the start of a part: exactly `asked` images, or else up to the data set's `usual` number."""
    require(
        asked is None or asked <= len(positions),
        f"samples.{part}={asked} is more than the {len(positions)} images of that part. "
        f"Ask for fewer, or raise shares.{part}.",
    )
    return positions[: usual if asked is None else asked]


def hold_out_validation(fit: list[int]) -> tuple[list[int], list[int]]:
    """Return what remains of `fit`, and every fifth image of it. No image changes side as `fit` grows."""
    remaining = fit.copy()
    del remaining[VALIDATION_PERIOD - 1 :: VALIDATION_PERIOD]
    return remaining, fit[VALIDATION_PERIOD - 1 :: VALIDATION_PERIOD]
