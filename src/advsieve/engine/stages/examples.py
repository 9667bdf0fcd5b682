"""Adversarial images, and the harmless changes that they are compared with."""

from dataclasses import dataclass, field

import torch
from safetensors.torch import load_file
from torch import Tensor

from advsieve.attacks import Attack, Guard
from advsieve.cache.entries import Draft, Entry
from advsieve.cache.shards import HostStage, Layout, Producer, ShardColumn, ShardedStage, ShardTable
from advsieve.cache.stage import UNKEYED, Stage
from advsieve.engine.stages.detection import StoredDetector
from advsieve.engine.stages.targets import StoredTarget
from advsieve.evaluation.controls import change_images, matched_noise
from advsieve.evaluation.outcomes import distortion
from advsieve.models.tuned import TunedModel, isolated
from advsieve.models.weights import serialize
from advsieve.pixels import Pixels, as_float, as_uint8
from advsieve.rank import Rank
from advsieve.rows import batches
from advsieve.spec import ObjectSpec

STATE, SETTINGS = "state.safetensors", "settings.json"
UNTARGETED = -1


@dataclass(frozen=True)
class FittedAttack(Stage):
    attack: ObjectSpec
    auto_is_bfloat16: bool
    source_model: StoredTarget
    clean: ShardTable

    kind = "attacks"

    def outputs(self) -> list[str]:
        return [STATE]

    def run(self, draft: Draft, rank: Rank) -> None:
        attack: Attack = self.attack.build()
        labels = torch.from_numpy(self.clean.read("label")["label"])
        state = attack.fit(self.source_model.load(rank.device), self.clean.column("images"), labels)
        draft.write(STATE, serialize(state))


def verdict_columns(labels: Tensor, logits: Tensor, attacked: Tensor, success: Tensor) -> dict[str, Tensor]:
    return {
        "label": labels,
        "predicted": logits.argmax(1),
        "confidence": logits.double().softmax(1).amax(1),
        "attacked": attacked,
        "success": success,
    }


def image_columns(clean: Tensor, images: Tensor, pixels: Pixels) -> dict[str, Tensor]:
    return distortion(clean, images) | {"images": as_uint8(images) if pixels == "uint8" else images}


def attack_columns(
    attack: Attack, source: TunedModel, target: TunedModel, clean: Tensor, labels: Tensor
) -> dict[str, Tensor]:
    """Attack the images that `target` gets right. `aim` is the class that each is to reach, if any."""
    images, logits = as_float(clean), target.logits(clean)
    attacked = logits.argmax(1) == labels
    success, aim = torch.zeros_like(attacked), torch.full_like(labels, UNTARGETED)
    notes = attack.blank_notes(len(labels))
    if attacked.any():
        goal = attack.choose_goal(source, images[attacked], labels[attacked], logits.shape[1])
        if goal.targeted:
            aim[attacked] = goal.classes
        result = attack(source, clean[attacked], labels[attacked], judge=target)
        images[attacked], logits[attacked], success[attacked] = result.images, result.logits, result.success
        for name, note in result.notes.items():
            notes[name][attacked] = note
    verdicts = verdict_columns(labels, logits, attacked, success)
    return image_columns(clean, images, attack.pixels) | verdicts | {"aim": aim} | notes


@dataclass(frozen=True)
class StoredGuard:
    detector: StoredDetector
    safe_score: float
    threshold: float

    def load(self, device: torch.device) -> Guard:
        return Guard(self.detector.load(device), self.safe_score, self.threshold)


@dataclass(frozen=True)
class ForcedSettings(Stage):
    """The settings that a detector forces on an adaptive attack, as one without a gradient forces queries."""

    attack: ObjectSpec
    detector: StoredDetector
    clean: ShardColumn

    kind = "attacks"

    def outputs(self) -> list[str]:
        return [SETTINGS]

    def run(self, draft: Draft, rank: Rank) -> None:
        attack: Attack = self.attack.build()
        with isolated(rank.device):
            images = as_float(next(batches(self.clean, 16))).to(rank.device)
            draft.write_json(SETTINGS, attack.settings_against(self.detector.load(rank.device), images))


@dataclass(frozen=True)
class AttackedImages(ShardedStage):
    """One row a source image. One that the target gets wrong is not attacked, and stays as it is."""

    attack: ObjectSpec
    auto_is_bfloat16: bool
    """What the attack's `precision=auto` comes to on this hardware."""
    state: Entry | None
    source_model: StoredTarget
    target: StoredTarget
    clean: ShardTable
    guard: StoredGuard | None
    subject: str = field(metadata=UNKEYED)

    kind = "examples"

    def title(self) -> str:
        return f"Attacking {self.subject}"

    @property
    def layout(self) -> Layout:
        return self.clean.layout

    def producer(self, device: torch.device) -> Producer:
        attack: Attack = self.attack.build()
        if self.state:
            attack = attack.with_state(load_file(self.state.path(STATE)))
        if self.guard:
            attack = attack.against(self.guard.load(device))
        source, target = self.source_model.load(device), self.target.load(device)
        all_images, all_labels = self.clean.column("images"), self.clean.column("label")
        return lambda rows: attack_columns(attack, source, target, all_images[rows], all_labels[rows])


@dataclass(frozen=True)
class Control(HostStage):
    clean: ShardColumn

    kind = "controls"
    activity = "Making harmless controls"

    @property
    def layout(self) -> Layout:
        return self.clean.layout


@dataclass(frozen=True)
class ChangedImages(Control):
    change: str

    def producer(self, device: torch.device) -> Producer:
        return lambda rows: {"images": change_images(self.clean[rows], self.change)}


@dataclass(frozen=True)
class NoisyImages(Control):
    attacked: ShardColumn
    seed: int

    def producer(self, device: torch.device) -> Producer:
        return lambda rows: {"images": matched_noise(self.clean[rows], self.attacked[rows], self.seed)}
