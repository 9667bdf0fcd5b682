"""Images as people upload them: at their own size, saved as a file, and read as `scan` reads one."""

import io
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from advsieve.attacks import BehindPreprocessing, Goal
from advsieve.cache.shards import HostStage, Layout, Producer, ShardedStage, ShardTable
from advsieve.data.decoding import pixels_of, read_all
from advsieve.data.images import Preprocessing, to_pillow, to_tensor
from advsieve.engine.stages.examples import UNTARGETED, AttackedImages, attack_columns, verdict_columns
from advsieve.engine.stages.images import PartImages
from advsieve.engine.stages.targets import StoredTarget
from advsieve.evaluation.controls import change_images, matched_noise

PHOTOS_A_SHARD = 16


def photo_columns(photos: Sequence[Tensor]) -> dict[str, Tensor]:
    """Return the columns that hold uint8 images of different shapes: flat, and padded to the longest."""
    return {
        "images": pad_sequence([photo.flatten() for photo in photos], batch_first=True),
        "shape": torch.tensor([photo.shape for photo in photos]),
    }


def image_reader(table: ShardTable) -> Callable[[int], Tensor]:
    """Return a function from a row to a batch of that one image, also for a table of `photo_columns`."""
    images, shapes = table.column("images"), table.column("shape")

    def read(row: int) -> Tensor:
        image = images[position := torch.tensor([row])]
        if image.ndim == 4:
            return image
        shape = torch.Size(shapes[position][0].tolist())
        return image[:, : shape.numel()].view(1, *shape)

    return read


@dataclass(frozen=True)
class Photos(HostStage):
    """A part's files at their own size, or reduced to `longest_side`, as messaging apps reduce them."""

    part: PartImages
    longest_side: int

    kind = "images"
    activity = "Reading photos"

    @property
    def layout(self) -> Layout:
        return Layout(len(self.part.positions), PHOTOS_A_SHARD)

    def producer(self, device: torch.device) -> Producer:
        source, positions = self.part.source, torch.tensor(self.part.positions)
        labels, preprocessing = source.open().labels, source.preprocessing

        def photo(path: Path) -> Tensor:
            image = pixels_of(path, preprocessing.channels, preprocessing.bits)
            image.thumbnail((self.longest_side, self.longest_side), Image.Resampling.LANCZOS)
            return to_tensor(image)

        def read(rows: Tensor) -> dict[str, Tensor]:
            photos = read_all(photo, [source.files.paths[position] for position in positions[rows].tolist()])
            return photo_columns(photos) | {"label": labels[positions[rows]]}

        return read

    def confirm(self) -> None:
        self.part.confirm()


@dataclass(frozen=True)
class AttackedPhotos(AttackedImages):
    """`clean` holds `Photos`, which are attacked through `preprocessing`. Those of one shape go together."""

    preprocessing: Preprocessing

    shards_on_a_gpu = 1  # Photos are large, and are padded to the largest of a call.

    def producer(self, device: torch.device) -> Producer:
        attack, read, labels = self.attack.build(), image_reader(self.clean), self.clean.column("label")
        source = BehindPreprocessing(self.source_model.load(device), self.preprocessing)
        target = BehindPreprocessing(self.target.load(device), self.preprocessing)

        def craft(rows: Tensor) -> dict[str, Tensor]:
            photos, alike = {row: read(row) for row in rows.tolist()}, defaultdict(list)
            for row, photo in photos.items():
                alike[photo.shape].append(row)
            found: dict[str, dict[int, Tensor]] = defaultdict(dict)
            for group in alike.values():
                clean = torch.cat([photos[row] for row in group])
                columns = attack_columns(attack, source, target, clean, labels[torch.tensor(group)])
                for name, column in columns.items():
                    found[name].update(zip(group, column, strict=True))
            ordered = {name: [column[row] for row in photos] for name, column in found.items()}
            images = photo_columns(ordered.pop("images"))
            return images | {name: torch.stack(column) for name, column in ordered.items()}

        return craft


@dataclass(frozen=True)
class Saving:
    """A trip through a real file, with Pillow's `format` and `options`, and then through `preprocessing`."""

    format: str
    options: Mapping[str, int]
    preprocessing: Preprocessing

    def __call__(self, image: Tensor) -> Tensor:
        file = io.BytesIO()
        to_pillow(image[0]).save(file, self.format, **self.options)
        return self.preprocessing.read(file.getvalue())[None]

    def of_rows(self, read: Callable[[int], Tensor], rows: Tensor) -> Tensor:
        """Save a few images at a time, side by side."""
        groups = (list(map(read, group.tolist())) for group in rows.split(PHOTOS_A_SHARD))
        return torch.cat([saved for images in groups for saved in read_all(self, images)])


@dataclass(frozen=True)
class SavedImages(HostStage):
    """What the model is given for each of `originals`, once that has been saved."""

    originals: ShardTable
    saving: Saving

    kind = "images"
    activity = "Saving images"

    @property
    def layout(self) -> Layout:
        return Layout.for_images(self.originals.layout.count, self.saving.preprocessing.size)

    def unsaved(self) -> Callable[[int], Tensor]:
        """Return a function from a row to the image to save."""
        return image_reader(self.originals)

    def producer(self, device: torch.device) -> Producer:
        read, labels = self.unsaved(), self.originals.column("label")
        return lambda rows: {
            "images": self.saving.of_rows(read, rows),
            "label": labels[rows],
        }


@dataclass(frozen=True)
class SavedChange(SavedImages):
    """A harmless change comes before the saving, as an attack does."""

    change: str

    kind = "controls"

    def unsaved(self) -> Callable[[int], Tensor]:
        read = image_reader(self.originals)
        return lambda row: change_images(read(row), self.change)


@dataclass(frozen=True)
class SavedNoise(SavedImages):
    crafted: ShardTable
    seed: int

    kind = "controls"

    def unsaved(self) -> Callable[[int], Tensor]:
        clean, crafted = image_reader(self.originals), image_reader(self.crafted)
        return lambda row: matched_noise(clean(row), crafted(row), self.seed)


@dataclass(frozen=True)
class SavedAttacks(ShardedStage):
    """The first rows of `crafted`, one for each of the saved `clean` images, saved and judged again.

    An image that saving alone makes the target get wrong counts as not attacked. The distortions stay those
    of the attack itself, before saving.
    """

    crafted: ShardTable
    clean: ShardTable
    saving: Saving
    target: StoredTarget

    kind = "examples"
    activity = "Saving attacks"

    @property
    def layout(self) -> Layout:
        return self.clean.layout

    def producer(self, device: torch.device) -> Producer:
        target, read = self.target.load(device), image_reader(self.crafted)

        def judge(rows: Tensor) -> dict[str, Tensor]:
            images, labels = (self.clean.column(name)[rows] for name in ("images", "label"))
            logits, aim = target.logits(images), self.crafted.column("aim")[rows]
            attacked = self.crafted.column("attacked")[rows] & (logits.argmax(1) == labels)
            if attacked.any():
                images[attacked] = self.saving.of_rows(read, rows[attacked])
                logits[attacked] = target.logits(images[attacked])
            success = attacked & Goal(labels).reached(logits)
            success &= (aim == UNTARGETED) | (logits.argmax(1) == aim)
            sizes = {name: self.crafted.column(name)[rows] * attacked for name in ("l0", "l2", "linf")}
            return sizes | verdict_columns(labels, logits, attacked, success) | {"images": images}

        return judge
