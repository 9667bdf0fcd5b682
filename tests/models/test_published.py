"""Models as others publish them: their outputs, checkpoints, whole files and preprocessing."""

import argparse
import shutil
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from advsieve.attacks import PGD
from advsieve.data.images import to_tensor
from advsieve.engine.model_choice import timm_input
from advsieve.errors import InputError, NotRunError
from advsieve.features.resizing import resize_and_crop
from advsieve.models import CNN, ResNet20, TransformersClassifier, from_file, timm_network
from advsieve.models.folding import fold_batch_norm
from advsieve.models.huggingface import HubModel, measure_processor
from advsieve.models.layers import choose_layers, tap
from advsieve.models.target import Target
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import response
from advsieve.models.weights import load_weights, read_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
IMAGES = torch.rand(7, 3, 32, 32, generator=torch.Generator().manual_seed(0))
Auxiliary = namedtuple("Auxiliary", "aux logits")


class Returning(nn.Module):
    def __init__(self, network, form):
        super().__init__()
        self.body, self.form = network, form

    def forward(self, images):
        return self.form(self.body(images))


def small_vit():
    return timm.create_model("test_vit", img_size=32, patch_size=8, depth=2, num_classes=10).eval()


def photo(width, height):
    blobs = np.random.default_rng(1).integers(0, 256, (9, 9, 3), np.uint8)
    return Image.fromarray(blobs).resize((width, height), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    "form",
    [
        lambda logits: (logits, -logits),
        lambda logits: [logits.sum(), logits[..., None, None], logits],
        lambda logits: {"features": -logits, "logits": logits},
        lambda logits: {"out": logits},
        lambda logits: SimpleNamespace(logits=logits),
        lambda logits: Auxiliary(-logits, logits),
    ],
)
def test_an_attack_is_the_same_in_any_form_of_output(form):
    network = CNN(channels=3, size=32).eval()
    labels, attack = network(IMAGES).argmax(1), PGD(steps=2, precision="float32")
    assert torch.equal(
        attack(Returning(network, form), IMAGES, labels).images, attack(network, IMAGES, labels).images
    )


@pytest.mark.parametrize("form", [lambda logits: logits[:, :1], lambda logits: logits[:, 0]])
def test_a_single_logit_keeps_its_probability(form):
    network = CNN(channels=3, size=32).eval()
    logits = TunedModel(Returning(network, form)).logits(IMAGES)
    torch.testing.assert_close(logits.softmax(1)[:, 1], network(IMAGES)[:, 0].sigmoid())


def test_a_targets_batch_norms_are_still_folded():
    folded = fold_batch_norm(Target(Returning(ResNet20(), lambda logits: (logits,)), [0.5], [0.5]).eval())
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copyfile, (__file__, str(self.path))


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_training_checkpoint_gives_its_model_and_runs_nothing(tmp_path, is_zip):
    network, loaded = CNN(), CNN()
    state = network.state_dict(prefix="model._orig_mod.") | CNN().state_dict(prefix="ema.module.")
    extras = {"args": argparse.Namespace(rate=0.1), "best": np.float32(0.9), "curve": np.arange(3)}
    if is_zip:
        extras |= {"root": Path("data"), "hook": Touching(tmp_path / "ran")}
    content = {"state_dict": state | {"criterion.weight": torch.ones(10)}} | extras
    torch.save(content, tmp_path / "last.ckpt", _use_new_zipfile_serialization=is_zip)
    load_weights(loaded, read_checkpoint(tmp_path / "last.ckpt"), "It")
    torch.testing.assert_close(loaded.state_dict(), network.state_dict())
    assert not (tmp_path / "ran").exists()


def test_only_the_last_layer_may_have_another_name():
    network, loaded = ResNet20(), ResNet20()

    def renamed(old, new):
        return {name.replace(old, new): value for name, value in network.state_dict(prefix="module.").items()}

    load_weights(loaded, renamed("fc.", "linear."), "It")
    assert torch.equal(loaded.fc.weight, network.fc.weight)
    with pytest.raises(InputError, match=r"conv1\.weight is missing"):
        load_weights(loaded, renamed("module.conv1.", "module.stem."), "It")
    with pytest.raises(InputError, match="several such models"):
        load_weights(loaded, renamed("module.", "student.") | renamed("module.", "teacher."), "It")


def test_each_sort_of_file_is_called_what_it_is(tmp_path):
    torch.jit.script(CNN()).save(tmp_path / "script.pt")
    torch.save(CNN(), tmp_path / "pickled.pt")
    torch.save(CNN().state_dict(), tmp_path / "state.pt")
    (tmp_path / "net.bin").write_bytes(b"\x08\x08\x12\x07pytorch")  # ir_version 8, and the producer's name.
    for read, name, words in [
        (read_checkpoint, "script.pt", "whole TorchScript model.*model=file"),
        (read_checkpoint, "pickled.pt", r"torch\.save\(model\)"),
        (read_checkpoint, "net.bin", "is an ONNX model"),
        (from_file, "net.bin", "is an ONNX model"),
        (from_file, "state.pt", r"model\.checkpoint"),
    ]:
        with pytest.raises(InputError, match=words):
            read(tmp_path / name)
    with pytest.raises(NotRunError, match="TorchScript hides"):
        choose_layers(TunedModel(from_file(tmp_path / "script.pt")), 3)


@pytest.mark.parametrize(
    ("build", "rows", "fixed_rows"),
    [(lambda: CNN(channels=3, size=32), 1, None), (ResNet20, 2, None), (small_vit, 2, 2)],
)
def test_an_exported_model_has_the_modules_logits_gradients_and_layers(tmp_path, build, rows, fixed_rows):
    network = Returning(build(), lambda logits: {"features": -logits, "logits": logits.to("cpu")}).eval()
    torch.export.save(torch.export.export(network, (), {"images": IMAGES[:rows]}), tmp_path / "net.pt2")
    exported = from_file(tmp_path / "net.pt2")
    assert exported.fixed_rows == fixed_rows
    for count in (1, 7):
        torch.testing.assert_close(response(exported, IMAGES[:count]), response(network, IMAGES[:count]))
    found, expected = (
        tap(target, IMAGES, choose_layers(target, 99), nn.Identity())
        for target in map(TunedModel, (exported, network))
    )
    torch.testing.assert_close(found, expected)
    assert exported.to("meta")(IMAGES.to("meta")).is_meta
    with pytest.raises(RuntimeError, match="exported for images of the shape"):
        exported(IMAGES[..., :16])


def test_a_block_with_its_channels_last_is_read_by_channel():
    shape = {"img_size": 32, "embed_dim": 12, "depths": (1, 1), "num_heads": (1, 1), "window_size": 4}
    target = TunedModel(timm.models.SwinTransformer(**shape))
    maps = tap(target, IMAGES, choose_layers(target, 99), nn.Identity())
    assert [each.shape[1:] for each in maps] == [(12, 8, 8), (24, 4, 4)]


def test_a_transformer_is_built_for_the_datas_size():
    assert timm_network(architecture="test_vit", classes=4, size=32)(IMAGES).shape == (7, 4)


@given(
    mode=st.sampled_from(["center", "squash", "border"]),
    shape=st.sampled_from([(32, 32, 0.875), (32, 32, 1.0), (32, 32, 1.15), (40, 30, 1.0), (24, 48, 0.8)]),
    width=st.integers(20, 150),
    height=st.integers(20, 150),
)
def test_timms_preprocessing_is_followed_to_the_last_bit(mode, shape, width, height):
    record = {"input_size": (3, *shape[:2]), "crop_pct": shape[2], "crop_mode": mode}
    record |= {"interpolation": "bilinear", "mean": (0.2, 0.4, 0.6), "std": (1, 1, 1)}
    image, preprocessing = photo(width, height), timm_input(record, 3)[0]
    expected = timm.data.create_transform(**record, normalize=False)(image)
    assert torch.equal(preprocessing.read(image), expected)
    smooth = resize_and_crop(to_tensor(image)[None] / 255, preprocessing)[0]
    assert (smooth * 255 - expected).abs().max() <= 1.01


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {"size": {"height": 64, "width": 96}}),
        ("ViT", {"do_normalize": False}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        *((kind, {}) for kind in ("DeiT", "Bit", "MobileNetV2", "MobileViT", "Levit", "PoolFormer")),
    ],
)
def test_an_image_processor_is_reproduced(kind, settings):
    processor, image = getattr(transformers, f"{kind}ImageProcessor")(**settings), photo(411, 300)
    found = measure_processor(kind, processor, 3)
    pixels = Target(nn.Flatten(), found.mean, found.std)(found.preprocessing.read(image)[None] / 255)
    expected = processor(image, return_tensors="pt")["pixel_values"]
    error = pixels - (expected.flip(1) if found.is_bgr else expected).flatten(1)
    assert error.abs().mean() * max(found.std) * 255 < 0.3


def test_a_processor_that_cannot_be_followed_is_refused():
    with pytest.raises(InputError, match="does more than resize"):
        measure_processor("it", transformers.ViTImageProcessor(do_resize=False), 3)


def test_a_bare_backbone_is_no_classifier_and_a_config_loads_no_code(tiny_hub_model):
    published = HubModel(str(tiny_hub_model("abc", "ViTModel")))
    with pytest.raises(InputError, match="no weights for classifier"):
        published.weights(published.config(), 3, keeps_head=True)
    hostile = published.config() | dict.fromkeys(
        ("attn_implementation", "_attn_implementation_internal"), "no/code"
    )
    assert TransformersClassifier(config=hostile, classes=3)(IMAGES).shape == (7, 3)


@pytest.mark.parametrize(
    "inner",
    [
        {"model_type": "gemma3n_vision"},
        {"architecture": "hf-hub:x"},
        [{"model_args": {"checkpoint_path": "x.pt"}}],
    ],
)
def test_a_config_cannot_reach_timms_loaders_through_an_inner_model(inner):
    with pytest.raises(InputError, match=r"timm|could load code"):
        TransformersClassifier(config={"model_type": "shieldgemma2", "vision_config": inner}, classes=2)
