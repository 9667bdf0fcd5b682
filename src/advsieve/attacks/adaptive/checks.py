"""Checks that look for signs of a weak attack on the images that it did not get through.

Most are the indicators of Pintor et al. 2022, "Indicators of Attack Failure: Debugging and Improving
Optimization of Adversarial Examples".
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from advsieve.attacks.adaptive.attack import Adaptive
from advsieve.attacks.adaptive.scorers import gradient_of, score_gradient
from advsieve.attacks.ball import diagonal
from advsieve.attacks.base import Guard
from advsieve.attacks.budget import whole_levels
from advsieve.attacks.goal import Goal
from advsieve.evaluation.checks import Check
from advsieve.models.tuned import TunedModel
from advsieve.randomness import image_generators

LARGEST_JUMP = 0.1
"""As a share of the way from the median clean score to the threshold."""
NEIGHBOURS = 3
SMALLER_BUDGET, UNDER_THE_MEDIAN = 0.5, 0.8


def neighbour(points: Tensor, seed: int) -> Tensor:
    """Return `points` with one value of each moved by one grey level."""
    values = points.flatten(1).clone()
    draws = image_generators(points, seed, "neighbour")
    places = torch.tensor([draw.integers(values.shape[1]) for draw in draws], device=points.device)[:, None]
    inwards = torch.where(values.gather(1, places) > 0.5, -1 / 255, 1 / 255)
    return values.scatter_add(1, places, inwards).view(points.shape)


@dataclass(frozen=True)
class Checker:
    """Runs the checks of one job's attack.

    Args:
        attack: It must have its guard.
        model: The model that it crafts on.
        judge: The target.
    """

    attack: Adaptive
    model: TunedModel
    judge: TunedModel

    def indicators(self, points: Tensor, labels: Tensor, usual_score: float) -> dict[str, Tensor]:
        """Return for each sign which of the attack's `points` show it, where none of them evades.

        Args:
            points: What the attack returned.
            labels: The class of each.
            usual_score: The median score of clean images.
        """
        goal = Goal(labels)
        guard = self.attack.problem(self.model, points, goal).guard
        detector, largest = guard.detector, LARGEST_JUMP * (guard.limit - usual_score)
        logits = self.model(leaves := points.clone().requires_grad_())
        fooled, scores = goal.reached(logits.detach()), detector.score(points)
        slopes = gradient_of(goal.margin(logits), leaves), score_gradient(detector, points)
        of_target, of_detector = (slope.flatten(1).any(1) for slope in slopes)
        nearby = [neighbour(points, self.attack.seed + each) for each in range(NEIGHBOURS)]
        # A steep score is no fault, as long as its gradient foretells the change.
        surprises = [
            detector.score(each) - scores - ((each - points) * slopes[1]).sum((1, 2, 3)) for each in nearby
        ]
        jump = torch.stack(surprises).abs().median(0).values
        stand_in = detector.smooth_score(points.clone().requires_grad_()).detach()
        understated = (scores - stand_in > largest) | (stand_in <= guard.limit) & (scores > guard.limit)
        return {
            "gradient": ~torch.where(fooled, of_detector, of_target),
            "smoothness": fooled & (jump > largest),
            "stand_in": fooled & (understated | ~goal.reached(self.judge.logits(points))),
        }

    def evasions(self, images: Tensor, labels: Tensor, **changes: Any) -> int:
        """Return on how many of the clean `images` the attack evades, once its settings have `changes`."""
        guard = self.attack.guard
        assert guard
        attack = replace(self.attack, **changes).against(Guard(guard.detector, guard.limit))
        return int(attack.evades(self.model, images, labels, self.judge).sum())

    def is_usable(self, eps: float) -> bool:
        """Say whether the budget `eps` allows any change."""
        return self.attack.pixels == "float" or whole_levels(eps) > 0

    def second_tries(self, images: Tensor, labels: Tensor) -> dict[str, Check]:
        """Attack again, in other ways, a few clean `images` on which the attack found no evasion."""
        attack, count = self.attack, len(images)
        unlimited = self.evasions(images, labels, eps=diagonal(attack.norm, images.shape))
        others: dict[str, dict[str, Any]] = {}
        if self.is_usable(smaller := SMALLER_BUDGET * attack.budget):
            others["smaller_budget"] = {"eps": smaller}
        if attack.method != "ensemble":
            others["ensemble"] = {"method": "ensemble"}
        if attack.method in ("orthogonal", "selective"):
            others["queries"] = {"method": "queries"}
        checks = {name: Check(self.evasions(images, labels, **each), count) for name, each in others.items()}
        return checks | {"unlimited_budget": Check(count - unlimited, count)}

    def median_budget(self, images: Tensor, labels: Tensor, median: float) -> dict[str, Check]:
        """Try well under the `median` budget a few clean `images` that are said to need it at least."""
        if not self.is_usable(eps := UNDER_THE_MEDIAN * median):
            return {}
        return {"median_budget": Check(self.evasions(images, labels, eps=eps), len(images), len(images) // 4)}
