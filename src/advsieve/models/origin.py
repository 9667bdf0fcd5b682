"""Whether a user's model comes with trained weights of its own, as one that is loaded from a file does."""

from typing import Literal

import torch
from torch import nn

from advsieve.errors import require
from advsieve.spec import ObjectSpec

Origin = Literal["random", "trained", "unclear"]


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


def origin_of_weights(spec: ObjectSpec) -> tuple[Origin, nn.Module]:
    """Build the model under two seeds: weights that stay the same were not drawn at random."""
    (network, reseeds), (other, _) = (built_with_seed(spec, seed) for seed in (104_729, 104_743))
    counts = {True: 0, False: 0}
    for one, two in zip(network.parameters(), other.parameters(), strict=True):
        if nn.parameter.is_lazy(one):
            counts[False] += 1
        elif one.requires_grad and one.ndim > 1 and one.min() < one.max():
            counts[torch.equal(one, two)] += one.numel()
    if counts[True] < counts[False]:
        return "random", network
    return "unclear" if reseeds or counts[False] else "trained", network
