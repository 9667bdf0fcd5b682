"""One job's stages, in the protocol's order."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch

from advsieve.cache.entries import Entry
from advsieve.cache.shards import ShardedStage, ShardTable
from advsieve.cache.store import Cache
from advsieve.detectors.base import MORE_FIT_IMAGES
from advsieve.engine.adaptive import AdaptiveOutputs, evaluate_adaptive
from advsieve.engine.doubts import MisfitSearch, doubts_about
from advsieve.engine.model_choice import ModelChoice
from advsieve.engine.plan import AttackChoice, Plan
from advsieve.engine.settings import Upload
from advsieve.engine.splits import Splits, split_images
from advsieve.engine.stages.adaptive import Contest
from advsieve.engine.stages.detection import (
    FittedDetector,
    PreparedDetector,
    ScoredImages,
    StoredDetector,
    StoredExamples,
)
from advsieve.engine.stages.examples import (
    SETTINGS,
    AttackedImages,
    FittedAttack,
    ForcedSettings,
    StoredGuard,
)
from advsieve.engine.stages.external import pair
from advsieve.engine.stages.files import fingerprint
from advsieve.engine.stages.images import Source, find_source
from advsieve.engine.stages.learning import TrainingSetup
from advsieve.engine.stages.targets import (
    FitCheck,
    ImportedTarget,
    Predictions,
    StoredTarget,
    TrainedTarget,
)
from advsieve.engine.stages.uploads import AttackedPhotos
from advsieve.engine.uploads import Uploader
from advsieve.errors import NotRunError
from advsieve.evaluation.calibration import Scores, calibrate
from advsieve.evaluation.controls import FURTHER_CHANGES, USUAL_CHANGES
from advsieve.evaluation.measurement import STANDARD_FPRS, ScoredPart
from advsieve.evaluation.outcomes import Outcomes
from advsieve.evaluation.rates import Rate, proportion


@dataclass(frozen=True)
class JobOutputs:
    """What a job measured, before any threshold is applied."""

    splits: Splits
    target: StoredTarget
    clean_accuracy: Rate
    detector: StoredDetector
    calibration: Scores
    part: ScoredPart
    clean: ShardTable
    attacked: ShardTable
    crafted: ShardTable
    """The attack's images before they were saved."""
    seconds_an_image: float
    fit_seconds: float | None
    training_split: Source | None
    """What the job's models or its detector learnt from, if any did."""
    attack: AttackChoice
    """As it really ran."""
    doubts: list[str]
    adaptive: AdaptiveOutputs


class Job:
    """`has_bfloat16` is of the devices that its stages run on. Its exported detector is put on `device`."""

    def __init__(
        self, plan: Plan, cache: Cache, setup: TrainingSetup, has_bfloat16: bool, device: torch.device
    ) -> None:
        self.plan, self.cache, self.setup = plan, cache, setup
        self.has_bfloat16, self.device = has_bfloat16, device
        self.seed = plan.settings.seed
        # Clean and adversarial images reach the detector in one form, so that it cannot go by their type.
        self.floating = plan.settings.pixels == "float"
        self.splits = split_images(plan, cache)
        self.uploader = Uploader(plan.settings.upload, plan.model.preprocessing, cache)
        # Paired now, so that a mistake in their names shows before anything is trained.
        self.pairings = {
            external: pair(cache, external, self.splits.unseen, self.splits.unseen_count)
            for external in {attack.external for attack in (plan.attack, plan.fit_attack) if attack}
            if external
        }

    def run(self) -> JobOutputs:
        plan, parts, uploader = self.plan, self.splits.parts, self.uploader
        self.check_needs()
        doubts = self.check_models()
        target = self.final_target(plan.model)
        labels, predicted = self.predictions(target).read("label", "predicted").values()
        detector = self.detector(target)
        calibration = self.scores(detector, uploader.clean(parts["calibration"]), "calibration")["score"]

        name, guard = plan.settings.report_on, None
        if plan.attack.needs_detector:
            # It goes on past the threshold, so that the result also holds at the other standard rates.
            rates = max(plan.settings.fpr, *STANDARD_FPRS), plan.settings.fpr
            guard = StoredGuard(detector, *(calibrate(calibration, rate) for rate in rates))
        source = self.final_target(plan.source_model)
        crafted = self.attack(plan.attack, source, target, name, guard)
        clean, attacked = uploader.clean(parts[name]), uploader.attacked(parts[name], crafted, target)
        controls = self.controls(name, crafted)
        clean_scores = self.scores(detector, clean, "clean")
        scored = ScoredPart(
            Outcomes(**attacked.read(*Outcomes.__dataclass_fields__)),
            clean_scores["score"],
            self.scores(detector, attacked, "attacked")["score"],
            {change: self.scores(detector, table, change)["score"] for change, table in controls.items()},
        )
        adaptive = AdaptiveOutputs()
        if guard:
            contest = Contest(plan.attack.spec, source, guard, clean)
            adaptive = evaluate_adaptive(plan, contest, target, crafted, scored, calibration, self.cache)
        accuracy, seconds = proportion(labels == predicted), clean_scores["seconds"].mean()
        return JobOutputs(
            self.splits,
            target,
            accuracy,
            detector,
            calibration,
            scored,
            clean,
            attacked,
            crafted,
            seconds,
            self.fit_seconds(detector),
            self.training_split if plan.learns_from_training_split else None,
            self.attack_as_run(detector),
            doubts,
            adaptive,
        )

    def controls(self, part: str, crafted: ShardTable) -> dict[str, ShardTable]:
        wanted, changes = self.plan.settings.controls, list(USUAL_CHANGES)
        if wanted == "none":
            return {}
        if wanted == "all" or self.plan.detector.fitted_on_harmless_changes:
            changes += FURTHER_CHANGES
        return self.uploader.controls(self.splits.parts[part], crafted, changes, self.seed)

    def attack_as_run(self, detector: StoredDetector) -> AttackChoice:
        attack = self.plan.attack
        if not attack.needs_detector:
            return attack
        clean = self.images(self.plan.settings.report_on).column("images")
        forced = self.cache.ensure(ForcedSettings(attack.spec, detector, clean)).read_json(SETTINGS)
        return replace(attack, spec=replace(attack.spec, settings=attack.spec.settings | forced))

    def predictions(self, target: StoredTarget) -> ShardTable:
        return self.table(Predictions(target, self.splits.unseen, self.splits.unseen_count))

    def fit_seconds(self, detector: StoredDetector) -> float | None:
        """Return what fitting and any preparation took, unless either was done in several goes."""
        entries = [detector.fitted, self.prepared() if self.plan.detector.needs.training_split else None]
        times = [entry.seconds for entry in entries if entry]
        return sum(filter(None, times)) if times and None not in times else None

    def table(self, stage: ShardedStage) -> ShardTable:
        return ShardTable(self.cache.ensure(stage), stage.layout)

    def images(self, part: str) -> ShardTable:
        return self.table(self.splits.parts[part])

    def check_needs(self) -> None:
        plan = self.plan
        name, needs = plan.detector.name, plan.detector.needs
        if needs.training_split and not plan.data.has("train"):
            raise NotRunError(
                f"{name} needs the training split. Add train.npz or a folder named train, "
                "or with dataset=folder set dataset.train_share. In Python, pass training_data."
            )
        found = sum(len(self.splits.parts[part].positions) for part in ("fit", "validation"))
        if found < needs.fewest_images:
            raise NotRunError(
                f"{name} needs {needs.fewest_images} images in the fit part, and has {found}. "
                + MORE_FIT_IMAGES
            )
        if needs.every_class:
            # A class without any image, as an empty folder is, will not be met either.
            classes = len(self.splits.unseen.open().labels.unique())
            if (found := len(set(self.images("fit").read("label")["label"]))) < classes:
                raise NotRunError(
                    f"{name} needs fit images of all {classes} classes, and has {found}. {MORE_FIT_IMAGES}"
                )

    def check_models(self) -> list[str]:
        """Find each model's faults before any of them is trained, and return the doubts that remain."""
        plan, images, doubts = self.plan, self.plan.model.preprocessing, []
        for role, model in plan.models.items():
            self.cache.ensure(FitCheck(model.design, images.shape, plan.classes))
            if model.needs_training:
                self.target_stage(model)
                continue
            target = self.target(model)
            if model.may_misfit:
                search = MisfitSearch(target, self.splits.unseen, self.predictions(target), plan.classes)
                doubts += doubts_about(role, plan, search, self.cache)
        return list(dict.fromkeys(doubts))

    @cached_property
    def training_split(self) -> Source:
        source, _ = find_source(self.cache, self.plan, "train")
        return source

    def target_stage(self, model: ModelChoice) -> ImportedTarget | TrainedTarget:
        settings = model.settings
        if settings.checkpoint:
            files = fingerprint(self.cache, [settings.checkpoint])
            return ImportedTarget(model.design, files, checkpoint_key=settings.checkpoint_key)
        if not model.needs_training:
            return ImportedTarget(model.design, model.origin, model.own_weights)
        source, recipe, augmentation = self.training_split, settings.training, settings.augmentation
        return TrainedTarget(
            model.design,
            source,
            recipe,
            augmentation,
            settings.adversary,
            model.origin,
            model.own_weights,
            seed=self.seed,
            setup=self.setup,
            name=model.name,
        )

    def target(self, model: ModelChoice) -> StoredTarget:
        return StoredTarget(model.design, self.cache.ensure(self.target_stage(model)))

    def prepared(self) -> Entry:
        plan = self.plan
        blank = StoredDetector(plan.detector.spec, self.target(plan.model))
        source, augmentation = self.training_split, plan.model.settings.augmentation
        return self.cache.ensure(
            PreparedDetector(
                blank, source, augmentation, seed=self.seed, setup=self.setup, name=plan.detector.name
            )
        )

    def final_target(self, model: ModelChoice) -> StoredTarget:
        """Return the model as it is attacked: a defence takes the place of the job's own target."""
        is_defended = model is self.plan.model and self.plan.detector.needs.changes_target
        return StoredTarget(model.design, self.prepared()) if is_defended else self.target(model)

    def attack(
        self,
        attack: AttackChoice,
        source: StoredTarget,
        judge: StoredTarget,
        part: str,
        guard: StoredGuard | None = None,
    ) -> ShardTable:
        if attack.external:
            pairing, positions = self.pairings[attack.external], self.splits.parts[part]
            return self.table(pairing.stage(part, positions, self.images(part), judge))
        state = None
        bfloat16 = attack.has_auto_precision and self.has_bfloat16
        if attack.needs_fit:
            state = self.cache.ensure(FittedAttack(attack.spec, bfloat16, source, self.images("fit")))
        clean, subject = self.uploader.originals(self.splits.parts[part]), f"{part} images with {attack.name}"
        stage = attack.spec, bfloat16, state, source, judge, clean, guard, subject
        if self.uploader.upload.size == "own":
            return self.table(AttackedPhotos(*stage, self.uploader.preprocessing))
        return self.table(AttackedImages(*stage))

    def fit_examples(self, part: str) -> StoredExamples:
        """A detector that is fitted on attacks gets both classes in the job's kind of file."""
        if not (self.plan.fit_attack and self.plan.fit_model):
            return StoredExamples(self.images(part), None, self.floating)
        model, images = self.final_target(self.plan.fit_model), self.splits.parts[part]
        crafted = self.attack(self.plan.fit_attack, model, model, part)
        attacked = self.uploader.attacked(images, crafted, model)
        return StoredExamples(self.uploader.clean(images), attacked, self.floating)

    def variant(self, upload: Upload, limits: Mapping[str, int]) -> Self:
        """Return this job for another kind of file, and only the first images of the parts in `limits`."""
        job, parts = copy.copy(self), dict(self.splits.parts)
        for name, limit in limits.items():
            parts[name] = replace(parts[name], positions=parts[name].positions[:limit])
        job.splits, job.uploader = replace(self.splits, parts=parts), replace(self.uploader, upload=upload)
        return job

    def detector(self, target: StoredTarget) -> StoredDetector:
        choice = self.plan.detector
        learnt = self.prepared() if choice.needs.training_split and not choice.needs.changes_target else None
        blank = StoredDetector(choice.spec, target if choice.needs.target else None, learnt)
        if not choice.needs.fitting:
            return blank
        examples = self.fit_examples("fit"), self.fit_examples("validation")
        setup = self.setup if choice.needs.training else None
        files = fingerprint(self.cache, choice.files) if choice.files else None
        fitted = self.cache.ensure(
            FittedDetector(blank, *examples, files, seed=self.seed, setup=setup, name=choice.name)
        )
        return StoredDetector(blank.spec, blank.target, fitted)

    def scores(self, detector: StoredDetector, images: ShardTable, name: str) -> dict[str, Scores]:
        column = images.column("images", floating=self.floating)
        return self.table(ScoredImages(detector, column, name)).read("score", "seconds")
