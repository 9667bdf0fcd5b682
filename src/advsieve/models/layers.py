"""The one way in which detectors read a target's layers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from advsieve.arguments import Count
from advsieve.errors import NotRunError, require
from advsieve.memory import batch_size
from advsieve.models.exported import LayerOutput
from advsieve.models.outputs import as_logits, tensors_in
from advsieve.models.tuned import TunedModel

Reduction = Callable[[Tensor], Tensor]
Layer = Annotated[float, Field(ge=0, le=1)] | str
Layers = Count | Annotated[list[str], Field(min_length=1)]


def is_a(module: nn.Module, *kinds: type[nn.Module]) -> bool:
    """Like `isinstance`, but an exported layer goes by the class that it had."""
    if isinstance(module, LayerOutput):
        return module.kind in [kind.__name__ for kind in kinds]
    return isinstance(module, kinds)


def candidate_layers(network: nn.Module) -> list[str]:
    """Return the repeated blocks, as of a ResNet or a transformer; in a plain stack, its layers."""
    modules = dict(network.named_modules())
    stacked = [
        f"{name}.{child}".lstrip(".")
        for name, stack in modules.items()
        for child, member in stack.named_children()
        if child.isdecimal() or is_a(stack, nn.Sequential)
        if sum(weight.ndim > 1 for weight in member.parameters()) > 1
        if type(member).forward is not nn.Module.forward  # A list of lists is never called itself.
    ]
    blocks = [name for name in stacked if not any(other.startswith(f"{name}.") for other in stacked)]
    activations = [name for name, module in modules.items() if is_a(module, nn.ReLU)]
    weighted = [name for name, module in modules.items() if is_a(module, nn.Conv2d, nn.Linear)]
    names = next((names for names in (blocks, activations) if len(names) > 1), weighted)
    require(
        names, "This detector reads the target's layers, and it has no blocks, convolutions or nn.Linear."
    )
    return names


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
    if any(isinstance(module, torch.jit.ScriptModule) for module in network.modules()):
        raise NotRunError(
            "This detector reads the target's layers, which TorchScript hides. Save the model with "
            "torch.export, or give its class as model._target_."
        )
    return network


def as_maps(layer: nn.Module, output: Tensor) -> Tensor:
    """Return N x C x H x W. A transformer's tokens become one column, and a vector one pixel."""
    if output.ndim == 3:
        return output.mT.unsqueeze(3)
    if output.ndim == 2:
        return output[:, :, None, None]
    # Swin and its kin keep their channels last. The length of a norm's weights tells which axis that is.
    widths = {len(weight) for weight in layer.parameters() if weight.ndim == 1}
    is_last = output.shape[3] in widths and output.shape[1] not in widths
    return output.permute(0, 3, 1, 2) if is_last else output


def tap(target: TunedModel, images: Tensor, layers: Sequence[str], reduce: Reduction) -> list[Tensor]:
    """Return `reduce` of each layer's maps. Reducing at once keeps all layers' maps from piling up."""
    network, found = network_of(target), dict[str, Tensor]()
    with ExitStack() as hooks:
        for name in set(layers):

            def keep(module: nn.Module, inputs: object, output: object, name: str = name) -> None:
                values = tensors_in(output)[0] if name else as_logits(output)
                kept = reduce(as_maps(module, values)).clone()  # A later layer may work in place.
                # A model that was exported for one batch size runs once for each part of a batch.
                is_next_part = isinstance(module, LayerOutput) and name in found
                found[name] = torch.cat([found[name], kept]) if is_next_part else kept

            hooks.enter_context(network.get_submodule(name).register_forward_hook(keep))
        parts = []
        for batch in images.split(batch_size(images, target.device)):
            found.clear()
            target.logits(batch)
            require(len(found) == len(set(layers)), f"The target never runs one of {', '.join(layers)}.")
            parts.append([found[name][: len(batch)] for name in layers])
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def last_hidden(target: TunedModel, images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the input of the last dense layer, and the logits."""
    dense = [module for module in network_of(target).modules() if isinstance(module, nn.Linear)]
    require(dense, "The target has no nn.Linear whose input could be read. Name a layer as detector.layer.")
    inputs: list[Tensor] = []
    with dense[-1].register_forward_pre_hook(lambda module, arguments: inputs.append(arguments[0])):
        logits = target.logits(images)
    return torch.cat(inputs)[: len(images)].flatten(1), logits
