"""Steganalysis features beside sealwatch."""

import sealwatch
import torch
from skimage import data

from advsieve.features import spam_features, srm_features
from benchmarks.common import argument_parser, print_table, timed


def steganalysis():
    rows = []
    for size, count in ((32, 256), (224, 8)):
        images = (
            torch.from_numpy(data.camera())
            .unfold(0, size, 28)
            .unfold(1, size, 28)
            .flatten(0, 1)[:count, None]
        )
        for name, ours, theirs in (
            ("SRM", srm_features, sealwatch.srm),
            ("SPAM", spam_features, sealwatch.spam),
        ):
            ours(images[:1])
            own = timed(lambda f=ours, x=images: f(x))[0] / count
            peer = timed(lambda p=theirs, x=images: [p.extract(image[0].numpy()) for image in x[:2]])[0] / 2
            rows.append([name, size, f"{own * 1000:.3g}", f"{peer * 1000:.3g}", f"{peer / own:.0f}x"])
    print_table("One grey image", ["features", "side", "advsieve, ms", "sealwatch, ms", "ratio"], rows)


if __name__ == "__main__":
    argument_parser(__doc__).parse_args()
    steganalysis()
