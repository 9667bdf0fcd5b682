"""How sieve's signals are fitted, read and joined."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.attacks import Mix
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.sieve.alignment import alignment_map, decision_gradient
from advsieve.detectors.sieve.examples import AttackedPairs, attack_all, cut, first_images
from advsieve.detectors.sieve.fusion import DISCOUNTS, Evidence, join
from advsieve.detectors.sieve.pattern import KINDS, PatternNetwork, tell_patterns
from advsieve.detectors.sieve.predictor import Predictor, predict_values
from advsieve.detectors.sieve.synthetic import SyntheticPairs, harmless_change
from advsieve.detectors.sieve.windows import weighted_windows
from advsieve.errors import require
from advsieve.pixels import as_float, check_images
from advsieve.training.task import Recipe, TrainingTask

FIT_PIXELS = 12_000_000
"""Of the fit images that are used: 11,700 from CIFAR-10, or 240 at 224 x 224."""
ATTACKED_PIXELS = 5_000_000
MOST_ROUNDS = 3
FEWEST_IMAGES = 50
"""To give the signals their scale. Where the validation images are fewer, fit images make up the number."""


@dataclass(frozen=True)
class Explanation:
    """Each signal's part in the score: -log of the share of harmless images that reach its value."""

    evidence: dict[str, Tensor]
    strongest: list[str]
    heat: Tensor
    """N x H x W, from 0 to 1: the places behind the strongest signal."""


class Sieve(Detector):
    """Four signals read the pixels alone. With `use_target`, three more read the target.

    It learns from `examples` made-up pairs an epoch, and from its own `attacks` on the fit images.
    """

    version = 2
    fitted_on_harmless_changes = True

    def __init__(
        self,
        *,
        channels: int,
        attacks: dict[str, dict[str, Any]],
        training: Recipe,
        examples: int = 60_000,
        width: int = 64,
        use_target: bool = True,
    ) -> None:
        super().__init__()
        require(examples >= 100 and width >= 1, "examples must be at least 100, and width at least 1.")
        require(channels in (1, 3), f"sieve reads grey or RGB images, not {channels} channels.")
        self.needs = Needs(target=use_target, clean_images=True, training=True, fewest_images=FEWEST_IMAGES)
        self.attacks = Mix(attacks=attacks).attacks if use_target else {}
        self.own_attacks = list(self.attacks)
        self.recipe, self.examples = training, examples
        self.predictor = Predictor(channels)
        self.pattern = PatternNetwork(channels, width).to(memory_format=torch.channels_last)
        names = [*KINDS, *["alignment", "margin", "confidence"] * use_target]
        self.evidence = nn.ModuleDict({name: Evidence(DISCOUNTS.get(name, 1.0)) for name in names})

    def read(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the signals' own values, N x signals, and the maps that they come from."""
        # Other strides would take other kernels, which round differently.
        levels = as_float(images).clone(memory_format=torch.contiguous_format) * 255
        residual = self.predictor(levels)
        maps = dict(zip(KINDS, self.pattern(levels, residual).split(1, 1), strict=True))
        values = [logits.mean((1, 2, 3)) for logits in maps.values()]
        if self.needs.target:
            gradient, logits = decision_gradient(self.target, images)
            maps["alignment"] = alignment_map(residual, gradient)
            maps["margin"] = maps["confidence"] = gradient.abs()
            first, second = logits.topk(2).values.T
            values += [
                maps["alignment"].sum((1, 2, 3)),
                -(first - second + 0.01).log(),
                first - logits.mean(1),
            ]
        return torch.stack(values, 1), maps

    def weigh(self, values: Tensor) -> Tensor:
        return torch.stack(
            [each(value) for each, value in zip(self.evidence.values(), values.T, strict=True)], 1
        )

    def images_at_once(self, images: Tensor) -> int:
        # On a CPU the predictor's maps must stay in the cache.
        return max(4, super().images_at_once(images) // (4 if self.device.type == "cpu" else 1))

    def measure(self, images: Tensor) -> Tensor:
        return join(self.weigh(self.read(images)[0]))

    @torch.no_grad()
    def explain(self, images: Tensor) -> Explanation:
        """Say which signal is behind each score, and where in the image."""
        check_images(images)
        parts = [self.eval().explain_batch(part) for part in images.split(self.images_at_once(images))]
        evidence, heat = (torch.cat(column) for column in zip(*parts, strict=True))
        names = list(self.evidence)
        strongest = [names[index] for index in evidence.argmax(1).tolist()]
        return Explanation(dict(zip(names, evidence.T, strict=True)), strongest, heat)

    def explain_batch(self, images: Tensor) -> tuple[Tensor, Tensor]:
        values, maps = self.read(images.detach().to(self.device))
        evidence, names = self.weigh(values), list(self.evidence)
        places = {name: functional.softplus(maps[name]) for name in KINDS}
        for name in names[len(KINDS) :]:
            places[name] = functional.avg_pool2d(maps[name].sum(1, keepdim=True), 3, 1, 1).relu()
        resized = [functional.interpolate(places[name], images.shape[2:], mode="bilinear") for name in names]
        heat = torch.cat(resized, 1)[torch.arange(len(images)), evidence.argmax(1)]
        heat = heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-30)
        return evidence.to(images.device), heat.to(images.device)

    def view(self, images: Tensor) -> Tensor:
        return self.explain(images).heat[:, None]

    def fit(self, data: FitData) -> None:
        clean = first_images(data.fit.clean, FIT_PIXELS, least=8)
        tiles = cut(clean).flatten(0, 1)
        windows = weighted_windows(tiles[:: max(1, len(tiles) // 300)].to(self.device))
        self.predictor.prime(windows)
        self.pattern.prime(windows)
        self.fit_predictor(data, tiles)
        twins = AttackedPairs(tiles[:0], tiles[:0])
        if self.needs.target:
            rounds = min(MOST_ROUNDS, max(1, ATTACKED_PIXELS // tiles[:, 0].numel()))
            twins = attack_all(data, self.target, clean, self.attacks, rounds)
        sources, attacked = (cut(images).flatten(0, 1) for images in (twins.clean, twins.adversarial))
        changed = (sources != attacked).flatten(1).any(1)
        synthetic = SyntheticPairs(
            tiles, sources[changed], (attacked.short() - sources)[changed], self.examples, data.seed
        )
        pairs = data.precompute(lambda positions: synthetic[positions.cpu()], torch.arange(self.examples))
        task = TrainingTask(partial(tell_patterns, self.predictor), [pairs, synthetic.special_kinds()])
        data.train(self.pattern, task, self.recipe)
        held_out = first_images(data.validation.clean, FIT_PIXELS, least=FEWEST_IMAGES)
        added = first_images(data.fit.clean, 0, least=FEWEST_IMAGES - len(held_out))
        self.fit_evidence(torch.cat([held_out, added]), data.seed)

    def fit_predictor(self, data: FitData, tiles: Tensor) -> None:
        draw = np.random.default_rng(data.seed)
        varied = torch.stack([harmless_change(draw, tile, 0.1) for tile in tiles])
        # It sees a third as many tiles as the pattern network sees pairs.
        epochs = min(30, max(1, round(self.examples * self.recipe.epochs / 3 / len(tiles))))
        recipe = Recipe(optimizer="adam", learning_rate=0.015, epochs=epochs, batch_size=16, warmup=0.05)
        data.train(self.predictor, TrainingTask(predict_values, [varied]), recipe)

    def fit_evidence(self, images: Tensor, seed: int) -> None:
        """Half of the harmless images are edited ones, so a signal that fires on those counts for less."""
        draw = np.random.default_rng(seed)
        harmless = torch.cat([images, torch.stack([harmless_change(draw, image, 1) for image in images])])
        values = self.collect(lambda batch: self.read(batch)[0], harmless)
        for evidence, column in zip(self.evidence.values(), values.T, strict=True):
            assert isinstance(evidence, Evidence)
            evidence.fit(column)
