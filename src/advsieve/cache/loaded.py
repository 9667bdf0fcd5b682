"""The models that a process used last, so that consecutive stages and jobs do not build them again."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from advsieve.cache.stage import key_of

KEPT = 3
Model = TypeVar("Model")

recent: OrderedDict[tuple[str, torch.device], Any] = OrderedDict()


def load_once(stored: Any, device: torch.device, load: Callable[[], Model]) -> Model:
    key = key_of(stored), device
    model: Model = recent.pop(key) if key in recent else load()
    recent[key] = model
    if len(recent) > KEPT:
        recent.popitem(last=False)
    return model
