"""Finding that a model's weights fit another class order, or another normalisation, far better."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import bdtrc
from torch import Tensor

from advsieve.models.target import Target
from advsieve.models.tuned import TunedModel

Classes = NDArray[np.int64]
Normalisation = tuple[list[float], list[float]]

CIFAR_MEAN = [0.4914, 0.4822, 0.4465]
USUAL_NORMALISATIONS: list[Normalisation] = [
    ([0.0], [1.0]),
    ([0.5], [0.5]),
    ([0.0], [1 / 255]),
    ([0.1307], [0.3081]),
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    (CIFAR_MEAN, [0.2023, 0.1994, 0.201]),
]
SIGNIFICANCE = 1e-3
LEAST_GAIN = 0.05
MENDED_SHARE = 1 / 3
SCREENED_MISTAKES = 24
STRAY_SHARE, FEWEST_UNMOVED = 0.2, 10


def is_far_better(right: NDArray[np.bool_], rival: NDArray[np.bool_]) -> bool:
    """Say whether `rival` does away with a good share of the mistakes, beyond doubt by McNemar's test."""
    won, lost = int((rival & ~right).sum()), int((right & ~rival).sum())
    is_large = won - lost >= max(1, MENDED_SHARE * (~right).sum(), LEAST_GAIN * len(right))
    return bool(is_large and bdtrc(won - 1, won + lost, 0.5) < SIGNIFICANCE)


def best_order(labels: Classes, predicted: Classes, classes: int) -> Classes:
    """Return the output that goes with each label, so that most images are right. Ties stay as they are."""
    from scipy.optimize import linear_sum_assignment

    used, places = np.unique([labels, predicted], return_inverse=True)
    counts, order = np.eye(len(used)) / (2 * len(used)), np.arange(classes)
    np.add.at(counts, tuple(places.reshape(2, -1)), 1)
    order[used] = used[linear_sum_assignment(counts, maximize=True)[1]]
    return order


def better_order(labels: Classes, predicted: Classes, classes: int) -> Classes | None:
    """Return another class order, if it fits far better on images that it was not chosen on."""
    halves, rival = np.argsort(labels, kind="stable").argsort() % 2, np.empty_like(labels)
    if len(labels) < 2:
        return None
    for half in (0, 1):
        order = best_order(labels[halves != half], predicted[halves != half], classes)
        rival[halves == half] = order[labels[halves == half]]
    moved = rival != labels  # Two classes among a hundred must show too.
    right, mended = predicted == labels, predicted == rival
    if not is_far_better(right[moved], mended[moved]):
        return None
    # A weak model also sends one class to its neighbour. Mislabelled classes are hardly ever right, and
    # are about as accurate as the others once they are moved.
    usual = right[~moved].mean() if (~moved).sum() >= FEWEST_UNMOVED else 0
    before, after = right[moved].mean(), mended[moved].mean()
    is_relabelling = before <= STRAY_SHARE * after and after >= 0.75 * usual
    is_among_classes = np.isin(rival[moved & mended], labels).mean() > 0.9
    is_wholesale = is_far_better(right, mended) and moved.mean() > 0.5
    return (
        best_order(labels, predicted, classes)
        if is_relabelling and (is_among_classes or is_wholesale)
        else None
    )


def better_normalisation(
    target: Target, images: Tensor, labels: Tensor
) -> tuple[Normalisation, float] | None:
    """Return the usual normalisation that fits `target`'s network far better, if any, and its accuracy."""

    def judge(mean: list[float], std: list[float]) -> Callable[[Tensor | slice], NDArray[np.bool_]]:
        model = TunedModel(Target(target.network, mean, std).to(target.mean.device))
        return lambda rows: (model.logits(images[rows]).argmax(1) == labels[rows]).numpy()

    right = judge(target.mean.flatten().tolist(), target.std.flatten().tolist())(slice(None))
    mistakes, found = torch.from_numpy(np.flatnonzero(~right)[:SCREENED_MISTAKES]), []
    for mean, std in USUAL_NORMALISATIONS:
        # A few of the mistakes rule most of them out, at a fraction of the cost.
        if len(mean) in (1, images.shape[1]) and len(mistakes):
            is_right = judge(mean, std)
            if is_right(mistakes).mean() >= MENDED_SHARE and is_far_better(
                right, rival := is_right(slice(None))
            ):
                found.append(((mean, std), float(rival.mean())))
    return max(found, key=lambda each: each[1], default=None)
