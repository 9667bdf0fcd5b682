"""Every shipped config, and the published figures that the real data must give."""

import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from advsieve.config import app, locations
from advsieve.detectors import Detector
from advsieve.engine.plan import make_plan


def plan_for(*overrides):
    app.register()
    with initialize_config_dir(str(locations.CONF), version_base="1.3"):
        config = OmegaConf.to_container(compose("config", list(overrides)), resolve=True)
    return make_plan(config, {"model": "", "attack": "", "detector": ""})


@pytest.mark.parametrize(
    "choice",
    [
        f"{group}={name}"
        for group in locations.GROUPS
        for name in locations.choices(group)
        if name not in ("file", "huggingface")  # These need a model, and have tests of their own.
    ],
)
def test_every_config_meets_its_schema(choice, tmp_path, digits):
    given = {
        "detector=ebd_purifier": [
            "detector.network._target_=torch.nn.Identity",
            f"detector.checkpoint={__file__}",
        ],
        "dataset=folder": [f"dataset.path={digits}"],
        "attack=external": [f"attack.path={tmp_path}"],
    }
    assert plan_for(choice, *given.get(choice, [])).classes in (10, 100, 200, 1000)


@pytest.mark.parametrize("model", ["cnn", "resnet20", "vgg16", "resnet50", "trapdoor_cnn"])
@pytest.mark.parametrize(("dataset", "shape"), [("mnist", (1, 28, 28)), ("cifar10", (3, 32, 32))])
def test_the_papers_targets_fit_the_small_data_sets(model, dataset, shape):
    choice = plan_for(f"dataset={dataset}", f"model={model}").model
    assert choice.needs_training
    assert choice.design.build()(torch.rand(2, *shape)).shape == (2, 10)


@pytest.mark.parametrize(
    ("model", "size", "mean"),
    [(name, 224, 0.485) for name in ("resnet50", "resnet152", "vgg16", "vgg19")]
    + [("resnet152v2", 224, 0.5), ("inception_resnet_v2", 299, 0.5)],
)
def test_imagenet_models_bring_their_own_preprocessing(model, size, mean):
    choice = plan_for("dataset=imagenet", f"model={model}").model
    assert (choice.needs_training, choice.preprocessing.size, choice.design.mean[0]) == (False, size, mean)
    with torch.device("meta"):
        assert choice.design.build()(torch.empty(1, 3, size, size)).shape == (1, 1000)


@pytest.mark.parametrize("equalization", ["local", "tiled", "global", "none"])
@pytest.mark.parametrize("high_pass", ["butterworth", "none"])
def test_each_step_of_lhe_resnet_switches_and_no_score_depends_on_its_batch(equalization, high_pass):
    settings = [f"equalization={equalization}", f"filter={high_pass}", "backbone=test_resnet"]
    plan = plan_for("dataset=cifar10", "detector=lhe_resnet", *(f"detector.{each}" for each in settings))
    detector: Detector = plan.detector.spec.build()
    images = torch.randint(100, (5, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    features = detector.view(images)
    assert (features.mean().abs() < 0.01) == (high_pass != "none")
    # Equalising spreads this dark white noise evenly over [0, 1], and the filter scales it by its mean gain.
    spread = (100 / 255 if equalization == "none" else 1) / 12**0.5
    bins = torch.fft.fftfreq(32, 1 / 32)
    gain = 1 / (1 + (8 / bins[:, None].hypot(bins)) ** 4) if high_pass == "butterworth" else torch.ones(1)
    assert features.std().item() == pytest.approx(spread * gain.square().mean().item() ** 0.5, rel=0.08)
    torch.testing.assert_close(
        detector.score(images[3:]), detector.score(images / 255)[3:], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("dataset", "bit_depth", "bits", "eps"), [("mnist", 6, 1, 0.3), ("imagenet", 7, 5, 4 / 255)]
)
def test_a_job_records_the_values_that_its_data_set_decides(dataset, bit_depth, bits, eps):
    assert plan_for(f"dataset={dataset}").settings.detector["bit_depth"] == bit_depth
    settings = plan_for(
        f"dataset={dataset}", "attack=mix", "attack@fit_attack=jpeg", "detector=feature_squeezing"
    ).settings
    assert settings.detector["bits"] == bits
    assert settings.attack["attacks"]["pgd"]["eps"] == settings.fit_attack["attack"]["eps"] == eps


def test_a_nested_attack_that_goes_by_the_hardware_says_so():
    assert plan_for("attack=mix").attack.has_auto_precision
    assert plan_for("attack=jpeg").attack.has_auto_precision
    assert not plan_for("attack=jpeg", "+attack.attack.precision=float32").attack.has_auto_precision


def test_ebd_on_cifar10_catches_float_attacks_and_no_8_bit_ones(new_bench, data_root, reference_data):
    bench = new_bench()
    weights = reference_data / "weights" / "cifar10-resnet20.safetensors"
    real = [
        "dataset=cifar10",
        f"dataset.path={data_root / 'cifar10'}",
        "model=resnet20",
        f"model.checkpoint={weights}",
    ]
    assert (
        bench.status(
            "-m", *real, "attack=bim", "attack.eps=0.03", "samples.evaluation=200", "pixels=float,uint8"
        )
        == 0
    )
    floating, saved = bench.result(0), bench.result(1)
    assert floating["clean_accuracy"] == 0.9173
    assert floating["detection_rate"] >= 0.99
    assert saved["detection_rate"] < 0.08
    assert (floating["above_chance"], saved["above_chance"]) == (True, False)
