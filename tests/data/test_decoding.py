"""Files as people have them."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin
from torchvision import transforms

from advsieve.data.decoding import decode
from advsieve.data.images import Preprocessing
from advsieve.errors import InputError

COLOUR = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
GREY = COLOUR[..., 0]


def read(path, channels=3):
    return Preprocessing(channels, 16, 16).read(path).permute(1, 2, 0).squeeze(2).numpy()


def in_palette(pixels):
    image = Image.frombytes("P", (16, 16), bytes(range(256)))
    image.putpalette(pixels.tobytes())
    return image


COLOURED = {
    "rgb": Image.fromarray(COLOUR),
    "alpha": Image.fromarray(np.dstack([COLOUR, GREY | 1])),
    "palette": in_palette(COLOUR),
}
GREYS = {
    "grey.png": Image.fromarray(GREY),
    "alpha.png": Image.fromarray(np.dstack([GREY, GREY.T])),
    "as-colour.bmp": Image.fromarray(np.dstack([GREY] * 3)),
    "scaled.png": Image.fromarray(GREY.astype(np.uint16) * 257),
    "shifted.tif": Image.fromarray(GREY.astype(np.uint16) * 256),
    "big-endian.tif": Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")),
}


@pytest.mark.parametrize("suffix", ["png", "webp", "bmp", "TIFF", "tga"])
@pytest.mark.parametrize("kind", COLOURED)
def test_every_lossless_container_gives_the_same_colours(tmp_path, kind, suffix):
    COLOURED[kind].save(tmp_path / f"image.{suffix}", lossless=True)
    assert np.array_equal(read(tmp_path / f"image.{suffix}"), COLOUR)


@pytest.mark.parametrize("name", GREYS)
def test_every_depth_gives_the_same_greys(tmp_path, name):
    GREYS[name].save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name, 1), GREY)
    assert np.array_equal(read(tmp_path / name, 3), np.dstack([GREY] * 3))


def test_cmyk_gives_its_colours(tmp_path):
    inks = np.dstack([255 - COLOUR, np.zeros_like(GREY)])
    Image.frombytes("CMYK", (16, 16), inks.tobytes()).save(tmp_path / "print.tif")
    assert np.array_equal(read(tmp_path / "print.tif"), COLOUR)


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once_and_can_be_undone(tmp_path, suffix, orientation):
    image, path = Image.fromarray(COLOUR[:10]), tmp_path / f"turned.{suffix}"
    image.getexif()[0x0112] = orientation
    image.save(path, exif=image.getexif(), lossless=True)
    picture = decode(path, 3)
    assert np.array_equal(picture.image, ImageOps.exif_transpose(image))
    assert np.array_equal(picture.as_stored(), COLOUR[:10])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_12_bit_colours_are_turned_once_too(tmp_path, suffix):
    exif, path, values = Image.Exif(), tmp_path / f"deep.{suffix}", COLOUR[:10].astype(np.uint16) * 16
    exif[0x0112] = 6
    if suffix == "tif":
        tifffile.imwrite(path, values, photometric="rgb", extratags=[(0x0112, "H", 1, 6)])
    else:
        chunk, content = b"eXIf" + exif.tobytes()[6:], cv2.imencode(".png", values[..., ::-1])[1].tobytes()
        chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        path.write_bytes(content[:33] + chunk + content[33:])
    picture = decode(path, 3, bits=12)
    assert picture.is_converted
    assert np.array_equal(picture.image, np.rot90(COLOUR[:10], -1))


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.webp", "a.tif", "a.avif", "a.heic", "a.mpo"])
def test_a_second_frame_is_noticed(tmp_path, name):
    first, second = Image.fromarray(COLOUR), Image.fromarray(255 - COLOUR)
    for more in ([], [second]):
        first.save(tmp_path / name, save_all=True, append_images=more)
        assert decode(tmp_path / name, 3).has_more_frames == bool(more)


def test_a_phones_preview_is_no_second_frame_and_an_icons_other_size_is(tmp_path):
    image = Image.fromarray(COLOUR)
    image.save(tmp_path / "plain.jpg")
    image.save(tmp_path / "phone.jpg", "MPO", save_all=True, append_images=[image.resize((4, 4))])
    image.save(tmp_path / "icon.ico", sizes=[(16, 16), (8, 8)])
    plain, phone, icon = (decode(tmp_path / name, 3) for name in ("plain.jpg", "phone.jpg", "icon.ico"))
    assert (phone.has_more_frames, phone.quality, icon.has_more_frames) == (False, 75, True)
    assert np.array_equal(phone.image, plain.image)


def test_bytes_open_files_and_pil_images_read_as_the_path_does(tmp_path):
    exif, path, preprocessing = Image.Exif(), tmp_path / "photo.jpg", Preprocessing(3, 8, 10)
    exif[0x0112] = 6
    Image.fromarray(COLOUR[:12]).save(path, exif=exif)
    with path.open("rb") as file, Image.open(path) as image:
        for source in (path.read_bytes(), file, image, image, ImageOps.exif_transpose(image)):
            assert torch.equal(preprocessing.read(source), preprocessing.read(path))
        assert not file.closed
    with pytest.raises(InputError, match="that was passed"):
        preprocessing.read(b"text")


@given(st.integers(1, 90), st.integers(1, 90), st.integers(4, 20), st.integers(4, 20), st.integers(0, 9))
def test_an_input_of_any_proportions_is_covered_without_distortion(width, height, wide, high, margin):
    preprocessing = Preprocessing(1, high, high + margin, width=wide)
    assert preprocessing.read(Image.new("L", (width, height), 7)).eq(torch.full((1, high, wide), 7)).all()
    across, down = preprocessing.resized((width, height))
    assert abs(across * height - down * width) < max(width, height)


@pytest.mark.parametrize(
    ("name", "pixels", "words"),
    [("floats.tif", GREY / np.float32(255), "32-bit"), ("drawing.eps", GREY, "not a raster image")],
)
def test_what_would_be_misread_is_refused(tmp_path, name, pixels, words):
    Image.fromarray(pixels).save(tmp_path / name)
    with pytest.raises(InputError, match=words):
        read(tmp_path / name)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_248, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, monkeypatch, side):
    COLOURED["rgb"].save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", lambda image: pytest.fail("It was decoded."))
    with pytest.raises(InputError, match="more than 150,000,000 pixels"):
        read(tmp_path / "huge.png")


@pytest.mark.parametrize("shape", [(3, 400), (400, 3), (1, 999)])
def test_a_thin_strip_gives_its_centre_and_is_never_enlarged_whole(monkeypatch, shape):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    expected = np.asarray(transforms.CenterCrop(16)(transforms.Resize(20)(image)), int)
    sizes, resize = [], Image.Image.resize
    monkeypatch.setattr(
        Image.Image, "resize", lambda self, size, *more: sizes.append(size) or resize(self, size, *more)
    )
    assert np.abs(np.asarray(Preprocessing(1, 16, 20).fit(image)) - expected).max() <= 1
    assert sizes == [(16, 16)]


def test_a_second_image_of_the_same_size_is_noticed_in_a_ppm_and_an_icon(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))
    for suffix in ("ppm", "ico"):
        image.save(tmp_path / f"one.{suffix}", sizes=[(32, 32)])
        one = (tmp_path / f"one.{suffix}").read_bytes()
        entry = one[6:18] + (6 + 2 * 16).to_bytes(4, "little")
        two = one * 2 if suffix == "ppm" else one[:4] + b"\2\0" + entry * 2 + one[22:]
        assert [decode(each, 3).has_more_frames for each in (one, two)] == [False, True]
