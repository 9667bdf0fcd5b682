"""Each detector's time to score an RGB image at 32 and at 224 pixels, beside the target's forward pass."""

from dataclasses import dataclass

import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from advsieve.config import app, locations
from advsieve.data.folders import ImageFiles
from advsieve.data.images import Preprocessing
from advsieve.data.listing import image_files
from advsieve.defaults import DataInfo
from advsieve.detectors import Examples
from advsieve.engine.plan import choose_detector, make_plan
from advsieve.models import ResNet20, timm_network
from advsieve.models.tuned import TunedModel
from advsieve.pixels import as_uint8
from benchmarks.common import argument_parser, print_table, timed

CLASSES = 4
QUICK = {
    "esrm": {"learners": 1},
    "sieve": {"examples": 100, "attacks": {"fgsm": {"_target_": "advsieve.attacks.FGSM"}}},
    "sieve_blind": {"examples": 100},
    "sieve_robust": {"examples": 100, "attacks": {"fgsm": {"_target_": "advsieve.attacks.FGSM"}}},
}


@dataclass
class Untrained:
    """Fits all but the networks, whose speed does not depend on their weights."""

    fit: Examples
    validation: Examples
    seed: int = 0

    def precompute(self, function, rows):
        return function(rows[torch.arange(len(rows))])

    def train(self, network, task, recipe):
        pass


def build(name, dataset, target, images):
    with initialize_config_dir(str(locations.CONF), version_base="1.3"):
        config = OmegaConf.to_container(
            compose("config", [f"dataset={dataset}", f"detector={name}"]), resolve=True
        )
    plan = make_plan(config, {})
    node = plan.settings.detector | QUICK.get(name, {})
    detector = choose_detector(name, node, DataInfo(dataset, *images.shape[1:3], CLASSES), 0).spec.build()
    if detector.needs.target:
        detector.attach(target)
    if detector.needs.fitting:
        attacked = as_uint8((images / 255 + torch.randn(images.shape) / 100).clamp(0, 1))
        examples = Examples(
            images, torch.arange(len(images)) % CLASSES, attacked, torch.ones(len(images), dtype=bool)
        )
        detector.fit(Untrained(examples, examples))
    return detector


def milliseconds(function, images):
    function(images[:4])
    times = [timed(lambda: function(images))[0] for _ in range(3)]
    return sorted(times)[1] / len(images) * 1000


def main():
    parser = argument_parser(__doc__)
    names = [name for name in locations.choices("detector") if name != "ebd_purifier"]
    parser.add_argument("--detectors", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    files, rows = image_files(options.imagenet), {}
    app.register()
    for dataset, size, count, network in (
        ("cifar10", 32, 256, ResNet20(classes=CLASSES)),
        ("imagenet", 224, 8, timm_network(architecture="resnet50", classes=CLASSES)),
    ):
        target = TunedModel(network)
        images = ImageFiles(files, Preprocessing(3, size, size))[torch.arange(max(40, count))]
        for name in options.detectors:
            fit = images[
                : 4 if name in ("esrm", "espam") else 40
            ]  # Their features are slow, and need no more.
            own = milliseconds(build(name, dataset, target, fit).score, images[:count])
            forward = milliseconds(target.logits, images[:count])
            rows.setdefault(name, [name]).extend([f"{own:.3g}", f"{own / forward:.2f}"])
    header = ["Detector", "32 x 32, ms", "ResNet20 passes", "224 x 224, ms", "ResNet50 passes"]
    print_table("Scoring one image", header, list(rows.values()))


if __name__ == "__main__":
    main()
