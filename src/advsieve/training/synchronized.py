"""Batch normalisation over the batches of all ranks together.

Torch's SyncBatchNorm runs on GPUs only, and converting to it drops the activation that timm builds into
many of its norm layers. Taking over the function serves any network on any device.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class SumOverRanks(torch.autograd.Function):
    """A differentiable sum of one tensor from each rank."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return SumOverRanks.forward(context, gradients[0])


def batch_norm(
    features: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    row_weight: int,
) -> Tensor:
    """Do as `torch.nn.functional.batch_norm`, on the statistics of all ranks whose `row_weight` is not 0."""
    if not training:
        return functional.batch_norm(features, running_mean, running_var, weight, bias, False, momentum, eps)
    values = features.float()
    local_variance, local_mean = torch.var_mean(values, [0, *range(2, values.ndim)], correction=0)
    moments = [torch.ones_like(local_mean), local_mean, local_variance + local_mean.double().square()]
    own_count = values[:, 0].numel() * row_weight
    count, total, squares = SumOverRanks.apply(torch.stack(moments).double() * own_count)
    mean = total / count
    variance = squares / count - mean.square()
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().float(), momentum)
        running_var.lerp_((variance * count / (count - 1)).detach().float(), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    shape = (-1, *[1] * (values.ndim - 2))
    return torch.addcmul(shift.float().view(shape), values, scale.float().view(shape)).to(features.dtype)


class SynchronizedBatchNorm(TorchFunctionMode):
    """Within this context, every batch norm is `batch_norm` with `row_weight`."""

    def __init__(self, row_weight: int) -> None:
        super().__init__()
        self.batch_norm = partial(batch_norm, row_weight=row_weight)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return (self.batch_norm if func is functional.batch_norm else func)(*args, **(kwargs or {}))
