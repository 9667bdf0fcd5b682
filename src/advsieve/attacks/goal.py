"""What an attack wants of each image: to leave its class, or to reach another."""

from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor

from advsieve.errors import require
from advsieve.models.tuned import TunedModel
from advsieve.randomness import image_generators

TargetRule = Literal["next", "least_likely", "random"]


@dataclass(frozen=True)
class Goal:
    """What an attack wants of a batch.

    Args:
        classes: One class an image.
        targeted: Whether that class is to be reached, and not left.
    """

    classes: Tensor
    targeted: bool = False

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(self.classes[rows], self.targeted)

    def to(self, device: torch.device) -> Self:
        """Return this goal on `device`."""
        return type(self)(self.classes.to(device), self.targeted)

    def reached(self, logits: Tensor) -> Tensor:
        """Return which images the model now classifies as the attack wants."""
        return ((logits.argmax(1) == self.classes) == self.targeted) & ~logits.isnan().any(1)

    def margin(self, logits: Tensor) -> Tensor:
        """Return how far past the decision boundary each image is, in logits: negative until it crosses."""
        own, others = self._split(logits)
        return self._signed(others.amax(1) - own)

    def leads(self, logits: Tensor, rivals: int) -> Tensor:
        """Return the margins to the likeliest `rivals` classes, any one of which will do: N x rivals.

        A targeted goal has to beat every class, so it has a single column.
        """
        if self.targeted:
            return self.margin(logits)[:, None]
        own, others = self._split(logits)
        return others.topk(min(rivals, logits.shape[1] - 1)).values - own[:, None]

    def leads_of(self, logits: Tensor, rivals: Tensor) -> Tensor:
        """Return how far the classes `rivals`, N x any number, are ahead of each image's own in `logits`."""
        return logits.gather(1, rivals) - logits.gather(1, self.classes[:, None])

    def log_odds(self, logits: Tensor) -> Tensor:
        """Return the log-odds that the model decides as the attack wants.

        Its gradient points the same way as the cross-entropy's, but does not vanish in float32 when
        the model is very sure.
        """
        own, others = self._split(logits)
        return self._signed(others.logsumexp(1) - own)

    def _split(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        column = self.classes[:, None]
        return logits.gather(1, column)[:, 0], logits.scatter(1, column, -torch.inf)

    def _signed(self, lead_of_others: Tensor) -> Tensor:
        return -lead_of_others if self.targeted else lead_of_others


def with_classes(logits: Tensor, least: int) -> Tensor:
    """Add classes that can never win, up to `least`: the DLR losses need a third and a fourth logit."""
    missing = max(0, least - logits.shape[1])
    return torch.cat([logits, (logits.detach().amin(1, keepdim=True) - 1).expand(-1, missing)], dim=1)


def choose_targets(
    target: TargetRule | int, model: TunedModel, images: Tensor, labels: Tensor, classes: int, seed: int
) -> Tensor:
    """Return the class to reach for each image. Only a fixed class can equal an image's label."""
    if target == "next":
        return (labels + 1) % classes
    if target == "least_likely":
        return model.logits(images).scatter(1, labels[:, None], torch.inf).argmin(1)
    if target == "random":
        offsets = [draw.integers(1, classes) for draw in image_generators(images, seed, "target")]
        return (labels + labels.new_tensor(offsets)) % classes
    require(target < classes, f"target={target}, but the model's classes are 0 to {classes - 1}.")
    return torch.full_like(labels, target)
