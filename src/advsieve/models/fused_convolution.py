"""A frozen convolution with the sum and the ReLU after it, as one call of oneDNN in each direction.

These are the operators that `torch.compile` emits on a CPU. Calling them needs no compiler and no wait.
"""

import torch
from torch import Tensor, nn

ONEDNN = torch.ops.mkldnn


def channels_last(features: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `features` as oneDNN wants them, without a copy if they are so already."""
    return features.to(dtype).contiguous(memory_format=torch.channels_last)


class Kernel:
    """A convolution whose weights are laid out for the processor once, and not on every call.

    Args:
        weight, bias: As in `nn.Conv2d`.
        geometry: Its padding, stride, dilation and groups.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, *geometry: object) -> None:
        self.weight, self.bias, self.geometry = weight, bias, geometry

    def __call__(self, features: Tensor, addend: Tensor | None, *, relu: bool = False) -> Tensor:
        features, weight = channels_last(features, self.weight.dtype), self.weight
        if not weight.is_mkldnn:  # The best layout depends on the size of the features.
            self.weight = weight = ONEDNN._reorder_convolution_weight(weight, *self.geometry, features.shape)
        settings = weight, self.bias, *self.geometry
        convolve = ONEDNN._convolution_pointwise
        if addend is None:
            result: Tensor = convolve(features, *settings, "relu" if relu else "none", [], "")
            return result
        addend, after = channels_last(addend, weight.dtype), "relu" if relu else None
        summed: Tensor = convolve.binary(features, addend, *settings, "add", None, after, [], "")
        return summed


class FusedConvolution:
    """Computes `relu(layer(features) + residual)`, and the convolution's part of its gradient.

    Args:
        layer: A convolution that pads with zeros, by a number of pixels.
        relu: Whether there is a ReLU.
        output_dtype: What the result is cast to.
        gradient_dtype: What the backward pass computes in.
    """

    def __init__(
        self, layer: nn.Conv2d, relu: bool, output_dtype: torch.dtype, gradient_dtype: torch.dtype
    ) -> None:
        self.relu, self.output_dtype, self.gradient_dtype = relu, output_dtype, gradient_dtype
        self.geometry = layer.stride, layer.padding, layer.dilation, layer.groups
        self.kernel = Kernel(
            layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, layer.groups
        )
        weight = channels_last(layer.weight, gradient_dtype)
        assert not isinstance(layer.padding, str)
        sides = zip(layer.kernel_size, layer.dilation, layer.padding, strict=True)
        padding = [dilation * (size - 1) - padding for size, dilation, padding in sides]
        self.reverse: Kernel | Tensor = weight
        if layer.stride == (1, 1) and layer.groups == 1 and min(padding) >= 0:
            # The gradient is then a convolution too, which can add to another gradient on its way.
            mirrored = channels_last(weight.transpose(0, 1).flip(2, 3), gradient_dtype)
            self.reverse = Kernel(mirrored, None, padding, layer.stride, layer.dilation, 1)

    def forward(self, features: Tensor, residual: Tensor | None) -> Tensor:
        """Return the output for `features`. A `residual` has the output's shape."""
        return self.kernel(features, residual, relu=self.relu).to(self.output_dtype)

    def backward(self, gradient: Tensor, shape: torch.Size, addend: Tensor | None) -> Tensor:
        """Take `gradient` from before the sum back to features of `shape` (C x H x W), and add `addend`."""
        if isinstance(self.reverse, Kernel):
            return self.reverse(gradient, addend)
        gradient = channels_last(gradient, self.gradient_dtype)
        like = torch.empty((len(gradient), *shape), dtype=gradient.dtype, memory_format=torch.channels_last)
        stride, padding, dilation, groups = self.geometry
        result: Tensor = torch.ops.aten.convolution_backward(
            gradient,
            like,
            self.reverse,
            None,
            stride,
            padding,
            dilation,
            False,
            [0],
            groups,
            [True, False, False],
        )[0]
        return result if addend is None else result.add_(addend)
