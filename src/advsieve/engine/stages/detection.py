"""Fitting a detector, and its scores."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from advsieve.bundle import assemble
from advsieve.cache.entries import Entry
from advsieve.cache.loaded import load_once
from advsieve.cache.shards import Layout, Producer, ShardColumn, ShardedStage, ShardTable, write_shards
from advsieve.cache.stage import UNKEYED, Placement
from advsieve.detectors import Detector, Examples, TrainingData
from advsieve.engine.stages.files import UserFiles
from advsieve.engine.stages.images import Source
from advsieve.engine.stages.learning import (
    HISTORY,
    WEIGHTS,
    History,
    LearningStage,
    Training,
)
from advsieve.engine.stages.targets import StoredTarget
from advsieve.rows import Rows
from advsieve.spec import ObjectSpec
from advsieve.training.classification import Augmentation
from advsieve.training.task import Recipe, TrainingTask


@dataclass(frozen=True)
class StoredDetector:
    """`target` is there only if the detector reads it, and `fitted` only if the detector learns."""

    spec: ObjectSpec
    target: StoredTarget | None
    fitted: Entry | None = None

    @property
    def weights(self) -> Path | None:
        return self.fitted.path(WEIGHTS) if self.fitted else None

    @property
    def histories(self) -> list[History]:
        return list(self.fitted.read_json(HISTORY)) if self.fitted else []

    def build(self, device: torch.device) -> Detector:
        design, weights = (self.target.design, self.target.weights) if self.target else (None, None)
        return assemble(self.spec, self.weights, design, weights, device)

    def load(self, device: torch.device) -> Detector:
        return load_once(self, device, lambda: self.build(device))


@dataclass(frozen=True)
class StoredExamples:
    clean: ShardTable
    attacked: ShardTable | None
    floating: bool

    def open(self) -> Examples:
        clean = self.clean.column("images", floating=self.floating)
        labels = torch.from_numpy(self.clean.read("label")["label"])
        if self.attacked is None:
            return Examples(clean, labels)
        success = torch.from_numpy(self.attacked.read("success")["success"])
        return Examples(clean, labels, self.attacked.column("images"), success)


@dataclass
class StageFitData:
    """The `FitData` of a job: it holds the fit and validation images, and no way to any others."""

    fit: Examples
    validation: Examples
    seed: int
    training: Training
    rows_a_shard: int
    precomputed: int = 0

    def precompute(self, function: Callable[[Tensor], Tensor], rows: Rows) -> Rows:
        draft, rank = self.training.draft, self.training.rank
        layout = Layout(len(rows), self.rows_a_shard)
        shards = layout.shards(f"features-{self.precomputed}")
        self.precomputed += 1

        def compute(positions: Tensor) -> dict[str, Tensor]:
            return {"features": function(rows[positions].to(rank.device))}

        write_shards(draft, rank, shards, lambda: compute, "Computing features")
        rank.barrier()
        files = draft.files()
        return ShardColumn([files[name] for name in shards], [], layout, "features")

    def train(self, network: nn.Module, task: TrainingTask, recipe: Recipe) -> None:
        self.training.train(network, task, recipe)


@dataclass(frozen=True)
class PreparedDetector(LearningStage):
    """What a detector learns from the training split. If it defends the target, that target's weights."""

    detector: StoredDetector
    source: Source
    augmentation: Augmentation

    kind = "detectors"

    def learn(self, training: Training) -> nn.Module:
        assert self.detector.target, "A detector that needs the training split must also need the target."
        split, detector = self.source.open(), self.detector.build(training.rank.device)
        target = self.detector.target.design.load(self.detector.target.weights)
        detector.prepare(TrainingData(split.images, split.labels, self.augmentation, target, training.train))
        return target.network if detector.needs.changes_target else detector

    def confirm(self) -> None:
        self.source.files.confirm()


@dataclass(frozen=True)
class FittedDetector(LearningStage):
    detector: StoredDetector
    fit: StoredExamples
    validation: StoredExamples
    files: UserFiles | None

    kind = "detectors"

    def learn(self, training: Training) -> nn.Module:
        detector, rows_a_shard = self.detector.build(training.rank.device), self.fit.clean.layout.rows_a_shard
        detector.fit(StageFitData(self.fit.open(), self.validation.open(), self.seed, training, rows_a_shard))
        return detector

    def confirm(self) -> None:
        if self.files:
            self.files.confirm()


@dataclass(frozen=True)
class ScoredImages(ShardedStage):
    detector: StoredDetector
    images: ShardColumn
    subject: str = field(metadata=UNKEYED)

    kind = "scores"

    def title(self) -> str:
        return f"Scoring {self.subject} images"

    @property
    def placement(self) -> Placement:
        # A few shards without any network are done before ranks could have started.
        has_network = self.detector.fitted or self.detector.target
        return "ranks" if has_network or len(self.images.paths) > 64 else "coordinator"

    @property
    def layout(self) -> Layout:
        return self.images.layout

    def producer(self, device: torch.device) -> Producer:
        detector = self.detector.load(device)

        def score(rows: Tensor) -> dict[str, Tensor]:
            images = self.images[rows]
            start = time.perf_counter()
            scores = detector.score(images)
            return {
                "score": scores,
                "seconds": torch.full_like(scores, (time.perf_counter() - start) / len(rows)),
            }

        return score
