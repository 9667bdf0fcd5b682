"""Showing Lightning a rank that is already running on its device, so that it starts and changes nothing."""

from typing import Any

import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.plugins import MixedPrecision, Precision
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy

from advsieve.rank import Rank
from advsieve.training.task import TrainingPrecision


class StartedRank(LightningEnvironment):
    """Shows each rank as a node with one device, so that Lightning starts no processes."""

    def __init__(self, rank: Rank) -> None:
        super().__init__()
        self.rank = rank
        self.set_world_size(rank.count)
        self.set_global_rank(rank.index)

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.rank.index


class GivenDevice(CPUAccelerator):
    """Takes any device as it is.

    Lightning's CUDA accelerator sets CUDA_DEVICE_ORDER, which renumbers the cards of every process that is
    started afterwards, and it raises if the caller has used torch's `fp32_precision` settings.
    """

    def setup_device(self, device: torch.device) -> None:
        pass

    @staticmethod
    def parse_devices(devices: Any) -> Any:
        return devices

    @staticmethod
    def get_parallel_devices(devices: Any) -> list[torch.device]:
        return list(devices)


def placement(rank: Rank, precision: TrainingPrecision, *plugins: object) -> dict[str, Any]:
    """Return the arguments that make a `Trainer` with `plugins` work as `rank`, in `precision`."""
    arithmetic = Precision() if precision == "32-true" else MixedPrecision(precision, rank.device.type)
    return {
        "accelerator": GivenDevice(),
        "devices": [rank.device],
        "num_nodes": rank.count,
        "strategy": DDPStrategy(broadcast_buffers=False)
        if rank.count > 1
        else SingleDeviceStrategy(rank.device),
        "plugins": [StartedRank(rank), arithmetic, *plugins],
    }
