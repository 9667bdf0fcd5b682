"""Detectors: one number an image, higher for more suspicious ones."""

from advsieve.detectors.base import Detector, Examples, FitData, Needs, TrainingData
from advsieve.detectors.beyond import BEYOND
from advsieve.detectors.cpr import CPR
from advsieve.detectors.disagreement import Disagreement
from advsieve.detectors.ebd import EBD
from advsieve.detectors.ebd_transforms import DeflectionEBD, MedianEBD, NonLocalEBD, PurifierEBD
from advsieve.detectors.esrm import ESRM
from advsieve.detectors.fadetector import FADetector
from advsieve.detectors.feature_squeezing import FeatureSqueezing
from advsieve.detectors.lhe_resnet import LHEResNet
from advsieve.detectors.magnet import MagNet
from advsieve.detectors.mahalanobis import Mahalanobis
from advsieve.detectors.max_softmax import MaxSoftmax
from advsieve.detectors.multilid import MultiLID
from advsieve.detectors.sid import SID
from advsieve.detectors.sieve import Sieve
from advsieve.detectors.sieve_robust import RobustSieve
from advsieve.detectors.spectral import SpectralDefense
from advsieve.detectors.trapdoor import Trapdoor

__all__ = [
    "BEYOND",
    "CPR",
    "EBD",
    "ESRM",
    "SID",
    "DeflectionEBD",
    "Detector",
    "Disagreement",
    "Examples",
    "FADetector",
    "FeatureSqueezing",
    "FitData",
    "LHEResNet",
    "MagNet",
    "Mahalanobis",
    "MaxSoftmax",
    "MedianEBD",
    "MultiLID",
    "Needs",
    "NonLocalEBD",
    "PurifierEBD",
    "RobustSieve",
    "Sieve",
    "SpectralDefense",
    "TrainingData",
    "Trapdoor",
]
