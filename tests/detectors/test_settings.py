"""Defaults and checks, for a caller in Python."""

import inspect

import pytest

from advsieve import attacks, detectors
from advsieve.defaults import Configurable, DataInfo
from advsieve.errors import InputError
from advsieve.training.classification import Augmentation
from advsieve.training.task import Recipe

KINDS = [
    kind
    for package in (attacks, detectors)
    for kind in map(vars(package).get, package.__all__)
    if isinstance(kind, type) and issubclass(kind, Configurable) and not inspect.isabstract(kind)
]
RECIPE = {"optimizer": "adam", "learning_rate": 0.1, "epochs": 1, "batch_size": 2}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind is not detectors.PurifierEBD])
def test_it_needs_no_arguments_and_names_one_that_makes_no_sense(kind):
    assert isinstance(kind(), kind)
    for name in inspect.signature(kind.__init__).parameters.keys() - {"self"}:
        with pytest.raises(InputError, match=name):
            kind(**{name: object()})


@pytest.mark.parametrize(
    ("kind", "others", "name", "values"),
    [
        (detectors.BEYOND, {}, "label_weight", [-0.1, 1.1]),
        (detectors.BEYOND, {}, "quorum", [0, 20]),
        (detectors.CPR, {}, "eps", [0, 2]),
        (detectors.MagNet, {}, "temperatures", [(10, 0)]),
        (detectors.EBD, {}, "bit_depth", [0, 8, True]),
        (detectors.ESRM, {}, "classes_tried", [-1]),
        (detectors.FADetector, {}, "code", [0, 1.1]),
        (detectors.FADetector, {}, "layer", [-0.1, 2]),
        (detectors.FeatureSqueezing, {}, "non_local", [(11, 3), (11, 0, 4)]),
        (detectors.FeatureSqueezing, {"median": None, "non_local": None}, "bits", [None]),
        (detectors.Mahalanobis, {}, "layers", [0, []]),
        (detectors.MultiLID, {"references": 50}, "neighbours", [1, 51]),
        (detectors.SID, {}, "wavelet", ["morl"]),
        (detectors.Trapdoor, {"size": 8}, "patch", [0, 9]),
        (detectors.Trapdoor, {}, "share", [0, 1]),
        (Recipe, RECIPE, "learning_rate", [0, float("inf")]),
        (Recipe, RECIPE, "optimizer", ["lion"]),
        (Recipe, RECIPE, "warmup", [1]),
        (Augmentation, {}, "shift", [-1, 0.5]),
    ],
)
def test_a_value_out_of_range_is_refused_by_name(kind, others, name, values):
    for value in values:
        with pytest.raises(InputError, match=name):
            kind(**others | {name: value})


@pytest.mark.parametrize("size", [224, 299])
def test_lhe_resnet_has_its_papers_front_end_on_imagenet(size):
    settings = detectors.LHEResNet.for_data(DataInfo("imagenet", size=size))
    assert (settings["window"], settings["cutoff"], settings["backbone"]) == (27, 56, "resnet50")
