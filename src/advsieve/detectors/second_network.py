"""A pretrained network that owes nothing to the target, and so mostly keeps its answer under an attack."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from advsieve.detectors.base import Detector
from advsieve.errors import NotRunError, require
from advsieve.models.target import Target
from advsieve.models.timm_models import check_architecture, pretrained_weights
from advsieve.models.weights import load_weights, read_checkpoint
from advsieve.pixels import as_float
from advsieve.rows import Rows, Selection

logger = logging.getLogger(__name__)

DEFAULTS = ("convnext_atto.d2_in1k", "efficientnet_b0.ra_in1k")
"""The second stands in where the target has the architecture of the first."""
LEAST_SIDE = 160
"""Smaller images are enlarged to this."""
TRIAL_IMAGES, HEAD_IMAGES = 64, 4000
LEAST_AGREEMENT = 0.4
"""With the target's answers. From there up, the network's own classes are taken to be the target's."""


def backbone(name: str) -> Target:
    """Return timm's `name` behind its normalisation, untrained and without its last layer."""
    check_architecture(name)
    import timm

    is_resizable = timm.models.is_model_in_modules(name, ["vision_transformer", "deit"])
    options: dict[str, Any] = {"dynamic_img_size": True, "dynamic_img_pad": True} if is_resizable else {}
    with torch.random.fork_rng([]):
        network: Any = timm.create_model(name, num_classes=0, **options)
    network.requires_grad_(False).to(memory_format=torch.channels_last)
    settings = network.pretrained_cfg
    if settings.get("fixed_input_size") and not is_resizable:
        network.register_forward_pre_hook(lambda _, inputs: resized(inputs[0], settings["input_size"][1:]))
    return Target(network, settings["mean"], settings["std"]).eval()


def resized(images: Tensor, sides: tuple[int, ...]) -> Tensor:
    if images.shape[2:] == sides:
        return images
    return functional.interpolate(images, sides, mode="bicubic", antialias=True)


def shares_architecture(network: nn.Module, target: nn.Module) -> bool:
    """Say whether `target` has kernels and matrices of the shapes that `network` has, bar its first."""
    ours, theirs = (Counter(w.shape for w in each.parameters() if w.ndim > 1) for each in (network, target))
    return (ours - theirs).total() <= 1


def shares_weights(network: nn.Module, target: nn.Module) -> bool:
    largest = max(network.parameters(), key=torch.numel)
    return any(torch.equal(largest, weight.to(largest)) for weight in target.parameters())


def ridge_regression(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of a linear layer, with the penalty whose leave-one-out error is least."""
    features, targets = features.double(), targets.double()
    left, values, right = torch.linalg.svd(features - features.mean(0), full_matrices=False)
    centred = targets - targets.mean(0)
    projected = left.T @ centred

    def error(penalty: Tensor) -> float:
        kept = values.square() / (values.square() + penalty)
        leverage = left.square() @ kept + 1 / len(features)
        return float(((centred - (left * kept) @ projected) / (1 - leverage[:, None])).square().mean())

    penalty = min(values.square().mean().clamp(min=1e-12) * torch.logspace(-3, 3, 25), key=error)
    weight = (projected.T * (values / (values.square() + penalty))) @ right
    return weight.float(), (targets.mean(0) - weight @ features.mean(0)).float()


def new_head(features: Tensor, logits: Tensor, own_weight: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the weight and bias that map `features` to the target's `logits`.

    With fewer images than features, the penalty decides much of the result. It is then put on the network's
    own logits, where similar classes lie close together, provided that `own_weight` has enough of them.
    """
    logits = logits - logits.mean(1, keepdim=True)
    if own_weight is None or not len(features) < features.shape[1] <= len(own_weight):
        return ridge_regression(features, logits)
    own_weight = own_weight - own_weight.mean(0)
    weight, bias = ridge_regression(features @ own_weight.T, logits)
    return weight @ own_weight, bias


class SecondNetwork(nn.Module):
    """Gives logits of the target's classes. It is built by `fit`, or from a stored state, which names it.

    Args:
        name: A timm name, or `auto` for the first of `DEFAULTS` that differs from the target.
        checkpoint: A local file with the weights of `name`, in place of those on the Hugging Face hub.
        setting: What users call `checkpoint`, for the error when the hub cannot be reached.
    """

    stored_name: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, name: str, checkpoint: Path | None, setting: str) -> None:
        super().__init__()
        if name != "auto":
            check_architecture(name)
        self.asked, self.setting = name, setting
        self.files = [checkpoint.expanduser()] if checkpoint else []
        self.backbone: Target | None = None
        self.register_buffer("stored_name", torch.empty(0, dtype=torch.uint8))
        self.register_buffer("weight", torch.empty(0))
        self.register_buffer("bias", torch.empty(0))
        self.register_load_state_dict_pre_hook(SecondNetwork.build_stored)  # type: ignore[no-untyped-call]

    @property
    def name(self) -> str:
        """The timm name of the fitted network."""
        return bytes(self.stored_name.tolist()).decode()

    def build_stored(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        if name := bytes(state[f"{prefix}stored_name"].tolist()).decode():
            self.backbone = backbone(name).to(self.weight.device)

    def input_sides(self, images: Tensor) -> tuple[int, ...]:
        scale = max(1, LEAST_SIDE / min(images.shape[2:]))
        return tuple(round(side * scale) for side in images.shape[2:])

    def features(self, images: Tensor) -> Tensor:
        require(self.backbone is not None, "The second network has no weights yet. Fit the detector first.")
        assert self.backbone is not None
        images = resized(as_float(images), self.input_sides(images))
        colour = images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        features: Tensor = self.backbone.eval()(colour)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return functional.linear(self.features(images), self.weight, self.bias)

    def fit(self, detector: Detector, images: Rows) -> None:
        """Take the weights. If the classes differ, fit a last layer to the target's logits on `images`."""

        def answers(count: int) -> tuple[Tensor, Tensor]:
            rows = Selection(images, torch.arange(min(count, len(images))))
            return detector.collect(self.features, rows), detector.collect(detector.target.logits, rows)

        head = self.load(detector.target.module, detector.device)
        features, logits = answers(TRIAL_IMAGES)
        is_linear = len(head) == 2 and head[0].shape[1:] == features.shape[1:]
        is_usable = is_linear and len(head[0]) == logits.shape[1]
        if not is_usable or agreement(functional.linear(features, *head), logits) < LEAST_AGREEMENT:
            logger.info("Fitting a last layer for %s, whose classes are not the target's.", self.name)
            features, logits = answers(HEAD_IMAGES)
            head = new_head(features, logits, head[0] if is_linear else None)
        self.weight, self.bias = (each.to(detector.device) for each in head)

    def load(self, target: nn.Module, device: torch.device) -> tuple[Tensor, ...]:
        """Build the backbone with its weights. Return the weight and bias of the layer after it, if any."""
        name = self.asked
        if name == "auto":
            name = next(each for each in DEFAULTS if not shares_architecture(backbone(each), target))
        try:
            weights = read_checkpoint(self.files[0]) if self.files else pretrained_weights(name)
        except NotRunError as error:
            raise NotRunError(
                f"Could not download the second network, {name}, from the Hugging Face hub. "
                f"Check the connection. Offline, give a copy of its model.safetensors as {self.setting}, "
                "or use detector=sieve detector.second_network=null."
            ) from error
        self.backbone = backbone(name)
        network: Any = self.backbone.network
        named = network.pretrained_cfg["classifier"]
        layers = tuple(f".{layer}" for layer in ([named] if isinstance(named, str) else named))
        last = [key for key in weights if f".{key}".rpartition(".")[0].endswith(layers)]
        head = tuple(weights.pop(key).float() for key in sorted(last, reverse=True))  # weight, then bias
        load_weights(network, weights, f"The checkpoint {self.files[0]}" if self.files else name)
        require(not shares_weights(network, target), f"{name} is the target. Name another second network.")
        self.backbone.to(device)
        self.stored_name = torch.tensor(list(name.encode()), dtype=torch.uint8, device=device)
        return head


def agreement(first: Tensor, second: Tensor) -> float:
    return float((first.argmax(1) == second.argmax(1)).float().mean())


def divergence(logits: Tensor, second: Tensor) -> Tensor:
    """Return KL(p || q) + KL(q || p) of two networks' softmax. It grows with the confidence of either."""
    log_p, log_q = logits.double().log_softmax(1), second.double().log_softmax(1)
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(1)


def doubt(logits: Tensor, second: Tensor) -> Tensor:
    """Return -log of the second network's probability for the target's class, however narrowly that leads."""
    return functional.cross_entropy(second.double(), logits.argmax(1), reduction="none")
