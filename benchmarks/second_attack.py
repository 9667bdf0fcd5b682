"""An attack on `sieve_robust` that shares no code with the ensemble, on the images where that one failed.

The ensemble sees one score. This one opens the detector: it takes its wrong classes from the robust network,
and puts a penalty on each of the sums of which the score is the highest.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
import torch
from torch.nn import functional

from advsieve import load_detector
from advsieve.detectors.sieve.fusion import LEAK
from benchmarks.common import cifar10_test, print_table


def route_sums(sieve, images):
    values, counted = sieve.read(images)[0], {}
    for (name, evidence), column in zip(sieve.evidence.items(), values.T, strict=True):
        found = evidence(column)
        counted[name] = torch.maximum(LEAK * found, found - (1 - LEAK) * sieve.fusion.floors.get(name, 0))
    sums = [sum(w * counted[n] for n, w in route.items() if n in counted) for route in sieve.fusion.routes]
    return torch.stack(sums, 1)


def descend(detector, clean, labels, rivals, levels, steps):
    """Return which images evade at some step. Adam moves a change that the networks see rounded."""
    sieve, evades = detector.detector, torch.zeros(len(clean), dtype=torch.bool)
    change = torch.zeros(clean.shape, requires_grad=True)
    optimizer = torch.optim.Adam([change], 0.6 * levels, betas=(0.7, 0.95), eps=1e-12)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps, 0.03 * levels)
    for _ in range(steps):
        if not len(rows := (~evades).nonzero()[:, 0]):
            break
        moved = (clean[rows] + change[rows]).clamp(0, 255)
        images = (moved + (moved.round() - moved).detach()) / 255
        logits, sums = sieve.target(images), route_sums(sieve, images)
        lead = logits.gather(1, rivals[rows, None]) - logits.gather(1, labels[rows, None])
        loss = (
            0.5 * functional.relu(2 - lead).sum() + functional.softplus(2 * (sums - detector.threshold)).sum()
        )
        (change.grad,) = torch.autograd.grad(loss, change)
        passed = (logits.argmax(1) != labels[rows]) & (sums.amax(1) <= detector.threshold)
        if passed.any():  # The bundle has the last word, on real 8-bit images.
            evades[rows[passed]] = ~detector.flag(moved[passed].round().byte())
        optimizer.step()
        schedule.step()
        change.data.clamp_(-levels, levels)
    return evades


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="an export of the detector that the jobs attacked")
    parser.add_argument("jobs", type=Path, nargs="+", help="the folders of adaptive jobs on CIFAR-10")
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--classes", type=int, default=2)
    options = parser.parse_args()
    detector, (images, labels), rows = load_detector(options.bundle), cifar10_test(options.data_root), []
    for job in options.jobs:
        result, scores = json.loads((job / "result.json").read_text()), pd.read_csv(job / "scores.csv")
        assert abs(result["threshold"] - detector.threshold) < 1e-6, "The job had another detector."
        levels, attacked = round(result["conditions"]["eps"] * 255), scores[scores["attacked"]]
        held = attacked[~attacked["success"] | (attacked["attacked_score"] > detector.threshold)]
        left = torch.tensor(held["index"].to_numpy())
        for rank in range(options.classes):
            evades = []
            for batch in left.split(32):
                opinion = detector.detector.opinion(images[batch]).scatter(1, labels[batch, None], -torch.inf)
                rivals = opinion.topk(rank + 1).indices[:, rank]
                evades.append(descend(detector, images[batch], labels[batch], rivals, levels, options.steps))
            left = left[~torch.cat(evades)]
        rows.append([f"{levels}/255", len(attacked), len(attacked) - len(held), len(held) - len(left)])
    print_table("Evasions", ["budget", "attacked", "by the ensemble", "more by this attack"], rows)


if __name__ == "__main__":
    main()
