"""Data sets, image files and splits."""

from advsieve.data.dataset import Dataset
from advsieve.data.downloads import CIFAR10, MNIST
from advsieve.data.external import ExternalImages
from advsieve.data.imagenet import ImageNet
from advsieve.data.mnist_sample import MNISTSample
from advsieve.data.own import folder_dataset

__all__ = ["CIFAR10", "MNIST", "Dataset", "ExternalImages", "ImageNet", "MNISTSample", "folder_dataset"]
