"""How sieve's signals are fitted, read and joined."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from advsieve.arguments import Count, checked
from advsieve.arithmetic import exact
from advsieve.attacks.composite import MIX, InnerAttack, Mix
from advsieve.defaults import DataInfo
from advsieve.detectors.base import Detector, FitData, Needs
from advsieve.detectors.second_network import SecondNetwork, divergence, doubt
from advsieve.detectors.sieve.alignment import alignment_map, decision_gradient
from advsieve.detectors.sieve.coarse import CoarseNetwork, tell_coarse
from advsieve.detectors.sieve.examples import attack_all, cut, first_images
from advsieve.detectors.sieve.fusion import FUSIONS, Evidence
from advsieve.detectors.sieve.harmless import harmless_change
from advsieve.detectors.sieve.pattern import KINDS, PatternNetwork, tell_patterns
from advsieve.detectors.sieve.predictor import Predictor, predict_values
from advsieve.detectors.sieve.synthetic import CoarsePairs, SyntheticPairs
from advsieve.detectors.sieve.windows import weighted_windows
from advsieve.pixels import as_float, check_images
from advsieve.rows import Rows
from advsieve.training.task import Recipe, TrainingTask

FIT_PIXELS = 12_000_000
"""Of the fit images that are used: 11,700 from CIFAR-10, or 240 at 224 x 224."""
FEWEST_IMAGES = 50
"""To give the signals their scale. Where the validation images are fewer, fit images make up the number."""
PATTERNS = (*KINDS, "coarse_pattern")
TRAINING = Recipe(
    optimizer="adamw", learning_rate=0.01, epochs=2, batch_size=24, weight_decay=0.02, warmup=0.05
)


@dataclass(frozen=True)
class Explanation:
    """Why images scored as they did.

    Attributes:
        evidence: Each signal's part in the scores. The parts add up to the score.
        strongest: For each image, the name of the signal with the largest part.
        heat: N x H x W, from 0 to 1: the places behind that signal.
    """

    evidence: dict[str, Tensor]
    strongest: list[str]
    heat: Tensor


class Sieve(Detector):
    """One detector for all attacks: it reads the pixels, the target, and a second network's opinion.

    Args:
        channels: 1 for grey images, or 3 for RGB.
        use_target: If false, it reads the pixels alone, and learns from synthetic perturbations alone.
        second_network: A pretrained network of timm's, `auto` for a small one that differs from the target,
            or None for none.
        second_checkpoint: A local file with that network's weights, in place of those on the hub.
        fusion: `routes`, or `sum` for Fisher's sum, without the second network and the coarse pattern.
        attacks: What it crafts for itself on the fit images, as for `Mix`.
        examples: The number of synthetic pairs of a harmless and a harmful tile.
        training: How the pattern networks learn from those pairs.
        width: The number of channels in the fine pattern network.
    """

    fitted_on_harmless_changes = True

    @classmethod
    def for_data(cls, data: DataInfo) -> dict[str, Any]:
        return Mix.for_data(data)

    @checked
    def __init__(
        self,
        *,
        channels: Literal[1, 3] = 3,
        use_target: bool = True,
        second_network: str | None = "auto",
        second_checkpoint: Path | None = None,
        fusion: Literal["routes", "sum"] = "routes",
        attacks: dict[str, InnerAttack] = MIX,
        examples: Annotated[int, Field(ge=100)] = 60_000,
        training: Recipe = TRAINING,
        width: Count = 64,
    ) -> None:
        super().__init__()
        self.fusion, self.recipe, self.examples = FUSIONS[fusion], training, examples
        self.attacks = Mix(attacks=attacks).attacks if use_target else {}
        self.own_attacks = list(self.attacks)
        self.predictor = Predictor(channels)
        self.pattern = PatternNetwork(channels, width).to(memory_format=torch.channels_last)
        self.coarse = CoarseNetwork(channels) if self.fusion.reads("coarse_pattern") else None
        self.second_network = None
        signals = [*PATTERNS, "alignment", "margin"] if use_target else list(PATTERNS)
        if use_target and second_network and self.fusion.reads("disagreement"):
            setting = "detector.second_checkpoint"
            self.second_network = SecondNetwork(second_network, second_checkpoint, setting)
            self.files = self.second_network.files
            signals += ["disagreement", "doubt"]
        elif use_target:  # Disagreement rises with the target's confidence too, and tells more.
            signals.append("confidence")
        self.evidence = nn.ModuleDict({name: Evidence() for name in signals if self.fusion.reads(name)})
        self.needs = Needs(
            target=use_target,
            clean_images=True,
            training=True,
            fewest_images=FEWEST_IMAGES,
            files=bool(self.files),
        )

    def read(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the signals' own values, N x signals, and the maps that they come from."""
        # Other strides would take other kernels, which round differently.
        levels = as_float(images).clone(memory_format=torch.contiguous_format) * 255
        residual = self.predictor(levels)
        maps = dict(zip(KINDS, self.pattern(levels, residual).split(1, 1), strict=True))
        if self.coarse:
            maps["coarse_pattern"] = self.coarse(levels)
        values = {name: logits.mean((1, 2, 3)) for name, logits in maps.items()}
        if self.needs.target:
            opinion = self.opinion(images)
            gradient, logits = decision_gradient(self.target, images, opinion)
            first, second = logits.topk(2).values.T
            maps["alignment"] = alignment_map(residual, gradient)
            values["alignment"] = maps["alignment"].sum((1, 2, 3))
            values["margin"] = -(first - second + 0.01).log()
            values["confidence"] = first - logits.mean(1)
            if opinion is not None:
                values |= self.compare(logits, opinion)
            # A signal of the logits points to where the target looks.
            maps = dict.fromkeys(values, gradient.abs()) | maps
        return torch.stack([values[name].double() for name in self.evidence], 1), maps

    def opinion(self, images: Tensor) -> Tensor | None:
        """Return the second network's logits, if there is one."""
        return self.second_network(images) if self.second_network else None

    def compare(self, logits: Tensor, opinion: Tensor) -> dict[str, Tensor]:
        """Return the signals that set the target's `logits` against the second network's."""
        return {"disagreement": divergence(logits, opinion), "doubt": doubt(logits, opinion)}

    def weigh(self, values: Tensor) -> Tensor:
        """Return each signal's part in the score, N x signals."""
        columns = zip(self.evidence.items(), values.T, strict=True)
        return self.fusion.parts({name: evidence(column) for (name, evidence), column in columns})

    def images_at_once(self, images: Tensor) -> int:
        # On a CPU the predictor's maps must stay in the cache.
        return max(4, super().images_at_once(images) // (2 if self.device.type == "cpu" else 1))

    def measure(self, images: Tensor) -> Tensor:
        return self.weigh(self.read(images)[0]).sum(1)

    @torch.no_grad()
    def explain(self, images: Tensor) -> Explanation:
        """Say which signal is behind the score of each of `images`, and where in the image."""
        check_images(images)
        with exact(self.device):
            parts = [self.eval().explain_batch(part) for part in images.split(self.images_at_once(images))]
        evidence, heat = (torch.cat(column) for column in zip(*parts, strict=True))
        names = list(self.evidence)
        strongest = [names[index] for index in evidence.argmax(1).tolist()]
        return Explanation(dict(zip(names, evidence.T, strict=True)), strongest, heat)

    def explain_batch(self, images: Tensor) -> tuple[Tensor, Tensor]:
        values, maps = self.read(images.detach().to(self.device))
        parts, places = self.weigh(values), []
        for name in self.evidence:
            if name in PATTERNS:
                place = functional.softplus(maps[name])
            else:
                place = functional.avg_pool2d(maps[name].sum(1, keepdim=True), 3, 1, 1).relu()
            places.append(functional.interpolate(place, images.shape[2:], mode="bilinear"))
        heat = torch.cat(places, 1)[torch.arange(len(images)), parts.argmax(1)]
        heat = heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-30)
        return parts.to(images.device), heat.to(images.device)

    def view(self, images: Tensor) -> Tensor:
        return self.explain(images).heat[:, None]

    def fit(self, data: FitData) -> None:
        if self.second_network:  # First, so that a hub that cannot be reached wastes no training.
            self.second_network.fit(self, data.fit.clean)
        clean = first_images(data.fit.clean, FIT_PIXELS, least=8)
        tiles = cut(clean).flatten(0, 1)
        sample = tiles[:: max(1, len(tiles) // 300)].to(self.device)
        windows = weighted_windows(sample)
        self.predictor.prime(windows)
        self.pattern.prime(windows)
        self.fit_predictor(data, tiles)
        sources, changes = tiles[:0], tiles[:0]
        if self.needs.target:
            sources, changes = attack_all(data, self.target, clean, self.attacks)
        pairs = SyntheticPairs(tiles, sources, changes, self.examples, data.seed)
        columns = [stored(data, pairs), pairs.special_kinds()]
        data.train(self.pattern, TrainingTask(partial(tell_patterns, self.predictor), columns), self.recipe)
        if self.coarse:
            self.coarse.prime(sample)
            pairs = CoarsePairs(tiles, sources, changes, self.examples // 2, data.seed)
            data.train(self.coarse, TrainingTask(tell_coarse, [stored(data, pairs)]), self.recipe)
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


def stored(data: FitData, pairs: SyntheticPairs) -> Rows:
    """Return `pairs`, built once and not in every epoch."""
    return data.precompute(lambda positions: pairs[positions.cpu()], torch.arange(len(pairs)))
