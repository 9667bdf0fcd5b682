"""What the report shows beside the rates. Cached, as these need the detector and a cached job does not."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from advsieve.cache.entries import Draft
from advsieve.cache.shards import Layout, Producer, ShardColumn, ShardedStage
from advsieve.cache.stage import Stage
from advsieve.data.images import to_pillow
from advsieve.detectors import EBD, Detector
from advsieve.detectors.ebd_transforms import TransformedEBD
from advsieve.engine.stages.detection import StoredDetector
from advsieve.errors import require
from advsieve.features import entropy, reduce_bit_depth
from advsieve.pixels import as_float, as_uint8
from advsieve.rank import Rank
from advsieve.reporting.figures import encode
from advsieve.reporting.report.artifacts import BINS_A_LEVEL, GALLERY

NOTES = "notes.json"
FORMS_OF_EBD = (EBD, TransformedEBD)


def reduced(detector: Detector, images: Tensor) -> Tensor:
    """Return the images whose entropy a form of EBD compares with that of `images`."""
    assert isinstance(detector, FORMS_OF_EBD)
    with torch.no_grad():
        if isinstance(detector, EBD):
            return reduce_bit_depth(images, detector.bit_depth)
        return detector.eval().transform(images.to(detector.device)).to(images.device)


@dataclass(frozen=True)
class Entropies(ShardedStage):
    detector: StoredDetector
    images: ShardColumn

    kind = "illustrations"
    activity = "Measuring entropies"

    @property
    def layout(self) -> Layout:
        return self.images.layout

    def producer(self, device: torch.device) -> Producer:
        detector = self.detector.load(device)

        def measure(rows: Tensor) -> dict[str, Tensor]:
            images = self.images[rows]
            return {"before": entropy(images), "after": entropy(reduced(detector, images))}

        return measure


@dataclass(frozen=True)
class Example(Stage):
    """One source image and its attack."""

    detector: StoredDetector | None
    clean: ShardColumn
    attacked: ShardColumn
    row: int

    kind = "illustrations"

    def pair(self) -> Tensor:
        return torch.cat([column[torch.tensor([self.row])] for column in (self.clean, self.attacked)])


class ValueCounts(Example):
    def outputs(self) -> list[str]:
        return [NOTES]

    def run(self, draft: Draft, rank: Rank) -> None:
        assert self.detector
        pair, counts = self.pair(), {}
        for state, images in (("before", pair), ("after", reduced(self.detector.load(rank.device), pair))):
            for name, image in zip(("clean", "adversarial"), as_float(images).clamp(0, 1), strict=True):
                bins = (image.flatten() * 255 * BINS_A_LEVEL).round().long()
                counts[f"{name}_{state}"] = {
                    "distinct": len(image.unique()),
                    "counts": bins.bincount().tolist(),
                }
        draft.write_json(NOTES, counts)


def stretched(maps: Tensor) -> Tensor:
    """Bring all `maps` into [0, 1] by one scale, which a few extreme values do not decide."""
    low, high = np.quantile(maps.numpy(), [0.005, 0.995]).tolist()
    if low < 0 < high:  # Zero is then mid grey.
        low, high = -max(-low, high), max(-low, high)
    return ((maps - low) / (high - low)).clamp(0, 1) if high > low else torch.full_like(maps, 0.5)


class GalleryStrip(Example):
    """Square tiles side by side: clean, adversarial, their difference, and the detector's view of both."""

    def outputs(self) -> list[str]:
        return [GALLERY, NOTES]

    def views(self, rank: Rank) -> list[Tensor]:
        if not self.detector:
            return []
        detector, pair = self.detector.load(rank.device).eval(), self.pair()
        with torch.no_grad():
            maps = detector.view(pair.to(detector.device))
        if maps is None:
            return []
        require(
            maps.ndim == 4 and len(maps) == 2 and maps.shape[1] in (1, 3),
            f"{type(detector).__name__}.view must return a map of one or three channels for each image.",
        )
        maps = torch.nn.functional.interpolate(maps.float().cpu().nan_to_num(0, 0, 0), pair.shape[-2:])
        return list(stretched(maps))

    def run(self, draft: Draft, rank: Rank) -> None:
        clean, adversarial = as_float(self.pair())
        gain = 0.5 / float((adversarial - clean).abs().max().clamp(min=1e-12))
        tiles = [clean, adversarial, 0.5 + gain * (adversarial - clean), *self.views(rank)]
        strip = torch.cat([tile.expand(3, -1, -1) for tile in tiles], 2).clamp(0, 1)
        draft.write(GALLERY, encode(to_pillow(as_uint8(strip[None])[0])))
        draft.write_json(NOTES, {"gain": gain, "tiles": len(tiles)})
