"""Reading users' checkpoints, and writing our own, without unpickling any code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from advsieve.errors import InputError, require


def serialize(tensors: Mapping[str, Tensor]) -> bytes:
    """Return safetensors bytes. Copying unties shared weights, which that format refuses."""
    layout = torch.contiguous_format
    return safetensors.torch.save(
        {name: value.detach().to("cpu", memory_format=layout, copy=True) for name, value in tensors.items()}
    )


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Return the weights in a safetensors file, or in a state dict saved by torch or Lightning."""
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise InputError(
            f"Cannot read the checkpoint {path}: it is damaged, or holds Python objects besides weights. "
            "Save it with safetensors, or as torch.save(model.state_dict(), path)."
        ) from error
    if isinstance(weights, Mapping):
        wrappers = ("state_dict", "model_state_dict", "model", "net")
        weights = next((weights[key] for key in wrappers if isinstance(weights.get(key), Mapping)), weights)
    require(
        isinstance(weights, Mapping) and weights and all(isinstance(v, Tensor) for v in weights.values()),
        f"The checkpoint {path} holds no state dict. Save it as torch.save(model.state_dict(), path).",
    )
    return dict(weights)


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], origin: str) -> None:
    """Load all of `weights`, less the prefixes that DataParallel, torch.compile or Lightning add."""
    expected = network.state_dict()
    while not expected.keys() & weights.keys():
        prefixes = {name.partition(".")[0] if "." in name else None for name in weights}
        if len(prefixes) != 1 or None in prefixes:
            break
        weights = {name.partition(".")[2]: value for name, value in weights.items()}
    faults = [
        f"{name} is missing"
        for name in expected
        if name not in weights and not name.endswith("num_batches_tracked")
    ]
    for name, value in weights.items():
        if name not in expected:
            faults.append(f"{name} is not in the model")
        elif value.shape != expected[name].shape:
            faults.append(f"{name} has the shape {tuple(value.shape)}, not {tuple(expected[name].shape)}")
        elif value.isnan().any():
            faults.append(f"{name} holds NaN")
    more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
    require(
        not faults,
        f"{origin} does not fit {type(network).__name__} on this data set: {'; '.join(faults[:3])}{more}. "
        "Choose the model and data set that it was trained for. If your folders hold only some of its "
        "classes, list them all as dataset.classes.",
    )
    network.load_state_dict(weights, strict=False)
