"""Which of the visible GPUs this build of torch can use. Finding out puts no context on any of them."""

import re
import warnings
from dataclasses import dataclass
from functools import cache

import torch

from advsieve.errors import first_line


@dataclass(frozen=True)
class Card:
    """`index` holds within this process, and `uuid` whatever CUDA_VISIBLE_DEVICES says."""

    index: int
    uuid: str
    name: str

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", self.index)


@dataclass(frozen=True)
class Cards:
    """The cards that can be used, and in a sentence each why the others cannot."""

    usable: list[Card]
    faults: list[str]


def has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Machine code runs on later cards of its own major version, and PTX (`compute_`) on all later ones."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return not built or any(  # ROCm names its architectures otherwise.
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )


@cache
def find_cards() -> Cards:
    """Return this process's cards. Torch's count is the driver's, and includes those that it cannot use."""
    visible = torch.cuda.device_count()
    if not visible:
        return Cards([], [])
    with warnings.catch_warnings(action="ignore"):  # They would say what the faults do.
        try:
            torch.cuda.init()
            found = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            return Cards([], [f"CUDA does not start, though the driver shows a GPU: {first_line(error)}"])
    cards, architectures = Cards([], []), torch.cuda.get_arch_list()
    for index, card in enumerate(found):
        if has_kernels((card.major, card.minor), architectures):
            cards.usable.append(Card(index, str(card.uuid), card.name))
        else:
            cards.faults.append(
                f"GPU {index}, {card.name}, is sm_{card.major}{card.minor}, and this torch is built for "
                f"{', '.join(architectures)}."
            )
    return cards
