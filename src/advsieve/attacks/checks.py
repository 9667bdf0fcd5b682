"""Refusals that every attack shares: each names the cause and the remedy."""

import torch
from torch import Tensor

from advsieve.errors import InputError, require
from advsieve.models.tuned import TunedModel


def check_labels(labels: Tensor, count: int) -> None:
    """Refuse anything but one integer for each of `count` images."""
    require(isinstance(labels, Tensor), f"labels must be a torch tensor, not {type(labels).__name__}.")
    require(
        labels.shape == (count,),
        f"{count} images need labels of shape ({count},), not {tuple(labels.shape)}. "
        "Pass one class index an image.",
    )
    require(
        count == 0 or not (labels.is_floating_point() or labels.dtype == torch.bool),
        f"labels must be integer class indices, not {labels.dtype}.",
    )


def count_classes(model: TunedModel, images: Tensor, labels: Tensor) -> int:
    """Return the model's number of classes, having checked that it gives logits that cover `labels`."""
    outputs = model.probe(images).logits
    classes = outputs.shape[1]
    require(outputs.isfinite().all(), "The model returns NaN or infinite logits. Check its weights.")
    if (outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all():
        raise InputError("The model returns probabilities, but attacks need logits. Remove its softmax.")
    if len(labels):
        low, high = torch.stack(labels.aminmax()).tolist()
        require(
            0 <= low <= high < classes,
            f"The labels span {low} to {high}, but the model's classes are 0 to {classes - 1}.",
        )
    return classes
