"""The pixels that a model may get from one file, and how the file differs from a plain one."""

import math
from dataclasses import dataclass, replace

from torch import Tensor

from advsieve.data.decoding import Picture
from advsieve.data.images import Preprocessing, to_tensor
from advsieve.data.kinds import Kind, kind_of

MARKS = {
    "resized": "brought to the model's input size",
    "lossy": "compressed with loss",
    "cropped": "over half of the image lies outside the model's crop, and was not scored",
    "rotated": "scored both upright and as stored, since only some decoders apply an EXIF orientation",
    "converted": "changed in colours, depth or transparency, which decoders do in different ways",
    "first-frame": "scored on the first of several frames alone",
}
"""How a file can differ from an 8-bit image of the input size that is stored without loss."""
UNMEASURED_MARKS = ("converted", "first-frame")
"""With one of these the model may see pixels that were not scored, so the file cannot be cleared."""
LEAST_KEPT = 0.5


@dataclass(frozen=True)
class Reading:
    """One usual way from a file to the model's input. `name` is None for the bundle's own."""

    name: str | None
    kind: Kind
    pixels: Tensor


def readings_of(picture: Picture, preprocessing: Preprocessing) -> list[Reading]:
    """Return the bundle's own reading of `picture`, and then those that other usual pipelines give."""
    pictures = [picture] if picture.turn is None else [picture, replace(picture, image=picture.as_stored())]
    readings = []
    for each in pictures:
        for way in preprocessing.ways_to_fit(each.image.size):
            departures = {"not rotated": each is not picture, "not resized": way is not preprocessing}
            name = ", ".join(words for words, applies in departures.items() if applies)
            readings.append(Reading(name or None, kind_of(each, way), to_tensor(way.fit(each.image))))
    return readings


def marks_of(picture: Picture, preprocessing: Preprocessing) -> tuple[str, ...]:
    """Return those of `MARKS` that apply to `picture`."""
    size = picture.image.size
    resized = not preprocessing.leaves_alone(size)
    kept = math.prod(preprocessing.input_size) / math.prod(preprocessing.resized(size))
    applies = {
        "resized": resized,
        "lossy": picture.encoding != "lossless",
        "cropped": resized and kept < LEAST_KEPT,
        "rotated": picture.turn is not None,
        "converted": picture.is_converted,
        "first-frame": picture.has_more_frames,
    }
    return tuple(mark for mark in MARKS if applies[mark])
