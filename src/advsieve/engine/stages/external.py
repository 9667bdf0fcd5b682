"""Adversarial images that were made elsewhere, judged as an attack's own output is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from advsieve.cache.shards import Layout, Producer, ShardedStage, ShardTable
from advsieve.cache.stage import UNKEYED
from advsieve.cache.store import Cache
from advsieve.data import ExternalImages
from advsieve.data.images import Preprocessing
from advsieve.engine.stages.examples import image_columns, verdict_columns
from advsieve.engine.stages.files import UserFiles, fingerprint
from advsieve.engine.stages.images import PartImages, Source
from advsieve.engine.stages.targets import StoredTarget
from advsieve.errors import require
from advsieve.pixels import Pixels, as_float, as_uint8

UNPAIRED = -1
FEWEST_COMPARED = 8


@dataclass(frozen=True)
class ImportedImages(ShardedStage):
    """A source image counts as attacked if it has an adversarial image and the target gets it right."""

    external: ExternalImages = field(metadata=UNKEYED)
    files: UserFiles
    paired: Sequence[int]
    """For each source image, the row of its adversarial image in `files`."""
    preprocessing: Preprocessing
    pixels: Pixels
    target: StoredTarget
    clean: ShardTable

    kind = "examples"
    activity = "Reading adversarial images"

    @property
    def layout(self) -> Layout:
        return self.clean.layout

    def producer(self, device: torch.device) -> Producer:
        given, target = self.external.open(self.files.paths, self.preprocessing), self.target.load(device)
        all_images, all_labels = self.clean.column("images"), self.clean.column("label")
        paired = torch.tensor(self.paired)

        def read(rows: Tensor) -> dict[str, Tensor]:
            clean, labels = all_images[rows], all_labels[rows]
            attacked = (target.logits(clean).argmax(1) == labels) & (paired[rows] != UNPAIRED)
            images, made = as_float(clean), given.read(paired[rows][attacked], clean[attacked])
            images[attacked] = as_float(as_uint8(made) if self.pixels == "uint8" else made)
            self.check_pairs(as_float(clean[attacked]), images[attacked])
            logits = target.logits(images)
            success = attacked & (logits.argmax(1) != labels)
            return image_columns(clean, images, self.pixels) | verdict_columns(
                labels, logits, attacked, success
            )

        return read

    def check_pairs(self, clean: Tensor, adversarial: Tensor) -> None:
        """In the wrong order, images of other classes would pass for attacks that worked."""
        if len(clean) >= FEWEST_COMPARED:
            nearest = torch.cdist(adversarial.flatten(1), clean.flatten(1)).argmin(1)
            require(
                (clean[nearest] == clean).flatten(1).all(1).float().mean() >= 0.5,
                f"Most images in {self.external.place} look more like another clean image than like their "
                "source. Check their order or names, and that they were made from this data set.",
            )

    def confirm(self) -> None:
        self.files.confirm()


@dataclass(frozen=True)
class Pairing:
    """`rows` gives the adversarial row of each unseen image that has one."""

    external: ExternalImages
    files: UserFiles
    rows: dict[int, int]

    def stage(self, name: str, part: PartImages, clean: ShardTable, target: StoredTarget) -> ImportedImages:
        paired = [self.rows.get(position, UNPAIRED) for position in part.positions]
        require(
            set(paired) != {UNPAIRED},
            f"None of the {len(self.rows)} images in {self.external.place} was made from one of the "
            f"{len(paired)} {name} images. Attack more of the unseen images, or raise the part's size.",
        )
        preprocessing, pixels = part.source.preprocessing, self.external.pixels
        return ImportedImages(self.external, self.files, paired, preprocessing, pixels, target, clean)


def pair(cache: Cache, external: ExternalImages, unseen: Source, count: int) -> Pairing:
    # Images in an archive go by their position: the attack on the first is `0.png`.
    names = unseen.image_names() or list(map(str, range(count)))
    files = external.files()
    return Pairing(external, fingerprint(cache, files), external.paired_rows(files, names))
