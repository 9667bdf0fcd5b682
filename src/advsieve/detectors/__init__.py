"""Detectors: one number an image, higher for more suspicious ones."""

from advsieve.detectors.base import Detector, Examples, FitData, Needs
from advsieve.detectors.ebd import EBD
from advsieve.detectors.lhe_resnet import LHEResNet

__all__ = ["EBD", "Detector", "Examples", "FitData", "LHEResNet", "Needs"]
