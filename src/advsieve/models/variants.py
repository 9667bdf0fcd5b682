"""Faster forms of a frozen model, and the test that each must pass before it is used."""

import copy
import logging
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, fx, nn

from advsieve.arithmetic import has_bfloat16
from advsieve.errors import InputError
from advsieve.memory import ROW_MULTIPLE
from advsieve.models.folding import fold_batch_norm
from advsieve.models.fusion import FusedNetwork, is_plain
from advsieve.models.outputs import as_logits

Precision = Literal["auto", "float32", "bfloat16"]
Arithmetic = Literal["float32", "bfloat16", "mixed"]
"""`mixed` runs forwards in float32 and backwards in bfloat16. Only a fused network can."""
Form = Literal["fused", "channels_last", "channels_first"]
Network = Callable[[Tensor], Tensor]

TOLERANCES = {"float32": (1e-4, 0.05), "mixed": (1e-4, 0.05), "bfloat16": (0.05, 0.5)}
"""For logits and gradients. The latter get more room, as round-off switches ReLUs at their threshold."""

logger = logging.getLogger(__name__)


def frozen_copy(model: nn.Module) -> nn.Module:
    """Return a copy of `model` in eval mode, whose weights take no gradient."""
    # `deepcopy` refuses tensors with a history, such as weight norm's weight or a stored activation.
    detached = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        with torch.no_grad():  # TorchScript would record the copying of its weights.
            clone = copy.deepcopy(model, detached)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"The model cannot be copied ({error}). Remove that attribute, or define __deepcopy__."
        ) from error
    for parameter in clone.parameters():
        parameter.requires_grad_(False)
    clone.eval()
    return clone


def bfloat16_pays(model: nn.Module, device: torch.device) -> bool:
    """Say whether `precision=auto` means bfloat16: for convolutions, on a device with instructions for it."""
    return has_bfloat16(device) and any(isinstance(module, nn.Conv2d) for module in model.modules())


def pad_rows(rows: Tensor) -> Tensor:
    """Return a copy of `rows` with mid-grey ones added, up to a multiple of `ROW_MULTIPLE`."""
    padding = rows.new_full((-len(rows) % ROW_MULTIPLE if len(rows) else 1, *rows.shape[1:]), 0.5)
    return torch.cat([rows.contiguous(), padding])


class Stem(nn.Conv2d):
    """The first layer under mixed precision: bfloat16 would round away changes of under a grey level."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float()).bfloat16()


class Head(nn.Linear):
    """The last layer, on padded rows and in float32: bfloat16 would round a logit of 10 to steps of 0.06."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            if input.ndim == 1:
                return super().forward(input.float())
            return super().forward(pad_rows(input.float()))[: len(input)]


def build_variant(model: nn.Module, form: Form, arithmetic: Arithmetic) -> Network:
    """Return a copy of `model` with batch norm folded, in the given `form` and `arithmetic`."""
    network, bfloat16 = fold_batch_norm(frozen_copy(model)), arithmetic == "bfloat16"
    layout = torch.contiguous_format if form == "channels_first" else torch.channels_last
    convolutions = [layer for layer in network.modules() if type(layer) is nn.Conv2d]
    for layer in convolutions:
        layer.to(memory_format=layout)
        if bfloat16 and layer is not convolutions[0]:
            layer.bfloat16()  # Autocast would cast frozen weights again on every call.
    for head in [layer for layer in network.modules() if type(layer) is nn.Linear][-1:]:
        head.__class__ = Head
    # A fused convolution computes in the type of its weights, whatever autocast says.
    if bfloat16 and convolutions and not (form == "fused" and is_plain(convolutions[0])):
        convolutions[0].__class__ = Stem
    if form == "fused":
        if not isinstance(network, fx.GraphModule):
            raise TypeError("Only a traced network can be fused.")
        forward, backward = (
            torch.bfloat16 if low else torch.float32 for low in (bfloat16, arithmetic != "float32")
        )
        return FusedNetwork(network, model, forward, backward)

    def run(images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16):
            logits = as_logits(network(images.contiguous(memory_format=layout)))
        return logits.float()

    return run


def response(network: Network, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logits, and the input gradient of a fixed mix of them: zeros if there is none."""
    with torch.enable_grad():
        point = images.detach().clone().requires_grad_()
        logits = as_logits(network(point.clone()))
        if not logits.requires_grad:
            return logits, torch.zeros_like(images)
        mix = logits * torch.linspace(-1, 1, logits.shape[1], device=logits.device)
        (gradient,) = torch.autograd.grad(mix.sum(), point, materialize_grads=True)
    return logits.detach(), gradient


def agrees(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    """Say whether the error is within `tolerance` of the size of `expected`."""
    return bool((found - expected).norm() <= tolerance * expected.norm())


def needs_padding(network: Network, probe: Tensor) -> bool:
    """Say whether any batch shorter than `ROW_MULTIPLE` changes a bit of the `response`."""
    images = pad_rows(probe)
    whole = response(network, images)
    return not all(
        torch.equal(found, expected[:count])
        for count in range(1, ROW_MULTIPLE)
        for found, expected in zip(response(network, images[:count]), whole, strict=True)
    )


def fastest_faithful(
    model: nn.Module, probe: Tensor, expected: tuple[Tensor, Tensor], arithmetic: Arithmetic
) -> Network | None:
    """Return the first variant whose `response` to `probe` is the `expected` one, if there is any.

    The order is fixed and nothing is timed, so that a machine always makes the same choice.
    """
    forms: list[Form] = ["fused"] if probe.is_cpu and torch.backends.mkldnn.is_available() else []
    if arithmetic != "mixed":
        forms += ["channels_last", "channels_first"]
    for form in forms:
        try:
            variant = build_variant(model, form, arithmetic)
            if all(map(agrees, response(variant, probe), expected, TOLERANCES[arithmetic])):
                return variant
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError) as error:  # Such as `.view` on a channels-last tensor.
            logger.debug("The model cannot run %s: %s", form, error)
    logger.debug("No faster form of the model gives its answers in %s.", arithmetic)
    return None
