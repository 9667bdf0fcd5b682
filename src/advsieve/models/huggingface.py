"""Image classifiers of `transformers`, an optional library that is imported on first use."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from advsieve.data.images import Preprocessing, to_tensor
from advsieve.errors import InputError, NotRunError, first_line, require
from advsieve.workdir import absolute

HUGGINGFACE = "advsieve.models.TransformersClassifier"
LOADS_CODE = re.compile(r"^_|implementation|auto_map|backbone|quantization")
"""Keys of a config that can make `transformers` fetch or import something. A bundle may be a stranger's."""
NOT_ARCHITECTURE = ("id2label", "label2id", "transformers_version", "architectures", "dtype", "torch_dtype")
MOST_MEAN_ERROR = 1.0
"""In grey levels. Resampling with Pillow and with torchvision differs by about a tenth of one."""


def library() -> Any:
    if not find_spec("transformers"):
        raise NotRunError("This model needs transformers: pip install 'transformers>=5'.")
    import transformers

    return transformers


def without_code(config: Any, *, is_nested: bool = False) -> Any:
    """Several kinds of model wrap timm, whose arguments can name a download or a pickle to load."""
    if isinstance(config, list):
        return [without_code(each, is_nested=True) for each in config]
    if not isinstance(config, dict):
        return config
    kind = str(config.get("model_type", ""))
    require(
        kind != "timm_wrapper" and not config.keys() & {"architecture", "model_args"},
        "This is one of timm's models. Give it as model=timm.",
    )
    require(
        not (is_nested and kind) or kind.startswith(("clip_", "siglip")),
        f"This model holds another, of the kind {kind}, which could load code. Give your own class for it.",
    )
    kept = {key: value for key, value in config.items() if not LOADS_CODE.search(key)}
    return {key: without_code(value, is_nested=True) for key, value in kept.items()}


class TransformersClassifier(nn.Module):
    """An untrained image classifier of `transformers`, built from plain settings and with no download.

    Args:
        config: the model's `config.json`.
        classes: how many logits it has.
        outputs: the logit that goes with each of the data set's classes, where the two orders differ.
        is_bgr: whether it takes its channels in reverse order.
    """

    def __init__(
        self, *, config: dict[str, Any], classes: int, outputs: list[int] | None = None, is_bgr: bool = False
    ) -> None:
        super().__init__()
        transformers = library()
        settings = transformers.AutoConfig.for_model(**without_code(config), num_labels=classes)
        self.model = transformers.AutoModelForImageClassification.from_config(
            settings, trust_remote_code=False
        )
        self.outputs, self.is_bgr = outputs, is_bgr

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits of normalised `images`."""
        pixels = images.flip(1) if self.is_bgr else images
        logits: Tensor = self.model(pixel_values=pixels, return_dict=True).logits
        return logits[:, self.outputs] if self.outputs else logits


@dataclass(frozen=True)
class Processing:
    """What an image processor does, in advsieve's terms."""

    preprocessing: Preprocessing
    mean: list[float]
    std: list[float]
    is_bgr: bool


def numbers_in(settings: Any) -> set[int]:
    return {value for value in settings.values() if isinstance(value, int)} if settings else set()


def measure_processor(name: str, processor: Any, channels: int) -> Processing:
    """Watch what `processor` does, since each kind reads its settings in its own way, and confirm it."""
    mode, settings = "L" if channels == 1 else "RGB", json.loads(processor.to_json_string())

    def process(image: Image.Image) -> Tensor:
        pixels: Tensor = processor(image.convert(mode), return_tensors="pt")["pixel_values"][0]
        return pixels.double()

    black, white, red = (
        process(Image.new("RGB", (96, 96), colour)) for colour in ("black", "white", (255, 0, 0))
    )
    _, height, width = black.shape
    low, high, reds = (each[:, height // 2, width // 2, None, None] for each in (black, white, red))
    is_bgr = channels == 3 and bool(((reds - low) / (high - low))[2] > 0.5)
    blobs = np.random.default_rng(0).integers(0, 256, (12, 17, 3), np.uint8)
    sample = Image.fromarray(blobs).resize((height * 2 + 35, height * 3 // 2), Image.Resampling.BICUBIC)
    expected = (process(sample) - low) / (high - low) * 255
    if is_bgr:
        expected, low, high = (each.flip(0) for each in (expected, low, high))

    def error(way: Preprocessing) -> float:
        return float((to_tensor(way.fit(sample.convert(mode))) - expected).abs().mean())

    method = Image.Resampling(settings.get("resample") or 0).name.lower()
    plain = Preprocessing(channels, height, height, method, width=None if width == height else width)
    shares = (1, 224 / 256, settings.get("crop_pct") or 1)
    sides = {int(side / share) for side in {height} | numbers_in(settings.get("size")) for share in shares}
    ways = [
        replace(plain, resize=side, squash=squash, floors_crop=True)
        for side, squash in product(sorted(sides), (False, True))
    ]
    best = min(ways, key=error) if expected.shape == black.shape else None
    if best is None or error(best) > MOST_MEAN_ERROR:
        raise InputError(
            f"The image processor of {name} does more than resize, crop and normalise to one size. Wrap the "
            "model in a function of your own, and give that as model._target_."
        )
    mean, std = (
        [round(value, 6) for value in each.flatten().tolist()]
        for each in (low / (low - high), 1 / (high - low))
    )
    return Processing(best, mean, std, is_bgr)


@dataclass(frozen=True)
class HubModel:
    """A model on the Hugging Face hub or in a folder, by its `name`. Code that comes with it is never run."""

    name: str

    def load(self, kind: str, **options: Any) -> Any:
        reader, folder = getattr(library(), kind), absolute(self.name)
        try:
            place = str(folder) if folder.is_dir() else self.name
            return reader.from_pretrained(place, trust_remote_code=False, **options)
        except Exception as error:  # The hub's client and the readers raise many unrelated types.
            is_absent = isinstance(error, OSError) and not folder.is_dir()
            raise (NotRunError if is_absent else InputError)(
                f"Could not load {self.name}: {first_line(error)} Check the connection, and give an image "
                "classifier's name on the Hugging Face hub, or the folder that save_pretrained wrote."
            ) from error

    @property
    def title(self) -> str:
        """The name for results, which does not tell where a folder lies."""
        return Path(absolute(self.name)).resolve().name if absolute(self.name).is_dir() else self.name

    def config(self) -> dict[str, Any]:
        """Return all settings of the architecture, also those at their defaults."""
        config = without_code(json.loads(self.load("AutoConfig").to_json_string(use_diff=False)))
        return {key: value for key, value in config.items() if key not in NOT_ARCHITECTURE}

    def labels(self) -> list[str]:
        """Return a distinct name for each logit. ImageNet has two classes named crane."""
        names = [name for _, name in sorted(self.load("AutoConfig").id2label.items())]
        counts = Counter(names)
        return [name if counts[name] == 1 else f"{name} ({label})" for label, name in enumerate(names)]

    def processing(self, channels: int) -> Processing:
        return measure_processor(self.name, self.load("AutoImageProcessor"), channels)

    def weights(self, config: dict[str, Any], classes: int, *, keeps_head: bool) -> dict[str, Tensor]:
        """Return the state dict of a `TransformersClassifier`. Without `keeps_head`, one may be made anew."""
        model, report = self.load(
            "AutoModelForImageClassification",
            config=library().AutoConfig.for_model(**config, num_labels=classes),
            dtype=torch.float32,
            ignore_mismatched_sizes=not keeps_head,
            output_loading_info=True,
        )
        missing = sorted(report["missing_keys"])
        require(
            not (keeps_head and missing),
            f"{self.name} has no weights for {', '.join(missing[:3])}, so it is not a trained classifier. "
            "Set model.retrain=true to fine-tune it.",
        )
        return dict(model.state_dict(prefix="model."))
