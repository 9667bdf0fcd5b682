"""The logits in whatever a classifier returns."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from advsieve.errors import InputError, require

RESHAPES = ("Squeeze", "Unsqueeze", "View", "Reshape", "Select", "Slice")


def tensors_in(output: Any) -> list[Tensor]:
    """Return the tensors in `output`, at any depth and in order. Of what has `logits`, only those count."""
    if isinstance(output, Tensor):
        return [output]
    if isinstance(output, Mapping):
        return tensors_in(output["logits"] if "logits" in output else list(output.values()))
    if hasattr(output, "logits"):
        return tensors_in(output.logits)
    is_sequence = isinstance(output, tuple | list)
    return [tensor for part in output for tensor in tensors_in(part)] if is_sequence else []


def ends_in_sigmoid(values: Tensor) -> bool:
    """Its range would not tell a probability from a small logit, but the way back to the input does."""
    step = values.grad_fn
    while step and step.name().startswith(RESHAPES):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith("Sigmoid")


def as_logits(output: Any) -> Tensor:
    """Return N x classes, from a tensor, a tuple, a dictionary or an object with `.logits`.

    Of several tensors, the first that has one or two axes is taken. A binary classifier's single logit z
    becomes (0, z), whose softmax is its sigmoid.
    """
    found = tensors_in(output)
    logits = next((each for each in found if each.ndim in (1, 2) and each.is_floating_point()), None)
    if logits is None:
        returned = f"the shape {tuple(found[0].shape)}" if found else type(output).__name__
        raise InputError(
            f"The model must return logits, N x classes, and returns {returned}. They may also come first "
            "in a tuple, or as `logits` in a dictionary or an object."
        )
    if logits.ndim == 2 and logits.shape[1] > 1:
        return logits
    require(
        not ends_in_sigmoid(logits),
        "The model returns a probability, but attacks need its logit. Remove its sigmoid.",
    )
    return torch.stack([torch.zeros_like(logits.flatten()), logits.flatten()], 1)
