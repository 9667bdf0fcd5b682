"""A fitted, calibrated detector as a folder that can be taken away: JSON and safetensors, no pickle."""

from advsieve.bundle.calibrated import CalibratedDetector, assemble, load_detector
from advsieve.bundle.description import Description, Measurement
from advsieve.bundle.destination import check_destination, check_sweep_destination
from advsieve.bundle.storage import copy_bundle, read_description

__all__ = [
    "CalibratedDetector",
    "Description",
    "Measurement",
    "assemble",
    "check_destination",
    "check_sweep_destination",
    "copy_bundle",
    "load_detector",
    "read_description",
]
