"""Sieve with an adversarially trained second network, which can flag by itself."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from advsieve.arguments import AtLeastTwo, Count, Positive, checked
from advsieve.attacks.adversarial_training import Adversary
from advsieve.attacks.composite import MIX, InnerAttack
from advsieve.detectors.base import FitData, TrainingData
from advsieve.detectors.robust_network import EnlargingClassifier
from advsieve.detectors.second_network import LEAST_AGREEMENT, TRIAL_IMAGES, agreement
from advsieve.detectors.sieve.detector import TRAINING, Sieve
from advsieve.detectors.sieve.fusion import FUSIONS, Evidence, Fusion
from advsieve.errors import require
from advsieve.models.target import Target
from advsieve.models.weights import load_weights, read_checkpoint
from advsieve.pixels import as_float
from advsieve.rows import Rows, Selection
from advsieve.spec import ObjectSpec
from advsieve.training.classification import Classify
from advsieve.training.task import Recipe

ROBUST_TRAINING = Recipe(
    optimizer="muon", learning_rate=0.001, epochs=9, batch_size=128, weight_decay=0.05, warmup=0.03
)
ADVERSARY = Adversary()
TEMPERATURE = 3
"""It divides the target's logits, from which the robust network learns."""
FUSION = Fusion([*FUSIONS["routes"].routes, {"contradiction": 2}], FUSIONS["routes"].floors)


def contradiction(logits: Tensor, second: Tensor) -> Tensor:
    """Return -log(1 - p), with p the second network's highest probability, negated where the target agrees.

    Which other class the target names does not count. An attacker would name the one that scores lowest, so
    scoring the others higher would only flag more clean images.
    """
    second, answers = second.double(), second.argmax(1)
    sureness = second.logsumexp(1) - second.scatter(1, answers[:, None], -torch.inf).logsumexp(1)
    return torch.where(answers == logits.argmax(1), -sureness, sureness)


class RobustSieve(Sieve):
    """Sieve, with a second network that a small change cannot turn, and whose dissent is enough to flag.

    That network learns the target's answers on the training split, under attack. It needs no labels.

    Args:
        channels, size, classes: The images' channels and side, and the number of classes. A job gives these.
        network: A pretrained network of timm's, or a config with the `_target_` of any other classifier.
        side: Where it trains timm's network, smaller images are enlarged to this.
        mean, std: The normalisation that a `_target_` or a `checkpoint` expects: one number, or one for each
            channel.
        checkpoint: A file with robust weights for `network`, last layer included. It then is not trained.
        adversary: The attack that it is trained under.
        robust_training: Its recipe.
        attacks, examples, training, width: As for `Sieve`.
    """

    @checked
    def __init__(
        self,
        *,
        channels: Literal[1, 3] = 3,
        size: Count = 32,
        classes: AtLeastTwo = 10,
        network: str | dict[str, Any] = "convnext_atto.d2_in1k",
        side: Count = 64,
        mean: Sequence[float] = (0.0,),
        std: Sequence[Positive] = (1.0,),
        checkpoint: Path | None = None,
        adversary: Adversary = ADVERSARY,
        robust_training: Recipe = ROBUST_TRAINING,
        attacks: dict[str, InnerAttack] = MIX,
        examples: Annotated[int, Field(ge=100)] = 60_000,
        training: Recipe = TRAINING,
        width: Count = 64,
    ) -> None:
        super().__init__(
            channels=channels,
            second_network=None,
            attacks=attacks,
            examples=examples,
            training=training,
            width=width,
        )
        self.fusion, self.adversary, self.robust_recipe = FUSION, adversary, robust_training
        del self.evidence["confidence"]
        self.evidence.update({name: Evidence() for name in ("disagreement", "doubt", "contradiction")})
        self.robust: EnlargingClassifier | Target
        if isinstance(network, str) and not checkpoint:
            self.robust = EnlargingClassifier(network, side, classes)
        else:
            require(
                {len(mean), len(std)} <= {1, channels}, f"mean and std need 1 or {channels} numbers each."
            )
            if isinstance(network, str):
                network = {"_target_": "advsieve.models.timm_network", "architecture": network}
            shape = {"channels": channels, "size": size, "classes": classes, "num_classes": classes}
            self.robust = Target(ObjectSpec.checked("network", network, **shape).build(), mean, std)
        self.robust.requires_grad_(False).to(memory_format=torch.channels_last)
        self.files = [checkpoint.expanduser()] if checkpoint else []
        self.needs = replace(self.needs, training_split=not checkpoint, files=bool(checkpoint))

    def prepare(self, data: TrainingData) -> None:
        if isinstance(self.robust, EnlargingClassifier):
            self.robust.load_pretrained()

        @torch.no_grad()
        def teacher(images: Tensor) -> Tensor:
            return self.target(images, "auto") / TEMPERATURE

        task = self.adversary.task(Classify(data.augmentation, teacher), [data.images, data.labels])
        data.train(self.robust.requires_grad_(), task, self.robust_recipe)

    def fit(self, data: FitData) -> None:
        if self.files:
            self.load_checkpoint(data.fit.clean)
        super().fit(data)

    def load_checkpoint(self, images: Rows) -> None:
        """Take the user's weights, unless on `images` they seem to be for other classes or other input."""
        origin = f"The checkpoint {self.files[0]}"
        assert isinstance(self.robust, Target)
        load_weights(self.robust.network, read_checkpoint(self.files[0]), origin)
        trial = Selection(images, torch.arange(min(TRIAL_IMAGES, len(images))))
        share = agreement(self.collect(self.opinion, trial), self.collect(self.target.logits, trial))
        require(
            share >= LEAST_AGREEMENT,
            f"{origin} agrees with the target on only {share:.0%} of clean images. "
            "Check detector.mean and detector.std, and that it has the target's classes in their order.",
        )

    def opinion(self, images: Tensor) -> Tensor:
        logits: Tensor = self.robust.eval()(as_float(images))
        return logits

    def compare(self, logits: Tensor, opinion: Tensor) -> dict[str, Tensor]:
        return super().compare(logits, opinion) | {"contradiction": contradiction(logits, opinion)}
