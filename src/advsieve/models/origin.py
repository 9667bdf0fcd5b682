"""Whether a user's model comes with trained weights of its own, as one that is loaded from a file does."""

import hashlib
from typing import Literal

import torch
from torch import nn

from advsieve.errors import require
from advsieve.models.target import Target
from advsieve.spec import ObjectSpec

Origin = Literal["random", "trained", "unclear"]
FIXED_FILTERS = 500
"""So few constant weights beside random ones are a hand-made filter, and no trained network."""


def built_with_seed(spec: ObjectSpec, seed: int) -> tuple[nn.Module, bool]:
    """Return the model, and whether its code set a seed of its own."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        network = spec.build()
        require(
            isinstance(network, nn.Module),
            f"{spec.target} must give a torch.nn.Module, not {type(network).__name__}.",
        )
        return network, torch.initial_seed() != seed


def behaviour_of(spec: ObjectSpec, shape: tuple[int, ...]) -> str:
    """Return a digest of the model's logits for fixed noise, which follows even the files that it reads."""

    def digest() -> str:
        with torch.random.fork_rng([]), torch.no_grad():
            target = Target(built_with_seed(spec, 0)[0], [0.5], [0.25]).eval()
            logits = target(torch.rand(2, *shape, generator=torch.default_generator.manual_seed(0)))
        # Rounded, so that another number of threads or another processor seldom changes it.
        return hashlib.sha256((logits / logits.abs().max()).half().cpu().numpy().tobytes()).hexdigest()

    try:
        first = digest()
        return first if first == digest() else ""  # It may draw its weights from a generator of its own.
    except (RuntimeError, AssertionError):  # The job's check of the model says why.
        return ""


def origin_of_weights(spec: ObjectSpec) -> tuple[Origin, nn.Module]:
    """Build the model under two seeds: weights that stay the same were not drawn at random."""
    (network, reseeds), (other, _) = (built_with_seed(spec, seed) for seed in (104_729, 104_743))
    counts = {True: 0, False: 0}
    for one, two in zip(network.parameters(), other.parameters(), strict=True):
        if nn.parameter.is_lazy(one):
            counts[False] += 1
        elif one.ndim > 1 and one.min() < one.max():
            counts[torch.equal(one, two)] += one.numel()
    if counts[False] and counts[True] < FIXED_FILTERS:
        return "random", network
    return "unclear" if reseeds or counts[False] else "trained", network
