"""Which kind a file is, and which measured kind speaks for it."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from advsieve.data.decoding import decode
from advsieve.data.images import Preprocessing
from advsieve.data.kinds import Kind, kind_of, size_class

PHOTO = Preprocessing(3, 224, 256)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_quality_of_another_encoder_is_found(channels):
    for quality in range(5, 101):
        _, file = cv2.imencode(".jpg", np.zeros((8, 8, channels), "u1"), [cv2.IMWRITE_JPEG_QUALITY, quality])
        assert kind_of(decode(file.tobytes(), 3), PHOTO) == Kind("smaller", "jpeg", quality)


def test_coarse_colours_count_against_a_jpeg():
    def saved(**options):
        Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", **options)
        return file

    fine, coarse = (Image.open(saved(quality=quality)).quantization for quality in (95, 40))
    assert decode(saved(qtables=[fine[0], coarse[1]]).getvalue(), 3).quality == 40


def test_sizes_go_by_how_far_the_model_shrinks_them():
    expected = {(224, 224): "resized", (900, 512): "resized", (513, 513): "larger", (223, 900): "smaller"}
    assert {size: size_class(size, PHOTO) for size in expected} == expected
    assert size_class((224, 224), Preprocessing(3, 224, 224)) == "input"
    assert size_class((900, 224), Preprocessing(3, 224, 224, squash=True)) == "larger"


def test_a_jpeg_is_judged_by_the_best_measured_quality_not_above_its_own():
    measured = [Kind(), Kind("larger", "jpeg", 90), Kind("larger", "jpeg", 75), Kind("input", "jpeg", 50)]
    found = {quality: Kind("larger", "jpeg", quality).judged_as(measured) for quality in (100, 90, 89, 74)}
    assert found == {100: measured[1], 90: measured[1], 89: measured[2], 74: None}
    assert Kind("larger").judged_as(measured) is None
