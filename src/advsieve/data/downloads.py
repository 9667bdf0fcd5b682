"""MNIST and CIFAR-10, which torchvision downloads where there is no local copy."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from advsieve.data.dataset import Dataset, Split
from advsieve.data.images import Preprocessing
from advsieve.data.labelled import LabelledImages, from_arrays
from advsieve.errors import InputError, NotRunError, first_line
from advsieve.workdir import absolute


class Downloadable(Dataset):
    """Reads a local copy in any layout, torchvision's included, and otherwise fetches one."""

    torchvision_name: ClassVar[str]
    torchvision_folder: ClassVar[str]

    @property
    def download_folder(self) -> Path:
        """Where torchvision's layout is, or will be: in the data set's folder, or else in `data_root`."""
        own = self.folder / self.torchvision_folder
        return own if self.path or own.is_dir() else absolute(self.data_root) / self.torchvision_folder

    def files(self, split: Split) -> list[Path]:
        if not (self.folder / self.torchvision_folder).is_dir() and super().files("test"):
            return super().files(split)
        if not self.download_folder.is_dir() and self.path is None:
            self.download()
        return sorted(path for path in self.download_folder.glob("*") if path.suffix != ".gz")

    def open(self, split: Split, files: Sequence[Path], preprocessing: Preprocessing) -> LabelledImages:
        if files[0].parent != self.download_folder:
            return super().open(split, files, preprocessing)
        root = self.download_folder.parents[self.torchvision_folder.count("/")]
        try:
            dataset = self.from_torchvision(root, train=split == "train")
        except Exception as error:  # torchvision reports damage with several unrelated types.
            raise InputError(
                f"The files in {self.download_folder} are damaged or incomplete. "
                "Delete that folder to download them again."
            ) from error
        return from_arrays(dataset.data, dataset.targets)

    def download(self) -> None:
        """Fetch into a temporary folder, so that a failure leaves no part of a data set behind."""
        root = absolute(self.data_root)
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=root) as temporary:
            try:
                self.from_torchvision(Path(temporary), download=True)
            except Exception as error:  # As above, and each network failure has a type of its own.
                raise NotRunError(
                    f"Could not download {self.name}: {first_line(error)} Check the connection, "
                    "or give a local copy as dataset.path=DIR."
                ) from error
            if not self.download_folder.is_dir():  # A parallel job may have been quicker.
                self.download_folder.parent.mkdir(exist_ok=True)
                Path(temporary, self.torchvision_folder).rename(self.download_folder)

    def from_torchvision(self, root: Path, **options: bool) -> Any:
        import torchvision

        return getattr(torchvision.datasets, self.torchvision_name)(root, **options)


class MNIST(Downloadable):
    channels, size, classes = 1, 28, 10
    mean, std = (0.1307,), (0.3081,)
    torchvision_name, torchvision_folder = "MNIST", "MNIST/raw"

    def class_names(self) -> Sequence[str]:
        return [str(digit) for digit in range(10)]


class CIFAR10(Downloadable):
    channels, size, classes = 3, 32, 10
    # ImageNet's statistics, which the widely shared CIFAR-10 ResNets were trained with.
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    torchvision_name, torchvision_folder = "CIFAR10", "cifar-10-batches-py"

    def class_names(self) -> Sequence[str]:
        return ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
