"""The versions, devices and cluster that a bug report needs."""

import os
import platform
import socket
from importlib.metadata import version

import torch

from advsieve.arithmetic import has_bfloat16
from advsieve.distributed.cluster import find_task
from advsieve.distributed.gpus import find_cards
from advsieve.rank import Rank

PACKAGES = ("advsieve", "torch", "pytorch-lightning", "torchattacks", "timm", "numpy", "numba", "submitit")
VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "NCCL_SOCKET_IFNAME",
    "GLOO_SOCKET_IFNAME",
    "OMP_NUM_THREADS",
    "SLURM_NTASKS",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_CPUS_PER_TASK",
    "WORLD_SIZE",
)


def describe_machine() -> dict[str, str]:
    """Return lines by their titles."""
    task, cards = find_task(), find_cards()
    lines = {
        "System": f"{platform.platform()}, Python {platform.python_version()}",
        "Versions": ", ".join(f"{name} {version(name)}" for name in PACKAGES),
        "GPUs": ", ".join(card.name for card in cards.usable) or "none that torch can use",
        "Cluster": f"{task.count} ranks from {task.launcher}" if task else "none",
        "Variables": " ".join(f"{name}={os.environ[name]}" for name in VARIABLES if name in os.environ)
        or "none",
    }
    if cards.usable:
        nccl = ".".join(map(str, torch.cuda.nccl.version()))
        lines["CUDA"] = f"{torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}, NCCL {nccl}"
    return lines


def describe_rank(rank: Rank) -> str:
    device = rank.device
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        kind = f"{card.name}, sm_{card.major}{card.minor}, {card.total_memory / 2**30:.0f} GiB"
    else:
        kind = str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
    bfloat16 = "with" if has_bfloat16(device) else "without"
    return (
        f"{socket.gethostname()}, {device} ({kind}, {bfloat16} bfloat16), threads: {torch.get_num_threads()}"
    )
