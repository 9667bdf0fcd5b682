"""Time EBD's score and local equalisation against scikit-image, and check that the results agree."""

import statistics
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageOps
from skimage.filters.rank import equalize
from skimage.measure import shannon_entropy

from advsieve import features
from advsieve.pixels import as_float
from benchmarks.common import argument_parser, cifar10_test, print_table, timed

ROUNDS = 9
PEER_VALUES = 400_000  # scikit-image takes one image a call, so a short sample gives its rate.
SHORTEST_SECONDS = 0.03


def photos(folder, count, width, height):
    def read(path):
        with Image.open(path) as photo:
            return np.asarray(ImageOps.fit(photo.convert("RGB"), (width, height)))

    pixels = np.stack([read(path) for path in sorted(folder.glob("*/*"))[:count]])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()


def off_grid(images):
    noise = torch.rand(images.shape, generator=torch.Generator().manual_seed(0))
    return (as_float(images) + 0.06 * noise - 0.03).clamp(0, 1)


def peer_entropy_difference(images):
    """Call scikit-image at its best: it sorts the values, and NumPy sorts int32 far faster than uint8."""
    is_grey = images.dtype == np.uint8
    levels = np.rint(images * np.float32(127 / 255 if is_grey else 127)).astype(np.int32)
    pairs = zip(images.astype(np.int32) if is_grey else images, levels, strict=True)
    return np.array([abs(shannon_entropy(image) - shannon_entropy(reduced)) for image, reduced in pairs])


def peer_equalize(images, window):
    footprint = np.ones((window, window), np.uint8)
    return np.array([[equalize(channel, footprint) for channel in image] for image in images])


def seconds_per_image(function, images, threads):
    torch.set_num_threads(threads)
    calls = seconds = 0
    while seconds < SHORTEST_SECONDS:
        seconds += timed(lambda: function(images))[0]
        calls += 1
    return seconds / calls / len(images)


def medians(*runs):
    """Time the runs in turns, so that a busy moment on the machine falls on all of them."""
    rounds = [[seconds_per_image(*run) for run in runs] for _ in range(ROUNDS)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def describe(images):
    count, _, height, width = images.shape
    return f"{count:,} of {height}x{width}, {'float' if images.is_floating_point() else 'uint8'}"


def microseconds(seconds):
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def compare(name, ours, peer, images, threads):
    sample = images[: max(1, PEER_VALUES // images[0].numel())].numpy()
    # This first call also loads the compiled kernel.
    np.testing.assert_allclose(ours(images)[: len(sample)], peer(sample), rtol=0, atol=1e-9)
    slow, *fast = medians((peer, sample, 1), (ours, images, 1), (ours, images, threads))
    return name, describe(images), *map(microseconds, (slow, *fast)), *(f"{slow / s:.1f}x" for s in fast)


def main():
    arguments = argument_parser(__doc__).parse_args()
    threads = torch.get_num_threads()
    small, _ = cifar10_test(arguments.data_root)
    large = photos(arguments.imagenet, 64, 224, 224)
    wide = photos(arguments.imagenet, 8, 500, 375)

    ebd_inputs = [small, off_grid(small[:2000]), large, off_grid(large), small[:1], off_grid(small[:1])]
    lhe_inputs = [(large, 27), (small, 5), (large[:1], 27), (small[:1], 5), (wide, 9), (large[:8], 101)]
    lhe_inputs.append((large[:2], 223))
    cases = [("EBD", features.entropy_difference, peer_entropy_difference, images) for images in ebd_inputs]
    for images, window in lhe_inputs:
        ours, peer = (partial(f, window=window) for f in (features.local_histogram_equalize, peer_equalize))
        cases.append((f"LHE, window {window}", ours, peer, images))
    counts = ["1 thread", f"{threads} threads"]
    print_table(
        "Features against scikit-image, in microseconds an RGB image",
        ["Function", "Batch", "scikit-image", *counts, *(f"Speed-up, {count}" for count in counts)],
        [compare(*case, threads) for case in cases],
    )

    rows = []
    for images, window, cutoff in ((small[:1000], 5, 8), (large, 27, 56)):
        for name, function in {
            f"High-pass, cut-off {cutoff}": partial(features.high_pass, cutoff=cutoff),
            "Global equalisation": features.global_histogram_equalize,
            f"Tiled equalisation, window {window}": partial(features.tiled_histogram_equalize, window=window),
        }.items():
            seconds = medians((function, images, 1), (function, images, threads))
            rows.append((name, describe(images), *map(microseconds, seconds)))
    print_table("Other features, in microseconds an RGB image", ["Function", "Batch", *counts], rows)


if __name__ == "__main__":
    main()
