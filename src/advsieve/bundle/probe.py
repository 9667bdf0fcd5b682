"""Synthetic images whose stored scores show that a bundle still computes what it did when exported."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from advsieve.bundle.description import Measurement
from advsieve.detectors import Detector

logger = logging.getLogger(__name__)

TOLERANCE = 0.01
"""As a share of the scale of a score or logit. Another processor's rounding moves them far less."""
FLOAT32_ROUNDING = 1e-5
DISCS, CANDIDATES_A_PROBE = 150, 4
NOISE_LEVELS = (0, 8, 1, 3)


def dead_leaves(draw: np.random.Generator, shape: tuple[int, int, int]) -> Tensor:
    """Return shaded discs that hide one another, which have the edges and the spectrum of a photograph."""
    channels, height, width = shape
    rows, columns = np.ogrid[:height, :width]
    side, image = max(height, width), np.full(shape, draw.uniform(0, 255))
    for radius in np.sort(side / 30 / np.sqrt(draw.uniform(0.004, 1, DISCS)))[::-1]:
        down, across = rows - draw.uniform(0, height), columns - draw.uniform(0, width)
        inside = down**2 + across**2 < radius**2
        colour = draw.uniform(-20, 275) + draw.normal(0, 25, (channels, 1))
        image[:, inside] = colour + (draw.normal(0, 15) * down + draw.normal(0, 15) * across)[inside] / radius
    return torch.from_numpy(image)


def strokes(draw: np.random.Generator, shape: tuple[int, int, int]) -> Tensor:
    """Return a soft white scribble on black, as in a digit or a scan."""
    _, height, width = shape
    canvas, points = Image.new("L", (64, 64)), draw.uniform(12, 52, 2 * draw.integers(2, 6))
    ImageDraw.Draw(canvas).line(points.tolist(), 255, int(draw.integers(4, 9)), "curve")
    return torch.from_numpy(np.array(canvas.resize((width, height)), np.float64)).expand(shape)


def candidates(shape: tuple[int, int, int], count: int) -> Tensor:
    """Return uint8 images of both sorts, clean and with noise of an attack's size."""
    draw = np.random.default_rng(0)
    images = torch.stack(
        [(strokes if number % 3 == 2 else dead_leaves)(draw, shape) for number in range(count)]
    )
    noise = np.resize(NOISE_LEVELS, (count, 1, 1, 1)) * draw.choice([-1, 1], images.shape)
    return (images + torch.from_numpy(noise)).round().clamp(0, 255).to(torch.uint8)


def probe_images(detector: Detector, shape: tuple[int, int, int]) -> Tensor:
    """Choose images that span the detector's scores, as those on which it saturates would show no change.

    Large images are slow to score on every load, so they are few.
    """
    count = 16 if shape[1] * shape[2] <= 64 * 64 else 4
    images = candidates(shape, CANDIDATES_A_PROBE * count)
    _, distinct = np.unique(seeded_scores(detector, images).numpy(), return_index=True)
    return images[distinct[np.linspace(0, len(distinct) - 1, min(count, len(distinct))).round().astype(int)]]


def seeded_scores(detector: Detector, images: Tensor) -> Tensor:
    with torch.random.fork_rng([]):  # A user's detector may draw numbers.
        torch.default_generator.manual_seed(0)
        return detector.score(images)


@dataclass(frozen=True)
class Probe:
    """`logits` are the target's, and are empty if the detector does not read it."""

    images: Tensor
    scores: Tensor
    logits: Tensor

    @classmethod
    def record(cls, detector: Detector, shape: tuple[int, int, int]) -> Self:
        """Score new probe images of `shape`."""
        images = probe_images(detector, shape)
        if len(images) == 1:
            logger.warning("All probe images get one score, so the bundle may not notice an edited class.")
        logits = detector.target.logits(images) if detector.needs.target else torch.empty(0)
        return cls(images, seeded_scores(detector, images), logits)

    def has_same_logits(self, detector: Detector) -> bool:
        """Say whether the target of `detector` answers as the recorded one did."""
        logits = detector.target.logits(self.images)
        scale = self.logits.amax(1, keepdim=True) - self.logits.amin(1, keepdim=True)
        return logits.shape == self.logits.shape and bool(
            ((logits - self.logits).abs() <= TOLERANCE * scale).all()
        )

    def has_same_scores(self, detector: Detector, measurement: Measurement) -> bool:
        """Say whether `detector` scores as the recorded one did.

        A score's scale is its distance from the threshold, or the spread of clean scores if that is more.
        """
        clean = measurement.calibration_scores or measurement.clean_scores or [0.0]
        spread = float(np.ptp(np.quantile(clean, [0.25, 0.75])))
        scale = (self.scores - measurement.threshold).abs().clamp(min=spread)
        change = (seeded_scores(detector, self.images) - self.scores).abs()
        moved = change > TOLERANCE * scale + FLOAT32_ROUNDING * self.scores.abs()
        # Where a score jumps, as between two leading classes, rounding can carry an odd image across.
        return int(moved.sum()) <= len(moved) // 16
