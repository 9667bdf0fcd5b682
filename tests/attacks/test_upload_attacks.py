"""Attacks through JPEG, through the resize and crop, and with a patch."""

import io

import pytest
import torch
from PIL import Image
from torch import nn

from advsieve.attacks import PGD, BehindPreprocessing, DeepFool, JPEGAware, Patch
from advsieve.data.images import Preprocessing, to_pillow, to_tensor
from advsieve.pixels import as_uint8


def saved(images, quality):
    files = [io.BytesIO() for _ in images]
    for image, file in zip(as_uint8(images), files, strict=True):
        to_pillow(image).save(file, "JPEG", quality=quality)
    return torch.stack([to_tensor(Image.open(file)) for file in files])


def test_jpeg_aware_returns_the_file_of_pixels_within_its_budget(small_problem):
    model, images, labels = small_problem()
    file, pixels = (JPEGAware(quality=60, compress=each)(model, images, labels) for each in (True, False))
    assert (as_uint8(pixels.images).int() - images).abs().max() == 8
    assert torch.equal(as_uint8(file.images), saved(pixels.images, 60))


def test_jpeg_aware_survives_jpeg_better_than_pgd(cifar):
    model, images, labels = cifar
    plain = PGD(eps=3 / 255)(model, images, labels).images
    survivors = (model.logits(saved(plain, 75)).argmax(1) != labels).sum()
    assert JPEGAware(eps=3 / 255, steps=10)(model, images, labels).success.sum() >= max(29, survivors + 5)


def test_a_patch_on_a_linear_model_is_the_closed_form():
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 20 * 60, 2))
    images = torch.randint(1, 255, (5, 3, 20, 60), generator=torch.Generator().manual_seed(0)) / 255
    patched = Patch(area=0.25)(model, images, torch.zeros(5, dtype=torch.long)).images
    best = (model[1].weight[1] > model[1].weight[0]).view(3, 20, 60).float()
    corners = set()
    for image, changed in zip(patched, patched != images, strict=True):
        top, left = changed[0].nonzero()[0].tolist()
        assert changed.sum() == changed[:, top : top + 10, left : left + 10].sum() == 300
        assert 20 <= left <= 30
        assert torch.equal(image[changed], best[changed])
        corners.add((top, left))
    assert len(corners) > 1


@pytest.mark.parametrize("attack", [PGD(eps=0.1), DeepFool(), JPEGAware(eps=0.1), Patch(area=0.3)], ids=type)
def test_an_attack_behind_the_preprocessing_fools_the_model_after_pillows(small_problem, attack):
    model, preprocessing = small_problem()[0], Preprocessing(3, 12, 14, "bicubic")
    photos = torch.randint(256, (4, 3, 21, 34), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))

    def classes(images):
        fitted = [to_tensor(preprocessing.fit(to_pillow(image))) for image in as_uint8(images)]
        return model(torch.stack(fitted) / 255).argmax(1)

    result = attack(BehindPreprocessing(model, preprocessing), photos, classes(photos))
    assert result.images.shape == photos.shape
    assert result.success.all()
    assert (classes(result.images) != classes(photos)).all()
