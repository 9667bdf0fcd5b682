"""Reading users' checkpoints, and writing our own, without unpickling any code."""

import logging
import zipfile
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeGuard

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from advsieve.errors import InputError, require
from advsieve.models.files import format_of, refuse_onnx

logger = logging.getLogger(__name__)

USUAL_EXTRAS = [
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
]
"""For files from before torch 1.6, which cannot be asked what they name."""
USUAL_ENTRIES = ("state_dict", "model_state_dict", "model", "net")
USUAL_WRAPPERS = {"", "module", "_orig_mod", "model", "net", "network"}


def serialize(tensors: Mapping[str, Tensor]) -> bytes:
    """Return safetensors bytes. Copying unties shared weights, which that format refuses."""
    layout = torch.contiguous_format
    return safetensors.torch.save(
        {name: value.detach().to("cpu", memory_format=layout, copy=True) for name, value in tensors.items()}
    )


class Ignored:
    """Stands in for each class and function that a checkpoint names, so that none is imported or called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_pickled(path: Path) -> object:
    """Return what `torch.save` wrote, with `Ignored` for all but tensors and plain values."""
    names = get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else USUAL_EXTRAS
    with safe_globals([(Ignored, name) for name in names]):
        return torch.load(path, map_location="cpu", weights_only=True)


def is_state_dict(value: object) -> TypeGuard[Mapping[str, Tensor]]:
    return (
        isinstance(value, Mapping)
        and bool(value)
        and all(isinstance(each, Tensor) for each in value.values())
    )


def chosen_entry(checkpoint: object, key: str | None, path: Path) -> object:
    """Return the weights among the entries. Of two sets, as with a moving average, none is guessed."""
    found = (
        {name: each for name, each in checkpoint.items() if is_state_dict(each)}
        if isinstance(checkpoint, Mapping)
        else {}
    )
    if key:
        require(
            key in found,
            f"The checkpoint {path} has no weights under {key}, but under: {', '.join(found) or 'no key'}.",
        )
        return found[key]
    usual = next(
        (name for name in USUAL_ENTRIES if name in found),
        max(found, key=lambda name: len(found[name]), default=None),
    )
    if usual is None:
        return checkpoint
    shapes = {each.shape for each in found[usual].values()}
    alike = [name for name, other in found.items() if shapes <= {each.shape for each in other.values()}]
    require(
        len(alike) == 1,
        f"The checkpoint {path} holds several sets of weights: {', '.join(alike)}. For a model, choose one "
        f"with model.checkpoint_key={alike[-1]}; otherwise save it on its own.",
    )
    return found[usual]


def read_checkpoint(path: Path, key: str | None = None) -> dict[str, Tensor]:
    """Return the weights in a safetensors file, or in a checkpoint of torch's, under `key` if given."""
    if path.suffix.lower() != ".safetensors":
        refuse_onnx(path)
        kind = format_of(path)
        require(not kind, f"{path} is a whole {kind} model. Give it as model=file model.path={path}.")
    try:
        weights = (
            safetensors.torch.load_file(path) if path.suffix.lower() == ".safetensors" else read_pickled(path)
        )
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise InputError(
            f"Cannot read the checkpoint {path}: it is damaged, or holds Python objects that cannot be "
            "skipped. Save it with safetensors, or as torch.save(model.state_dict(), path)."
        ) from error
    require(
        not isinstance(weights, Ignored),
        f"{path} is a pickled Python object, as from torch.save(model), and is never unpickled. Save "
        "model.state_dict(), or give a function of your own that loads it as model._target_.",
    )
    weights = chosen_entry(weights, key, path)
    if not is_state_dict(weights):
        raise InputError(
            f"The checkpoint {path} holds no state dict. Save it as torch.save(model.state_dict(), path)."
        )
    return dict(weights)


def without_prefix(
    weights: Mapping[str, Tensor], expected: Collection[str], origin: str
) -> dict[str, Tensor]:
    """Return the part that has most of the `expected` names, such as a Lightning module's `model.`."""
    votes = Counter(
        name[:start]
        for name in weights
        for start in (0, *(place + 1 for place, letter in enumerate(name) if letter == "."))
        if name[start:] in expected
    )
    best = [prefix for prefix, count in votes.items() if count == max(votes.values())] or [""]
    usual = [prefix for prefix in best if set(prefix.split(".")) <= USUAL_WRAPPERS]
    require(
        len(usual or best) == 1,
        f"{origin} holds several such models, under {' and '.join(best)} Save the one to use on its own.",
    )
    (prefix,) = usual or best
    if others := sorted({name.rpartition(".")[0] or name for name in weights if not name.startswith(prefix)}):
        logger.warning("%s: using %s*, and leaving out %s.", origin, prefix, ", ".join(others[:3]))
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def with_head_renamed(weights: dict[str, Tensor], expected: Collection[str]) -> dict[str, Tensor]:
    """Where all else agrees, the last layer may go by another name, as `linear` does for `fc`."""
    theirs = {name.rpartition(".")[0] for name in weights if name not in expected}
    ours = [name.rpartition(".")[0] for name in expected][-1:]
    if len(theirs) != 1 or not ours or f"{ours[0]}.weight" in weights:
        return weights
    return {
        name if name in expected else f"{ours[0]}.{name.rpartition('.')[2]}": value
        for name, value in weights.items()
    }


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], origin: str) -> None:
    """Load all of `network` from `weights`, which may lie under a prefix. `origin` names them in errors."""
    expected = network.state_dict()
    weights = with_head_renamed(without_prefix(weights, expected, origin), expected)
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
