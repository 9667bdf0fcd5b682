"""Stopping a job whose model was plainly trained under other settings, or recording the doubt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from advsieve.cache.entries import Draft
from advsieve.cache.shards import ShardTable
from advsieve.cache.stage import Stage
from advsieve.cache.store import Cache
from advsieve.engine.plan import Plan
from advsieve.engine.stages.images import Source
from advsieve.engine.stages.targets import StoredTarget
from advsieve.errors import require
from advsieve.evaluation.rates import proportion
from advsieve.models.misfit import LEAST_GAIN, Classes, better_normalisation, better_order
from advsieve.rank import Rank

FOUND = "misfit.json"
TRIED_PIXELS, LISTED_CLASSES = 100 * 224**2, 20


@dataclass(frozen=True)
class MisfitSearch(Stage):
    target: StoredTarget
    source: Source
    predictions: ShardTable
    classes: int

    kind = "predictions"

    def outputs(self) -> list[str]:
        return [FOUND]

    def run(self, draft: Draft, rank: Rank) -> None:
        labels, predicted = self.predictions.read("label", "predicted").values()
        order, normalisation = better_order(labels, predicted, self.classes), None
        if order is None and (labels != predicted).mean() >= LEAST_GAIN:
            count = max(100, min(400, TRIED_PIXELS // self.source.preprocessing.size**2))
            rows = torch.from_numpy(np.random.default_rng(0).permutation(len(labels))[:count])
            split, target = self.source.open(), self.target.design.load(self.target.weights).to(rank.device)
            normalisation = better_normalisation(target, split.images[rows], torch.from_numpy(labels)[rows])
        draft.write_json(FOUND, [None if order is None else order.tolist(), normalisation])


def listed(values: Sequence[object]) -> str:
    return f"[{','.join(f'{each:.6g}' if isinstance(each, float) else str(each) for each in values)}]"


def other_order(names: Sequence[str], order: Classes) -> str:
    if len(names) <= LISTED_CLASSES:
        return f"the class order {listed([names[label] for label in np.argsort(order)])}"
    moved = [f"{names[label]} is output {output}" for label, output in enumerate(order) if label != output]
    return f"a class order in which {', '.join(moved[:4])}{', and so on' if len(moved) > 4 else ''}"


def doubts_about(role: str, plan: Plan, search: MisfitSearch, cache: Cache) -> list[str]:
    """Raise where a setting at its default fits badly. One that was given on purpose casts a doubt."""
    model, (labels, predicted) = plan.models[role], search.predictions.read("label", "predicted").values()
    (order, normalisation), accuracy = cache.ensure(search).read_json(FOUND), proportion(labels == predicted)
    opening = f"{model.name} is {accuracy.value:.1%} accurate as it is set up"
    if order:
        better, change = (
            np.mean(np.array(order)[labels] == predicted),
            other_order(plan.data.shown_names(), order),
        )
        is_meant = plan.settings.dataset.get("classes") is not None
        remedy = (
            "Give the model's order as dataset.classes"
            if "classes" in plan.settings.dataset
            else "Relabel the images"
        )
    elif normalisation:
        (mean, std), better = normalisation
        change = f"the mean {listed(mean)} and deviation {listed(std)}"
        is_meant = model.settings.mean is not None or model.settings.std is not None
        remedy = f"Set {role}.mean={listed(mean)} {role}.std={listed(std)}"
        if model.is_given:
            remedy = "Normalise inside the model, which is given images in [0, 1]"
    elif (accuracy.low or 0) <= 1 / plan.classes:
        return [f"{opening}, which may be no better than guessing. Check its class order and preprocessing."]
    else:
        return []
    doubt = f"{opening}, and {better:.1%} with {change}."
    require(
        is_meant or plan.settings.allow_misfit,
        f"{doubt} {remedy}, or set allow_misfit to true to run all the same.",
    )
    return [doubt]
