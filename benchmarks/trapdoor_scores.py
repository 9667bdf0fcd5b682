"""Trapdoor's detection rate under its authors' evaluation, beside that of a detector in use.

Their code scores attacks on one class, and clean images of the *other* classes, against that class's
signature. In use, a clean image is scored against the signature of its own predicted class.
"""

import argparse
from pathlib import Path

import torch
from torch.nn import functional

from advsieve import load_detector
from advsieve.attacks import BIM, FGSM, CarliniWagner, DeepFool
from benchmarks.common import cifar10_test, print_table

FPR = 0.025
ATTACKS = {
    "FGSM 0.03": FGSM(eps=0.03, pixels="float"),
    "BIM 0.03": BIM(eps=0.03, pixels="float"),
    "DeepFool": DeepFool(candidates=10, pixels="float"),
    "CW to the next class": CarliniWagner(target="next", pixels="float"),
}


@torch.no_grad()
def similarities(trapdoor, images):
    """Return each image's cosine to every class's signature, and its predicted class."""
    hidden, logits = trapdoor.hidden(images)
    signatures = trapdoor.signatures - trapdoor.centre
    return functional.cosine_similarity((hidden - trapdoor.centre)[:, None], signatures, 2), logits.argmax(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="an export of trapdoor on CIFAR-10")
    parser.add_argument("--data-root", type=Path, required=True)
    options = parser.parse_args()
    trapdoor, (images, labels) = load_detector(options.bundle).detector, cifar10_test(options.data_root)
    clean, predicted = similarities(trapdoor, images[:2000])
    is_own = functional.one_hot(predicted, clean.shape[1]).bool()
    thresholds = {
        "threshold from other classes' images": clean.masked_fill(is_own, torch.nan).nanquantile(1 - FPR, 0),
        "threshold from the class's own": clean.masked_fill(~is_own, torch.nan).nanquantile(1 - FPR, 0),
    }
    images, labels = images[2000:2300], labels[2000:2300]
    is_right = trapdoor.target.logits(images).argmax(1) == labels
    cases = {"none: clean images": images}
    for name, attack in ATTACKS.items():
        result = attack(trapdoor.target, images[is_right], labels[is_right])
        cases[name] = result.images[result.success]
    rows = []
    for name, case in cases.items():
        scores, predicted = similarities(trapdoor, case)
        flags = ((scores > each).gather(1, predicted[:, None]) for each in thresholds.values())
        rows.append([name, len(case), *(f"{each.float().mean():.1%}" for each in flags)])
    print_table("Flagged", ["attack", "images", *thresholds], rows)


if __name__ == "__main__":
    main()
