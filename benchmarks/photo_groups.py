"""Sort ImageNet photos into three broad classes, as a stand-in for a user's own folder."""

import argparse
import bisect
import shutil
from pathlib import Path

from timm.data.imagenet_info import ImageNetInfo

from advsieve.data.listing import image_files

# ImageNet's classes are in WordNet's order, so each of these branches is a range of indices.
FIRST_INDEX = {"animal": 0, "artifact": 398, "food_and_nature": 924}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder for each class, named by WordNet id")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    names, starts = ImageNetInfo("imagenet-1k").label_names(), list(FIRST_INDEX.values())
    for path in image_files(options.photos):
        group = list(FIRST_INDEX)[bisect.bisect(starts, names.index(path.parent.name)) - 1]
        (options.output / group).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, options.output / group / path.name)


if __name__ == "__main__":
    main()
