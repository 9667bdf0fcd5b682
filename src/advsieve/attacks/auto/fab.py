"""The fast adaptive boundary attack.

Croce and Hein 2020, "Minimally Distorted Adversarial Examples with a Fast Adaptive Boundary Attack".
"""

import torch
from torch import Tensor

from advsieve.attacks.auto.survivors import Survivors
from advsieve.attacks.ball import Norm, length
from advsieve.attacks.boundary import TINY
from advsieve.attacks.budget import per_image, quantize

OVERSHOOT, MOST_BIAS, RETREAT = 1.05, 0.1, 0.9
"""The paper's eta, alpha_max and beta."""
NEWTON_STEPS = 4


def shortest_move(position: Tensor, normal: Tensor, gain: Tensor, norm: Norm) -> Tensor:
    """Return the move of least `norm` that keeps `position` in [0, 1] and has the `gain` along `normal`.

    It is a multiple of the steepest direction, cut off at the box. The gain is concave and piecewise linear
    in that multiple, so Newton's method closes in on it from below.
    """
    shape, gain = position.shape, gain[:, None]
    position, normal = position.flatten(1), normal.flatten(1) * gain.sign()
    direction = normal.sign() if norm == "linf" else normal
    low, high, rates = -position, 1 - position, direction * normal
    multiple = gain.abs() / rates.sum(1, keepdim=True).clamp(min=TINY)
    for _ in range(NEWTON_STEPS):
        move = (free := direction * multiple).clamp(low, high)
        slope = torch.where(move == free, rates, 0).sum(1, keepdim=True)
        missing = gain.abs() - (move * normal).sum(1, keepdim=True)
        multiple = multiple + torch.where(slope > TINY, missing / slope, 0)
    return (direction * multiple).clamp_(low, high).nan_to_num_(0).view(shape)


def nearest_boundary(point: Tensor, leads: Tensor, among: Tensor, norm: Norm) -> tuple[Tensor, Tensor]:
    """For the rows `among`, return the gradient and the value of the one of `leads` that is nearest to 0."""
    leads = leads[among]
    gradients = [torch.autograd.grad(lead.sum(), point, retain_graph=True)[0][among] for lead in leads.T]
    normals, leads = torch.stack(gradients, 1).nan_to_num_(0, 0, 0), leads.detach()
    steepness = normals.flatten(2).norm(1 if norm == "linf" else 2, dim=2)
    nearest, rows = (
        (leads.abs() / steepness.clamp(min=TINY)).argmin(1),
        torch.arange(len(leads), device=among.device),
    )
    return normals[rows, nearest], leads[rows, nearest]


def fab(survivors: Survivors, start: Tensor, steps: int) -> None:
    """From `start`, take `steps` to the nearest linearised boundary with any of the rivals.

    Each is biased towards the clean image, and one that crosses is followed by a retreat. The pass that
    shows that it has not crossed also serves the next step.
    """
    clean, norm = survivors.ball.centres, survivors.ball.norm
    positions, taken = start.clone(), torch.zeros_like(survivors.goal.classes)
    has_stepped = torch.zeros_like(survivors.is_alive)
    while len(active := (survivors.is_alive & ((taken < steps) | has_stepped)).nonzero()[:, 0]):
        for rows, here in survivors.batches(active, positions[active]):
            point, goal = (
                quantize(here, survivors.ball.pixels).detach().requires_grad_(),
                survivors.goal[rows],
            )
            logits = survivors.visit(rows, point)
            crossed = has_stepped[rows] & goal.reached(logits)
            back = rows[crossed]
            positions[back] = clean[back] + RETREAT * (here[crossed] - clean[back])
            has_stepped[rows] = goes_on = ~crossed & (taken[rows] < steps)
            if not goes_on.any():
                continue
            normal, lead = nearest_boundary(
                point, goal.leads_of(logits, survivors.rivals[rows]), goes_on, norm
            )
            rows, seen = rows[goes_on], point.detach()[goes_on]
            ends, distances = [], []
            for origin in (here[goes_on], clean[rows]):
                move = shortest_move(
                    origin, normal, ((seen - origin) * normal).flatten(1).sum(1) - lead, norm
                )
                ends.append(origin + OVERSHOOT * move)
                distances.append(length(move, norm).clamp(min=1e-8))
            bias = per_image((distances[0] / (distances[0] + distances[1])).clamp(max=MOST_BIAS))
            positions[rows] = (ends[0] * (1 - bias) + ends[1] * bias).clamp_(0, 1)
            taken[rows] += 1
