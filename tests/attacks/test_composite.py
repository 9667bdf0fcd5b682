"""Attacks inside other attacks, given as objects."""

import json
from dataclasses import dataclass

import pytest
import torch

from advsieve.attacks import FGSM, PGD, UAP, Attack, Mix, SavedAsJPEG
from advsieve.errors import InputError
from advsieve.spec import ObjectSpec


def test_an_inner_object_keeps_its_settings_and_takes_the_outer_pixels_and_seed(small_problem):
    problem = small_problem()
    mixed = Mix(attacks={"only": PGD(eps=0.01, steps=1, seed=9)}, pixels="float", seed=3)(*problem).images
    assert torch.equal(mixed, PGD(eps=0.01, steps=1, pixels="float", seed=3)(*problem).images)


def test_objects_are_stored_as_configs_that_give_the_same_images(small_problem):
    attacks = {"plain": PGD(steps=2, target="next"), "saved": SavedAsJPEG(attack=FGSM(eps=0.1), quality=90)}
    spec = ObjectSpec.checked("attack", {"_target_": "advsieve.attacks.Mix", "attacks": attacks}, seed=4)
    stored = ObjectSpec(spec.target, json.loads(json.dumps(spec.settings)))
    assert stored.classes() == [f"advsieve.attacks.{name}" for name in ("Mix", "PGD", "SavedAsJPEG", "FGSM")]
    problem = small_problem()
    assert torch.equal(stored.build()(*problem).images, Mix(attacks=attacks, seed=4)(*problem).images)


def test_a_users_class_needs_no_importable_name(small_problem):
    @dataclass(frozen=True, kw_only=True)
    class Invert(Attack):
        def craft(self, model, images, goal):
            return 1 - images

    model, images, labels = small_problem()
    torch.testing.assert_close(Mix(attacks={"a": Invert()})(model, images, labels).images, 1 - images / 255)


@pytest.mark.parametrize(("inner", "words"), [(UAP(), "neither fitting"), (PGD, "instance of Attack")])
def test_what_cannot_be_an_inner_attack_is_refused(inner, words):
    with pytest.raises(InputError, match=words):
        SavedAsJPEG(attack=inner)
