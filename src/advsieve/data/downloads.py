"""The small data sets that torchvision downloads where there is no local copy."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from advsieve.data.dataset import Dataset, Split
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages, from_arrays
from advsieve.data.labels import SPLITS
from advsieve.errors import InputError, NotRunError, first_line
from advsieve.workdir import absolute

CIFAR100_CLASSES = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
    castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
    elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard
    lobster man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear
    pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal
    shark shrew skunk skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank
    telephone television tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""


def download(name: str, root: Path, destination: Path, fetch: Callable[[Path], Path]) -> None:
    """`fetch` fills a temporary folder in `root` and returns what to keep, so a failure leaves nothing."""
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=root) as temporary:
        try:
            fetched = fetch(Path(temporary))
        except Exception as error:  # Each failure of a network or an archive has a type of its own.
            raise NotRunError(
                f"Could not download {name}: {first_line(error)} Check the connection, "
                "or give a local copy in a job's settings."
            ) from error
        if not destination.exists():  # A parallel job may have been quicker.
            destination.parent.mkdir(exist_ok=True)
            fetched.rename(destination)


class Downloadable(Dataset):
    """Reads a local copy in any layout, torchvision's included, and otherwise fetches one."""

    torchvision_name: ClassVar[str]
    torchvision_folder: ClassVar[str]

    @property
    def download_folder(self) -> Path:
        """Where torchvision's layout is, or will be: in the data set's folder, or else in `data_root`."""
        if self.folder.match(self.torchvision_folder):
            return self.folder
        own = self.folder / self.torchvision_folder
        return own if self.path or own.is_dir() else absolute(self.data_root) / self.torchvision_folder

    def files(self, split: Split) -> list[Path]:
        if not (self.folder / self.torchvision_folder).is_dir() and super().files("test"):
            return super().files(split)
        if not self.download_folder.is_dir() and self.path is None:
            download(self.name, absolute(self.data_root), self.download_folder, self.fetch)
        return self.published_files(split)

    def published_files(self, split: Split) -> list[Path]:
        return sorted(path for path in self.download_folder.glob("*") if path.suffix != ".gz")

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        if files[0] not in self.published_files(split) or (
            files[0].parent == self.folder and super().files(split)
        ):
            return super().open(split, files, preprocessing)
        try:
            return self.read(split)
        except Exception as error:  # torchvision reports damage with several unrelated types.
            raise InputError(
                f"The files in {self.download_folder} are damaged or incomplete. "
                "Delete that folder to download them again."
            ) from error

    def read(self, split: Split) -> LabelledImages:
        root = self.download_folder.parents[self.torchvision_folder.count("/")]
        dataset = self.from_torchvision(root, train=split == "train")
        return from_arrays(dataset.data, dataset.targets)

    def fetch(self, folder: Path) -> Path:
        self.from_torchvision(folder, download=True)
        return folder / self.torchvision_folder

    def from_torchvision(self, root: Path, **options: object) -> Any:
        """torchvision checks each file's MD5, before it unpickles CIFAR's."""
        import torchvision

        return getattr(torchvision.datasets, self.torchvision_name)(root, **options)


class MNIST(Downloadable):
    """LeCun, Cortes and Burges's handwritten digits."""

    channels, size, classes = 1, 28, 10
    mean, std = (0.1307,), (0.3081,)
    torchvision_name, torchvision_folder = "MNIST", "MNIST/raw"

    def class_names(self) -> Sequence[str]:
        return [str(digit) for digit in range(10)]


class CIFAR10(Downloadable):
    """Krizhevsky 2009, "Learning Multiple Layers of Features from Tiny Images"."""

    channels, size, classes = 3, 32, 10
    # ImageNet's statistics, which the widely shared CIFAR-10 ResNets were trained with.
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    torchvision_name, torchvision_folder = "CIFAR10", "cifar-10-batches-py"

    def class_names(self) -> Sequence[str]:
        return ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


class CIFAR100(Downloadable):
    """Krizhevsky 2009, with its 100 fine classes."""

    channels, size, classes = 3, 32, 100
    mean, std = (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)
    torchvision_name, torchvision_folder = "CIFAR100", "cifar-100-python"

    def class_names(self) -> Sequence[str]:
        return CIFAR100_CLASSES.split()


class SVHN(Downloadable):
    """Netzer et al. 2011's cropped house numbers, without the extra split. The digit 0 is class 0."""

    channels, size, classes = 3, 32, 10
    mean, std = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
    torchvision_name, torchvision_folder = "SVHN", "svhn"

    @property
    def download_folder(self) -> Path:
        return self.folder

    def class_names(self) -> Sequence[str]:
        return [str(digit) for digit in range(10)]

    def published_files(self, split: Split) -> list[Path]:
        return list(self.folder.glob(f"{split}_32x32.mat"))

    def read(self, split: Split) -> LabelledImages:
        dataset = self.from_torchvision(self.folder, split=split)
        return from_arrays(dataset.data.transpose(0, 2, 3, 1), dataset.labels)

    def fetch(self, folder: Path) -> Path:
        for split in SPLITS:
            self.from_torchvision(folder / self.torchvision_folder, split=split, download=True)
        return folder / self.torchvision_folder
