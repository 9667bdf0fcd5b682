"""What the report shows beside the rates. Cached, as these need the detector and a cached job does not."""

import io
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from advsieve.cache.entries import Draft
from advsieve.cache.shards import ShardColumn
from advsieve.cache.stage import Stage
from advsieve.data.images import to_pillow
from advsieve.engine.stages.detection import StoredDetector
from advsieve.errors import require
from advsieve.pixels import as_float, as_uint8
from advsieve.rank import Rank
from advsieve.results.record import BINS_A_LEVEL, GALLERY
from advsieve.rows import batches

NOTES = "notes.json"
SMALLEST_TILE = 160


@dataclass(frozen=True)
class ImageStatistics(Stage):
    """The detector's `image_statistics` of every image."""

    detector: StoredDetector
    images: ShardColumn

    kind = "illustrations"

    def outputs(self) -> list[str]:
        return [NOTES]

    @torch.no_grad()
    def run(self, draft: Draft, rank: Rank) -> None:
        detector, found = self.detector.load(rank.device).eval(), defaultdict[str, list[float]](list)
        for images in batches(self.images, self.images.layout.rows_a_shard):
            for name, values in detector.image_statistics(images.to(detector.device)).items():
                found[name] += values.tolist()
        draft.write_json(NOTES, found)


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
    """Histograms of both images' values, before and after the detector's `reduced_images`."""

    def outputs(self) -> list[str]:
        return [NOTES]

    @torch.no_grad()
    def run(self, draft: Draft, rank: Rank) -> None:
        assert self.detector
        detector, counts = self.detector.load(rank.device).eval(), {}
        pair = self.pair().to(detector.device)
        reduced = detector.reduced_images(pair)
        for state, images in () if reduced is None else (("before", pair), ("after", reduced)):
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
    """Tiles side by side: clean, adversarial, their difference, and the detector's view of both.

    A heading names them, and small ones are enlarged. The notes say how to take both back.
    """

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
        zoom = math.ceil(SMALLEST_TILE / clean.shape[-1])
        image = to_pillow(as_uint8(strip[None])[0].repeat_interleave(zoom, 1).repeat_interleave(zoom, 2))
        side = zoom * clean.shape[-1]
        heading, font = side // 5, ImageFont.load_default(side // 10)
        sheet, file = Image.new("RGB", (image.width, heading + image.height), "white"), io.BytesIO()
        sheet.paste(image, (0, heading))
        names = ["clean", "adversarial", f"change x {gain:.3g}", "view of clean", "view of adversarial"]
        for place, name in enumerate(names[: len(tiles)]):
            ImageDraw.Draw(sheet).text(((place + 0.5) * side, heading / 2), name, "black", font, "mm")
        sheet.save(file, "PNG", compress_level=1)
        draft.write(GALLERY, file.getvalue())
        draft.write_json(NOTES, {"gain": gain, "tiles": len(tiles), "zoom": zoom, "heading": heading})
