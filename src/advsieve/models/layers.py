"""The one way in which detectors read a target's layers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from advsieve.arguments import Count
from advsieve.errors import require
from advsieve.memory import batch_size
from advsieve.models.tuned import TunedModel

Reduction = Callable[[Tensor], Tensor]
Layer = Annotated[float, Field(ge=0, le=1)] | str
Layers = Count | Annotated[list[str], Field(min_length=1)]


def candidate_layers(network: nn.Module) -> list[str]:
    """Return the repeated blocks, as of a ResNet or a transformer; in a plain stack, its layers."""
    modules = dict(network.named_modules())
    stacked = [
        f"{name}.{child}".lstrip(".")
        for name, stack in modules.items()
        if isinstance(stack, nn.Sequential | nn.ModuleList)
        for child, member in stack.named_children()
        if sum(weight.ndim > 1 for weight in member.parameters()) > 1
    ]
    blocks = [name for name in stacked if not any(other.startswith(f"{name}.") for other in stacked)]
    activations = [name for name, module in modules.items() if isinstance(module, nn.ReLU)]
    weighted = [name for name, module in modules.items() if isinstance(module, nn.Conv2d | nn.Linear)]
    return next((names for names in (blocks, activations) if len(names) > 1), weighted)


def choose_layers(target: TunedModel, layers: int | Sequence[str]) -> list[str]:
    """Return the layers that the user named, or at most that many, evenly spaced up to the last."""
    names = candidate_layers(network_of(target))
    if isinstance(layers, int):
        return [
            names[index] for index in np.unique(np.linspace(len(names) - 1, 0, layers).round().astype(int))
        ]
    known = dict(network_of(target).named_modules())
    for name in layers:
        require(name in known, f"The target has no layer {name}. It has {', '.join(names)} among others.")
    return list(layers)


def choose_layer(target: TunedModel, layer: float | str) -> str:
    """Return the layer of that name, or the one at that depth: from 0, the first block, to 1."""
    if isinstance(layer, str):
        return choose_layers(target, [layer])[0]
    names = candidate_layers(network_of(target))
    return names[round(layer * (len(names) - 1))]


def network_of(target: TunedModel) -> nn.Module:
    network: nn.Module = getattr(target.module, "network", target.module)
    return network


def as_maps(output: Tensor) -> Tensor:
    """Return N x C x H x W. A transformer's tokens become one column, and a vector one pixel."""
    if output.ndim == 3:
        return output.mT.unsqueeze(3)
    return output[:, :, None, None] if output.ndim == 2 else output


def tap(target: TunedModel, images: Tensor, layers: Sequence[str], reduce: Reduction) -> list[Tensor]:
    """Return `reduce` of each layer's maps. Reducing at once keeps all layers' maps from piling up."""
    network, found = network_of(target), dict[str, Tensor]()
    with ExitStack() as hooks:
        for name in layers:

            def keep(module: nn.Module, inputs: object, output: Tensor, name: str = name) -> None:
                found[name] = reduce(as_maps(output)).clone()  # A later layer may work in place.

            hooks.enter_context(network.get_submodule(name).register_forward_hook(keep))
        parts = []
        for batch in images.split(batch_size(images, target.device)):
            target.logits(batch)
            require(len(found) == len(set(layers)), f"The target never runs one of {', '.join(layers)}.")
            parts.append([found[name][: len(batch)] for name in layers])
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def last_hidden(target: TunedModel, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the input of the last dense layer, and the logits."""
    dense = [module for module in target.module.modules() if isinstance(module, nn.Linear)]
    require(dense, "This detector reads the input of the target's last nn.Linear, and the target has none.")
    inputs: list[Tensor] = []
    with dense[-1].register_forward_pre_hook(lambda module, arguments: inputs.append(arguments[0])):
        logits = target.logits(images)
    return torch.cat(inputs)[: len(images)].flatten(1), logits
