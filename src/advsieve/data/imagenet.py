"""ImageNet and Tiny ImageNet, or any subset of their classes, which go by WordNet id."""

from collections.abc import Sequence
from pathlib import Path

from advsieve.data.dataset import Dataset, Split
from advsieve.data.downloads import download
from advsieve.errors import require
from advsieve.workdir import absolute

TINY_FOLDER = "tiny-imagenet-200"
TINY_URL, TINY_MD5 = f"https://cs231n.stanford.edu/{TINY_FOLDER}.zip", "90528d7ca1a48142e341f4ef8d21d0de"


def descriptions() -> dict[str, str]:
    """Return the first English name of each of ImageNet's classes, by WordNet id and in the models' order."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    return {name: info.label_name_to_description(name).partition(",")[0] for name in info.label_names()}


class ImageNet(Dataset):
    """The 1,000 classes of Russakovsky et al. 2015."""

    channels, size, classes = 3, 224, 1000
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    crop_share = 0.875
    pretrained_use = "as_they_are"

    def class_names(self) -> Sequence[str]:
        return list(descriptions())

    def shown_names(self) -> Sequence[str]:
        return list(descriptions().values())


class TinyImageNet(Dataset):
    """Stanford CS231n's 200 classes at 64 pixels, in sorted order. Its validation split is the unseen one."""

    channels, size, classes = 3, 64, 200
    mean, std = (0.4802, 0.4481, 0.3975), (0.277, 0.2691, 0.2821)

    @property
    def folder(self) -> Path:
        own = super().folder
        if (own / TINY_FOLDER).is_dir():
            return own / TINY_FOLDER
        return own if self.path or own.is_dir() else absolute(self.data_root) / TINY_FOLDER

    def fetch(self, folder: Path) -> Path:
        from torchvision.datasets.utils import download_and_extract_archive

        download_and_extract_archive(TINY_URL, folder, md5=TINY_MD5)
        return folder / TINY_FOLDER

    def ensure_present(self) -> None:
        if not self.folder.is_dir():
            download(self.name, absolute(self.data_root), self.folder, self.fetch)

    def files(self, split: Split) -> list[Path]:
        self.ensure_present()
        return super().files(split)

    def class_names(self) -> Sequence[str]:
        self.ensure_present()
        if self.parquet or self.is_archive:
            own = next((rows.names for rows in self.parquet.values()), [])
            return own if len(own) == self.classes else [str(label) for label in range(self.classes)]
        listed = self.folder / "wnids.txt"
        names = (
            listed.read_text().split()
            if listed.is_file()
            else [each.name for each in self.folder.glob("train/n*")]
        )
        require(len(names) == self.classes, f"{listed} must list Tiny ImageNet's {self.classes} classes.")
        return sorted(names)

    def shown_names(self) -> Sequence[str]:
        known = descriptions()
        return [known.get(name, name) for name in self.class_names()]
