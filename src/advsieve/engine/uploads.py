"""The kind of file that a job's images travel in, and the stages that take them through it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from advsieve.cache.shards import ShardedStage, ShardTable
from advsieve.cache.store import Cache
from advsieve.data.images import Preprocessing
from advsieve.engine.settings import Upload
from advsieve.engine.stages.examples import ChangedImages, NoisyImages
from advsieve.engine.stages.images import PartImages
from advsieve.engine.stages.targets import StoredTarget
from advsieve.engine.stages.uploads import Photos, SavedAttacks, SavedChange, SavedImages, SavedNoise, Saving


@dataclass(frozen=True)
class Uploader:
    """Takes images through the kind of file in `upload`. A PNG at the input size changes nothing."""

    upload: Upload
    preprocessing: Preprocessing
    cache: Cache

    def table(self, stage: ShardedStage) -> ShardTable:
        return ShardTable(self.cache.ensure(stage), stage.layout)

    @property
    def saving(self) -> Saving:
        upload, preprocessing = self.upload, self.preprocessing
        if upload.size == "input":  # Such images have had their resize and crop.
            preprocessing = replace(preprocessing, keeps_input_size=True)
        options = {"quality": upload.quality} if upload.quality else {"compress_level": 0}
        return Saving(upload.format, options, preprocessing)

    def originals(self, part: PartImages) -> ShardTable:
        """Return the clean images that an attack starts from."""
        return self.table(Photos(part, self.upload.longest_side) if self.upload.size == "own" else part)

    def clean(self, part: PartImages) -> ShardTable:
        """Return the clean images as they come out of their files."""
        originals = self.originals(part)
        return originals if self.upload.is_plain else self.table(SavedImages(originals, self.saving))

    def attacked(self, part: PartImages, crafted: ShardTable, target: StoredTarget) -> ShardTable:
        """Return the `crafted` images as they come out of their files, and whether they still work."""
        if self.upload.is_plain:
            return crafted
        return self.table(SavedAttacks(crafted, self.clean(part), self.saving, target))

    def controls(
        self, part: PartImages, crafted: ShardTable, changes: Iterable[str], seed: int
    ) -> dict[str, ShardTable]:
        """Return the clean images with noise of each attack's size, and after each harmless change."""
        originals = self.originals(part)
        stages: dict[str, ShardedStage]
        if self.upload.is_plain:
            stages = {"noise": NoisyImages(originals.column("images"), crafted.column("images"), seed)}
            stages |= {name: ChangedImages(originals.column("images"), name) for name in changes}
        else:
            stages = {"noise": SavedNoise(originals, self.saving, crafted, seed)}
            stages |= {name: SavedChange(originals, self.saving, name) for name in changes}
        return {name: self.table(stage) for name, stage in stages.items()}
