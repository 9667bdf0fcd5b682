"""Uploads: photos attacked at their own size through the target's resize, saved, and then screened."""

import argparse
import io
from pathlib import Path

import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from advsieve import load_detector
from advsieve.attacks import PGD, DeepFool
from advsieve.data.images import to_pillow, to_tensor
from advsieve.data.listing import image_files
from advsieve.data.parts import divide
from advsieve.detectors.sieve.pattern import KINDS
from advsieve.evaluation.calibration import calibrate
from advsieve.pixels import as_uint8
from benchmarks.common import print_table

FORMATS = {"PNG": {"format": "PNG"}, "JPEG 90": {"format": "JPEG", "quality": 90}}


class BehindResize(nn.Module):
    """The target as it meets a square upload. Torch's antialiased resize is Pillow's, before rounding."""

    def __init__(self, target, preprocessing):
        super().__init__()
        self.target, self.preprocessing = target, preprocessing

    def forward(self, images):
        settings = self.preprocessing
        resized = functional.interpolate(images, settings.resize, mode=settings.interpolation, antialias=True)
        start = (settings.resize - settings.size) // 2
        return self.target(resized[..., start : start + settings.size, start : start + settings.size])


def screen(bundle, images, options):
    """Save and reopen each image. Return its class, the bundle's score, and that of its own pixels."""
    files = []
    for image in as_uint8(images):
        to_pillow(image).save(file := io.BytesIO(), **options)
        files.append(Image.open(file))
    sieve = bundle.detector
    resized = torch.stack([to_tensor(bundle.description.preprocessing.fit(file)) for file in files])
    with torch.no_grad():
        own = []
        for file in files:
            levels = to_tensor(file)[None].float()
            logits = sieve.pattern(levels, sieve.predictor(levels)).mean((2, 3)).T
            own.append(max(sieve.evidence[kind](value) for kind, value in zip(KINDS, logits, strict=True)))
    return sieve.target.logits(resized).argmax(1), bundle.score(resized), torch.cat(own)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="a sieve that was fitted on the photos, with the default split")
    parser.add_argument("photos", type=Path, help="square, and larger than the target's input")
    parser.add_argument("--images", type=int, default=48)
    options = parser.parse_args()
    bundle, files = load_detector(options.bundle), image_files(options.photos)
    parts = divide(len(files), {"fit": 0.5, "calibration": 0.2, "evaluation": 0.3}, 0)
    calibration, clean = (
        torch.stack([to_tensor(Image.open(files[row]).convert("RGB")) for row in rows])
        for rows in (parts["calibration"], parts["evaluation"][: options.images])
    )
    model = BehindResize(bundle.detector.target.module, bundle.description.preprocessing)
    labels = screen(bundle, clean, FORMATS["PNG"])[0]
    versions = {"clean": clean} | {
        name: attack(model, clean, labels).images
        for name, attack in {"PGD, 4/255": PGD(eps=4 / 255), "DeepFool, margin 2": DeepFool(margin=2)}.items()
    }
    rows = []
    for saved_as, saving in FORMATS.items():
        resized, own = (
            calibrate(scores, bundle.description.fpr) for scores in screen(bundle, calibration, saving)[1:]
        )
        for name, images in versions.items():
            classes, scores, own_scores = screen(bundle, images, saving)
            counted = (classes != labels) | (name == "clean")
            flags = scores > bundle.threshold, scores > resized, own_scores > own
            rows.append([saved_as, name, int(counted.sum()), *(int(each[counted].sum()) for each in flags)])
    header = ["Saved as", "Images", "Clean, or still fooling", "Flagged", "Recalibrated", "From own pixels"]
    print_table(f"{len(clean)} uploads", header, rows)


if __name__ == "__main__":
    main()
