"""The attacks that make up the ensemble. Each works on an `Evasion`, which keeps its best points."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.adaptive.joint import joint_ascent
from advsieve.attacks.adaptive.methods import Single, run_method
from advsieve.attacks.adaptive.minimum_norm import smallest_evasions
from advsieve.attacks.apgd import apgd, with_gradient
from advsieve.attacks.base import Attack
from advsieve.attacks.carlini_wagner import CarliniWagner
from advsieve.attacks.deepfool import DeepFool
from advsieve.attacks.gradient_sign import BIM, FGSM, MIM, PGD

Member = Callable[[Evasion], None]

BOUNDED = {"pgd": PGD, "bim": BIM, "mim": MIM, "fgsm": FGSM}
UNBOUNDED = {"deepfool": DeepFool, "cw": CarliniWagner}
DESCENTS: tuple[Single, ...] = ("orthogonal", "selective")
BLACK_BOX: tuple[Single, ...] = ("queries", "random")
MEMBERS = (*BOUNDED, "apgd", *UNBOUNDED, *DESCENTS, "joint", "minimum_norm", *BLACK_BOX)


def offer(evasion: Evasion, points: Tensor) -> None:
    """Visit `points`, one for each image, after holding them to the budget."""
    rows = torch.arange(len(points), device=points.device)
    with torch.no_grad():
        evasion.visit(rows, evasion.ball.nearest(points.detach().where(points.isfinite(), evasion.clean)))


def run_plain(attack: Attack, evasion: Evasion) -> None:
    """Try what `attack` would return in a job of its own."""
    offer(evasion, attack.craft(evasion.model, evasion.clean.clone(), evasion.goal))


def run_apgd(steps: int, evasion: Evasion) -> None:
    """Raise the target's cross-entropy alone, and ask the detector at every point that fools it."""

    def log_odds(rows: Tensor, points: Tensor) -> Tensor:
        return evasion.goal[rows].log_odds(evasion.visit(rows, points)[0])

    apgd(with_gradient(log_odds), evasion.ball, evasion.clean, steps, evasion.unfinished)


def ensemble(
    problem: Evasion, steps: int, rivals: int, seed: int, *, has_gradient: bool
) -> list[tuple[str, Member]]:
    """Return the members by name, in the order in which they run: the cheap first, and queries last.

    Args:
        problem: It gives the budget and the number of classes.
        steps: What each single method gets. `joint` gets half for each class, and `apgd` a fifth.
        rivals: How many wrong classes `joint` aims at in turn.
        seed: For the random starts and the queries.
        has_gradient: Whether the detector gives one. If not, both forms of descent would repeat `queries`.
    """
    pixels, members = problem.pixels, list[tuple[str, Member]]()
    if problem.norm == "linf":
        for name, kind in BOUNDED.items():
            members.append((name, partial(run_plain, kind(eps=problem.eps, pixels=pixels, seed=seed))))
    members.append(("apgd", partial(run_apgd, max(1, steps // 5))))
    members += [(name, partial(run_plain, kind(pixels=pixels))) for name, kind in UNBOUNDED.items()]
    if has_gradient:
        members += [(name, partial(run_method, name, steps, seed)) for name in DESCENTS]
    wrong_classes = problem.model.probe(problem.clean).logits.shape[1] - 1
    for rank in range(min(rivals, wrong_classes)):
        members.append(("joint", partial(joint_ascent, rank=rank, steps=max(1, steps // 2))))
    members.append(("minimum_norm", lambda evasion: offer(evasion, smallest_evasions(evasion, steps, seed))))
    return members + [(name, partial(run_method, name, steps, seed)) for name in BLACK_BOX]
