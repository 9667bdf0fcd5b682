"""Time several implementations on the same images, each at its best batch size, and judge them alike."""

import io
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from PIL import Image
from torch import Tensor

from advsieve.data.images import to_pillow, to_tensor
from advsieve.pixels import as_float, as_uint8
from benchmarks.common import print_table, timed

ROUNDS = 5
ENOUGH_SECONDS = 3


@dataclass
class Entrant:
    """`craft(images, labels)` returns images. One that batches for itself has no `sizes` to choose from."""

    name: str
    craft: Callable[[Tensor, Tensor], Tensor]
    sizes: tuple[int, ...] = ()
    is_peer: bool = True
    warms_up: bool = True
    size: int | None = None
    seconds: list[float] = field(default_factory=list)
    images: Tensor | None = None

    def run(self, problem, size):
        parts = (values.split(size or len(problem)) for values in (problem.images, problem.labels))
        return torch.cat([self.craft(*part).detach() for part in zip(*parts, strict=True)])

    def choose_size(self, problem):
        """Time one batch of each size. If there is no choice, only warm the kernels up."""
        if len(self.sizes) > 1:
            self.size = min(self.sizes, key=lambda n: timed(lambda: self.run(problem[:n], n))[0] / n)
        else:
            self.size = next(iter(self.sizes), None)
            if self.warms_up:
                self.run(problem[:1], self.size)


def through_png(images):
    def reload(image):
        file = io.BytesIO()
        to_pillow(image).save(file, "png")
        return to_tensor(Image.open(file))

    return as_float(torch.stack([reload(image) for image in as_uint8(images)])).to(images.device)


def verdict(problem, adversarial):
    """Return the success rate, the same after a PNG file, and the median L2 with failures as infinite."""
    fooled, saved = (problem.predict(x) != problem.labels for x in (adversarial, through_png(adversarial)))
    distances = (adversarial - problem.images).flatten(1).norm(dim=1).masked_fill(~fooled, torch.inf)
    return f"{fooled.float().mean():.1%}", f"{saved.float().mean():.1%}", f"{distances.median():.4f}"


def bounded_verdict(problem, adversarial):
    """Return the robust accuracy, and of the successes the largest change of a pixel and the median L2."""
    fooled = problem.predict(adversarial) != problem.labels
    changes = (adversarial - problem.images)[fooled].flatten(1)
    sizes = f"{changes.abs().max() * 255:.2f}/255", f"{changes.norm(dim=1).median():.3f}"
    return f"{1 - fooled.float().mean():.1%}", *sizes


COLUMNS = {
    verdict: ["Success", "As PNG", "Median L2"],
    bounded_verdict: ["Robust accuracy", "L-infinity", "Median L2"],
}


def race(title, problem, entrants, judge=verdict):
    """Print one table, in which each entrant's time is the median of its rounds."""
    for entrant in entrants:
        entrant.choose_size(problem)
    # In turns, so that a busy moment on the machine falls on all of them.
    for _ in range(ROUNDS):
        for entrant in entrants:
            if sum(entrant.seconds) < ENOUGH_SECONDS:
                torch.manual_seed(0)
                seconds, entrant.images = timed(lambda e=entrant: e.run(problem, e.size))
                entrant.seconds.append(seconds)
    rates = {entrant.name: len(problem) / statistics.median(entrant.seconds) for entrant in entrants}
    fastest_peer = max(rates[entrant.name] for entrant in entrants if entrant.is_peer)
    print_table(
        f"{title}, {len(problem)} images",
        ["Implementation", "Batch", "Images/s", "To fastest peer", *COLUMNS[judge]],
        [
            (
                entrant.name,
                entrant.size or "own",
                f"{rates[entrant.name]:.3g}",
                f"{rates[entrant.name] / fastest_peer:.2f}x",
                *judge(problem, entrant.images),
            )
            for entrant in entrants
        ],
    )
