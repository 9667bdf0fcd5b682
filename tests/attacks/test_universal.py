import pytest
import torch
from safetensors.torch import load, save

from advsieve.attacks import UAP
from advsieve.errors import InputError
from advsieve.pixels import as_uint8


class CountedRows:
    def __init__(self, images):
        self.images, self.reads = images, 0

    def __len__(self):
        return len(self.images)

    def __getitem__(self, positions):
        self.reads += len(positions)
        return self.images[positions]


def test_fools_most_unseen_images(cifar, real_split):
    model, unseen, unseen_labels = cifar
    images, labels = (part[:1000] for part in real_split("cifar10", "train"))
    attack = UAP(steps=120)
    state = load(save(attack.fit(model, images, labels)))
    assert attack.with_state(state)(model, unseen, unseen_labels).success.float().mean() >= 0.7


def test_adds_the_same_whole_levels_to_every_image(small_problem):
    model, images, labels = small_problem()
    state = UAP().fit(model, images, labels)
    levels = (state["perturbation"] * 255).round()
    result = UAP().with_state(state)(model, images, labels)
    assert levels.abs().max() == 10
    assert torch.equal(as_uint8(result.images).float(), (images + levels).clamp(0, 255))


def test_passes_caps_the_reading_of_lazy_rows(small_problem):
    model, images, labels = small_problem(count=10)
    rows = CountedRows(images)
    UAP(passes=3, batch=4).fit(model, rows, labels)
    assert 30 <= rows.reads <= 31


def test_says_what_is_missing(small_problem):
    model, images, labels = small_problem()
    attack = UAP()
    wrong_size = attack.with_state({"perturbation": torch.zeros(3, 8, 8)})
    with pytest.raises(InputError, match="not been fitted"):
        attack(model, images, labels)
    with pytest.raises(InputError, match="fitted on images of shape"):
        wrong_size(model, images, labels)
    with pytest.raises(InputError, match="no images"):
        attack.fit(model, images[:0], labels[:0])
    with pytest.raises(InputError, match="not a UAP's state"):
        attack.with_state({})
