"""Every attack, detector and kind of training on a second device, against the CPU.

`test_second_device.py` runs this file in a process of its own, with TEST_DEVICE set to `simulated` or `cuda`.
"""

import copy
import os
import warnings

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import advsieve
from advsieve import memory
from advsieve.api import plans
from advsieve.attacks import (
    BIM,
    MIM,
    PGD,
    CarliniWagner,
    DeepFool,
    JPEGAware,
    LowFrequency,
    Patch,
    TorchAttack,
)
from advsieve.attacks.library import library_attacks
from advsieve.cache.entries import Draft
from advsieve.config import locations
from advsieve.detectors import Detector, LHEResNet, Needs
from advsieve.doctor.checks import Checks
from advsieve.engine.stages.learning import Training
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import fastest_faithful
from advsieve.randomness import seeded
from advsieve.rank import Rank
from advsieve.rows import Selection
from advsieve.training.classification import Augmentation, Classify
from advsieve.training.task import Recipe, TrainingTask

IS_SIMULATED = os.environ["TEST_DEVICE"] == "simulated"
if IS_SIMULATED:
    import simulated

DEVICE = simulated.DEVICE if IS_SIMULATED else torch.device("cuda", torch.cuda.device_count() - 1)
HAS_TF32 = IS_SIMULATED or torch.cuda.get_device_capability(DEVICE) >= (8, 0)
SIDE, CLASSES = 16, 4
EPOCH = {"training": {"epochs": 1}}
SMALL_NETWORK = EPOCH | {"backbone": "test_resnet"}
LESS_EFFORT = {
    "adaptive": {"steps": 2, "rivals": 1, "check_images": 0, "budget_images": 0},
    "apgd": {"steps": 3},
    "autoattack": {"eps": "1/255", "steps": 1, "options": {"n_classes": 2, "n_queries": 2}},
    "cw_carlini": {"steps": 5, "searches": 2},
    "difgsm": {"steps": 3},
    "jpeg_aware": {"steps": 3},
    "onepixel": {"steps": 1, "options": {"popsize": 5, "pixels": 1}},
    "square": {"options": {"n_queries": 20}},
    "uap": {"steps": 10},
    "cpr": {"steps": 2},
    "esrm": {"learners": 3},
    "espam": {"learners": 3},
    "fadetector": EPOCH,
    "high_pass_resnet": SMALL_NETWORK,
    "lhe_paper": SMALL_NETWORK,
    "lhe_resnet": SMALL_NETWORK,
    "magnet": EPOCH,
    "multilid": {"trees": 5},
    "sid": EPOCH | {"dual_training": {"epochs": 1}},
    "trapdoor": EPOCH,
}
LEFT_OUT = {"external"}  # It crafts nothing.


def network():
    layers = [nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(200, CLASSES))


def train(model, columns, device, folder, precision="32-true", optimizer="sgd", epochs=2):
    training = Training(Draft(folder), Rank(device=device), 0, precision, "Training")
    task = TrainingTask(Classify(Augmentation(shift=1, flip=True)), columns, columns)
    training.train(model, task, Recipe(optimizer=optimizer, learning_rate=0.02, epochs=epochs, batch_size=32))
    return training.histories[0]


@pytest.fixture(scope="module")
def data():
    """Noisy images whose tint gives their class."""
    with seeded(0):
        labels = torch.arange(200) % CLASSES
        tints = torch.eye(CLASSES)[labels, :3, None, None] * 24
        return (torch.randint(60, 180, (200, 3, SIDE, SIDE)) + tints).to(torch.uint8), labels


@pytest.fixture(scope="module")
def on_cpu(data, tmp_path_factory):
    with seeded(0):
        model = network()
        train(
            model,
            list(data),
            torch.device("cpu"),
            tmp_path_factory.mktemp("model"),
            optimizer="adam",
            epochs=6,
        )
    return model


@pytest.fixture(scope="module")
def model(on_cpu):
    return copy.deepcopy(on_cpu).to(DEVICE)


@pytest.fixture(autouse=True)
def caller_who_allows_tf32():
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    assert torch.backends.cuda.matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "tf32"
    assert not torch.are_deterministic_algorithms_enabled()


class Purifier(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 3, padding=1)


@pytest.fixture
def quick_presets(monkeypatch, tmp_path):
    import timm

    second, purifier = tmp_path / "second.safetensors", tmp_path / "purifier.safetensors"
    with seeded(0):
        save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), second)
        save_file(Purifier().state_dict(), purifier)
    sieve = {"examples": 100, "width": 8, "attacks": {"fgsm": {"_target_": "advsieve.attacks.FGSM"}}}
    sieve["training"] = {"optimizer": "adamw", "learning_rate": 0.01, "epochs": 1, "batch_size": 24}
    robust = sieve | {"network": {"_target_": "advsieve.models.CNN"}, "robust_training": {"epochs": 1}}
    quick = LESS_EFFORT | {
        "beyond": {"network": "test_resnet", "checkpoint": str(second), "side": 32, "views": 3},
        "disagreement": {"network": "test_resnet", "checkpoint": str(second)},
        "ebd_purifier": {"network": {"_target_": f"{__name__}.Purifier"}, "checkpoint": str(purifier)},
        "sieve": sieve | {"second_network": "test_resnet", "second_checkpoint": str(second)},
        "sieve_blind": sieve,
        "sieve_robust": robust,
        "sieve_robust_large": robust,
    }
    usual = plans.preset
    monkeypatch.setattr(
        plans, "preset", lambda group, name: plans.merged(usual(group, name), quick.get(name, {}))
    )
    monkeypatch.setattr("advsieve.detectors.second_network.LEAST_SIDE", SIDE)


def test_the_doctor_passes_the_device_and_would_notice_tf32(monkeypatch):
    checks = Checks(Rank(device=DEVICE))
    assert all(check.passed for check in checks.arithmetic())
    if HAS_TF32:
        monkeypatch.setattr("advsieve.arithmetic.set_float32", lambda undo, precision: None)
        assert not any(check.passed for check in checks.arithmetic())


def test_the_folded_path_passes_its_check(model, data, monkeypatch):
    found = []
    monkeypatch.setattr(
        "advsieve.models.tuned.fastest_faithful",
        lambda *arguments, **options: found.append(fastest_faithful(*arguments, **options)) or found[-1],
    )
    for precision in ("float32", "bfloat16"):
        TunedModel(model)(data[0][:4].to(DEVICE) / 255, precision)
    assert [variant is not None for variant in found] == [True, True]


@pytest.mark.parametrize("attack", [CarliniWagner(pixels="float"), DeepFool(pixels="float", overshoot=0)])
def test_successes_at_the_very_boundary_hold_on_the_cpu(model, on_cpu, data, attack):
    images, labels = data[0][:48], on_cpu(data[0][:48] / 255).argmax(1)
    result, expected = attack(model, images, labels), attack(on_cpu, images, labels)
    assert result.success.all()
    assert (on_cpu(result.images).argmax(1) != labels).all()
    sizes = [
        (each.images - images / 255).flatten(1).norm(dim=1).median().item() for each in (result, expected)
    ]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.05)
    assert torch.equal(attack(model, images, labels).images, result.images)


class Roughness(Detector):
    needs = Needs(target=True)

    def measure(self, images):
        pixels = images / 255 if images.dtype == torch.uint8 else images
        return pixels.diff().square().mean((1, 2, 3)) - self.target(pixels).amax(1) / 1000


@pytest.fixture(scope="module")
def workdirs(tmp_path_factory):
    return tmp_path_factory.mktemp("device"), tmp_path_factory.mktemp("cpu")


@pytest.mark.usefixtures("quick_presets")
@pytest.mark.parametrize("name", sorted(set(locations.choices("attack")) - LEFT_OUT))
def test_attack(model, on_cpu, data, workdirs, name):
    settings = {"samples": {"fit": 20, "calibration": 40, "evaluation": 8}}
    found, expected = (
        advsieve.evaluate(each, data, name, Roughness(), workdir=workdir, **settings)[0]
        for each, workdir in zip((model, on_cpu), workdirs, strict=True)
    )
    assert found.clean_accuracy == expected.clean_accuracy > 0.8
    assert found.attack_success_rate == pytest.approx(expected.attack_success_rate, abs=0.3)
    assert found.scores.attacked.mean() == pytest.approx(expected.scores.attacked.mean(), rel=0.1)


LIBRARY_EFFORT = {"n_queries": 3, "popsize": 5, "N": 1, "eot_iter": 1, "restarts": 1, "max_iterations": 2}
LIBRARY_EFFORT |= {"nb_iter": 1, "nb_sample": 4, "m": 2, "max_iter": 1}


@pytest.mark.parametrize("name", sorted(library_attacks()))
def test_library_attack(model, on_cpu, data, name):
    takes = TorchAttack(name=name)._defaults
    options = {option: value for option, value in LIBRARY_EFFORT.items() if option in takes}
    # AutoAttack has no setting for its effort, but stops once its first part has fooled all.
    effort = {"eps": 0.3} if name == "AutoAttack" else {"steps": 2} if "steps" in takes else {}
    images, labels = data[0][:2], data[1][:2]
    result = TorchAttack(name=name, options=options, **effort)(model, images, labels)
    torch.testing.assert_close(result.logits, on_cpu(result.images))


@pytest.mark.usefixtures("quick_presets")
@pytest.mark.parametrize("name", locations.choices("detector"))
def test_detector(model, on_cpu, data, workdirs, tmp_path, name):
    settings = {
        "samples": {"calibration": 40, "evaluation": 4},
        "training_data": (data[0][:64], data[1][:64]),
    }
    fitted = advsieve.fit(name, model, *data, attack=PGD(eps=0.1, steps=3), workdir=workdirs[0], **settings)
    assert fitted.detector.device == DEVICE
    twin = copy.deepcopy(fitted.detector).cpu()
    if twin.needs.target:
        twin.target = TunedModel(twin.target.module.cpu())
    if name == "sieve":  # One trip through a bundle is enough, as exporting the target is slow.
        fitted.save(tmp_path / "bundle")
        twin = advsieve.load_detector(tmp_path / "bundle", model=on_cpu).detector
    images = data[0][:8]
    expected = twin.score(images)
    within = {"rtol": 0, "atol": 1e-6 + 1e-3 * float(expected.std())}
    torch.testing.assert_close(fitted.score(images), expected, **within)
    point = (images.to(DEVICE) / 255).requires_grad_()
    smooth = fitted.detector.smooth_score(point)
    torch.testing.assert_close(smooth.detach().cpu().double(), expected, **within)
    if smooth.requires_grad:
        assert torch.autograd.grad(smooth.sum(), point)[0].isfinite().all()
    if hasattr(twin, "explain"):
        heats = [each.explain(images).heat for each in (fitted.detector, twin)]
        torch.testing.assert_close(*heats, rtol=0, atol=2e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
def test_training_follows_the_cpus_and_resumes(data, tmp_path, monkeypatch, optimizer):
    columns = [Selection(data[0], torch.arange(96)), data[1][:96]]

    def run(device, name):
        (tmp_path / name).mkdir(exist_ok=True)
        with seeded(0):
            return train(network(), columns, device, tmp_path / name, optimizer=optimizer)

    expected, write = run(torch.device("cpu"), "cpu"), Draft.write
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "write", lambda *arguments: write(*arguments) and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(DEVICE, "device")
    for found, epoch in zip(run(DEVICE, "device"), expected, strict=True):
        assert found["training_loss"] == pytest.approx(epoch["training_loss"], rel=1e-3)


def test_training_in_bfloat16_learns(data, tmp_path):
    with seeded(0):
        history = train(network(), list(data), DEVICE, tmp_path, "bf16-mixed", "adam", epochs=3)
    assert history[-1]["training_accuracy"] > 0.8


class Cramped(nn.Sequential):
    def forward(self, images):
        if len(images) > 12:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().forward(images)


def test_running_out_of_memory_makes_batches_smaller(model, data):
    cramped, settings = Cramped(*model), {"samples": {"evaluation": 30}}
    found, expected = (
        advsieve.evaluate(each, data, "fgsm", Roughness(), **settings)[0] for each in (cramped, model)
    )
    assert not memory.halvings
    assert found.scores.attacked == pytest.approx(expected.scores.attacked, abs=1e-4)
    assert DeepFool()(cramped, data[0][:30], data[1][:30]).success.all()
    memory.halvings.clear()


def waits_in(work):
    """Count the times that `work` makes the host wait for the device."""
    if IS_SIMULATED:
        simulated.waits.clear()
        work()
        return simulated.waits.total()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("kind", "settings", "most"),
    [
        (BIM, {}, 0),
        (MIM, {}, 0),
        (PGD, {}, 0),
        (LowFrequency, {}, 0),
        (Patch, {}, 0),
        (CarliniWagner, {"searches": 1, "margin": 1e4}, 0),
        (DeepFool, {"margin": 1e4}, 1),
        (JPEGAware, {}, 2),
    ],
)
def test_waits_for_the_device_in_each_step(model, data, kind, settings, most):
    """The margins are out of reach, so that no image leaves early."""
    tuned, images, labels = TunedModel(model), data[0][:4].to(DEVICE), data[1][:4].to(DEVICE)
    counts = [waits_in(lambda n=n: kind(steps=n, **settings)(tuned, images, labels)) for n in (1, 2, 4)]
    assert counts[1] > 0
    assert (counts[2] - counts[1]) / 2 <= most


def test_equalisation_does_not_wait_for_the_batch_before(data, monkeypatch):
    detector, seen = LHEResNet(size=SIDE, backbone="test_resnet").to(DEVICE), []
    monkeypatch.setattr(
        "advsieve.detectors.lhe_resnet.local_histogram_equalize",
        lambda images, _: seen.append(images) or images,
    )
    detector.score(data[0][:4])
    assert [images.device.type for images in seen] == ["cpu"]
