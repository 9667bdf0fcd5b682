"""A backward pass over fused convolutions that leaves out the images whose gradient is zero.

Autograd takes a whole batch through every layer, even if most of its images are done. Here it only
handles the cheap layers between the convolutions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from advsieve.memory import ROW_MULTIPLE
from advsieve.models.fused_convolution import FusedConvolution, channels_last


class Step(NamedTuple):
    """What made a saved tensor: `layer`, from the tensors at `source` and `residual`, or else autograd."""

    layer: FusedConvolution | None = None
    source: int = 0
    residual: int | None = None


class Tape:
    """One forward pass. Its steps name tensors by position, so that autograd can free those after use."""

    def __init__(self) -> None:
        self.positions: dict[Tensor, int] = {}
        self.steps: list[Step] = []

    def convolve(self, layer: FusedConvolution, features: Tensor, residual: Tensor | None = None) -> Tensor:
        """Run `layer` on `features` and `residual`, and record it if a gradient is wanted."""
        output = layer.forward(features.detach(), None if residual is None else residual.detach())
        if torch.is_grad_enabled():
            step = Step(
                layer, self.save(features, Step()), None if residual is None else self.save(residual, Step())
            )
            self.save(output.requires_grad_(), step)
        return output

    def save(self, value: Tensor, step: Step) -> int:
        """Return the position of `value`. If it is new, `step` made it."""
        if value not in self.positions:
            self.positions[value] = len(self.steps)
            self.steps.append(step)
        return self.positions[value]


class LiveRows:
    """The images of a batch that go backwards: those with a gradient, and others to round up their number.

    Args:
        gradient: Of the logits.
        least: The fewest rows whose round-off is that of a whole batch.
    """

    def __init__(self, gradient: Tensor, least: int) -> None:
        is_idle = (gradient == 0).all(1)
        self.total, count = len(gradient), max(least, int((~is_idle).sum()))
        if count > ROW_MULTIPLE:
            count += -count % ROW_MULTIPLE
        self.chosen = is_idle.byte().argsort(stable=True)[:count] if count < self.total else None

    def take(self, values: Tensor) -> Tensor:
        """Return the live rows of `values`."""
        if self.chosen is None:
            return values
        if values.ndim == 4 and not values.is_contiguous():  # Channels-last rows are copied whole this way.
            return values.permute(0, 2, 3, 1).index_select(0, self.chosen).permute(0, 3, 1, 2)
        return values.index_select(0, self.chosen)

    def spread(self, values: Tensor) -> Tensor:
        """Return the whole batch, with `values` in the live rows and zeros in the others."""
        if self.chosen is None:
            return values
        layout = torch.channels_last if values.ndim == 4 else torch.contiguous_format
        whole = torch.empty((self.total, *values.shape[1:]), dtype=values.dtype, memory_format=layout)
        return whole.zero_().index_put_((self.chosen,), values)


class BackwardPass:
    """Takes the `rows` of a gradient back along a tape's `steps` and its `saved` tensors."""

    def __init__(self, steps: list[Step], saved: tuple[Tensor, ...], rows: LiveRows) -> None:
        self.steps, self.saved, self.rows = steps, saved, rows
        self.leaves = [index for index, each in enumerate(saved) if each.is_leaf and each.requires_grad]
        self.pending: dict[int, Tensor] = {}

    def __call__(self, end: int, gradient: Tensor) -> Tensor:
        """Return the gradient of the first saved tensor, given the `gradient` of the one at `end`."""
        self._add(end, self.rows.take(gradient))
        while position := max(self.pending, default=0):
            output, gradient = self.saved[position], self.pending.pop(position)
            layer, source, residual = self.steps[position]
            if layer:
                gradient = channels_last(gradient, layer.gradient_dtype)
                if layer.relu:
                    output = self.rows.take(output).to(gradient.dtype)
                    gradient = torch.ops.aten.threshold_backward.default(gradient, output, 0)
                if residual is not None:
                    self._add(residual, gradient)
                self.pending[source] = layer.backward(
                    gradient, self.saved[source].shape[1:], self.pending.get(source)
                )
            elif output.grad_fn:
                self._through_autograd(output, self.rows.spread(gradient))
        return self.rows.spread(self.pending[0]) if self.pending else torch.zeros_like(self.saved[0])

    def _through_autograd(self, output: Tensor, gradient: Tensor) -> None:
        inputs = [self.saved[index] for index in self.leaves]
        parts = torch.autograd.grad(output, inputs, gradient, retain_graph=True, allow_unused=True)
        for index, part in zip(self.leaves, parts, strict=True):
            if part is not None:
                self._add(index, self.rows.take(part))

    def _add(self, position: int, gradient: Tensor) -> None:
        self.pending[position] = self.pending[position] + gradient if position in self.pending else gradient


class Taped(torch.autograd.Function):
    """Runs `network(tape, images)` as one step of autograd. `least_rows` is for `LiveRows`.

    A gradient that is itself to be differentiated comes from the `unfused` network.
    """

    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        network: Callable[[Tape, Tensor], Tensor],
        unfused: Callable[[Tensor], Tensor],
        least_rows: int,
    ) -> Tensor:
        tape = Tape()
        tape.save(start := images.detach().requires_grad_(), Step())
        with torch.enable_grad():
            logits = network(tape, start)
        ctx.end, ctx.steps, ctx.unfused = tape.save(logits, Step()), tape.steps, unfused
        # A network that stacks several views of each image has other rows inside.
        ctx.least_rows = (
            least_rows if all(len(each) == len(images) for each in tape.positions) else len(images)
        )
        ctx.save_for_backward(images, *tape.positions)
        return logits.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        images, saved = ctx.saved_tensors[0], ctx.saved_tensors[1:]
        if torch.is_grad_enabled():
            (found,) = torch.autograd.grad(ctx.unfused(images), images, gradient, create_graph=True)
        else:
            found = BackwardPass(ctx.steps, saved, LiveRows(gradient, ctx.least_rows))(ctx.end, gradient)
        return found, None, None, None
