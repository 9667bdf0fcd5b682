"""Whether an image's surprising values line up with the target's gradient, as a small attack's must."""

import torch
from torch import Tensor
from torch.nn import functional

from advsieve.detectors.sieve.predictor import Residual
from advsieve.detectors.sieve.windows import RIM
from advsieve.models.tuned import TunedModel, isolated
from advsieve.pixels import as_float


def decision_gradient(
    target: TunedModel, images: Tensor, opinion: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the gradient of the leading class's lead over the likely original one, and the logits.

    `opinion` holds a second network's logits, which help to name that class.
    The gradient is a constant: for a piecewise linear network that is its true derivative.
    """
    with isolated(target.device):
        point = images if images.requires_grad else as_float(images).clone().requires_grad_()
        logits = target(point)
        first, second = logits.topk(2).values.T
        if opinion is None:
            # An attack that went far has left the original class well behind second place.
            lead = 2 * first - second - logits.mean(1)
        else:
            rivals = (logits + opinion).detach().scatter(1, logits.argmax(1, keepdim=True), -torch.inf)
            lead = first - (rivals.softmax(1) * logits).sum(1)
        (gradient,) = torch.autograd.grad(lead.sum(), point, retain_graph=images.requires_grad)
    return gradient.nan_to_num(0, 0, 0), logits if images.requires_grad else logits.detach()


def alignment_map(residual: Residual, gradient: Tensor) -> Tensor:
    """Return each value's share of a z-score, which noise that owes nothing to the target leaves near 0.

    It is a matched filter for the gradient's fine colour detail, of which clean images have least.
    """
    gradient = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
    if gradient.shape[1] > 1:
        gradient = gradient - gradient.mean(1, keepdim=True)
    around = functional.avg_pool2d(gradient[..., 1:-1, 1:-1], 3, stride=1)
    template = gradient[..., RIM:-RIM, RIM:-RIM] - around
    noise = ((template / residual.spread).square().sum((1, 2, 3), keepdim=True) + 1e-12).sqrt()
    return template * residual.surprise() / noise
