"""Data sets, image files and splits."""

from advsieve.data.dataset import Dataset
from advsieve.data.downloads import CIFAR10, CIFAR100, MNIST, SVHN
from advsieve.data.external import ExternalImages
from advsieve.data.imagenet import ImageNet, TinyImageNet
from advsieve.data.mnist_sample import MNISTSample
from advsieve.data.own import folder_dataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "SVHN",
    "Dataset",
    "ExternalImages",
    "ImageNet",
    "MNISTSample",
    "TinyImageNet",
    "folder_dataset",
]
