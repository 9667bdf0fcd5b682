from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch

from advsieve.distributed.machine import CoreShare, claim_devices, rank_count
from advsieve.distributed.settings import TrainerSettings
from advsieve.errors import InputError
from advsieve.workdir import Workdir


def trainer(accelerator="auto", devices="auto"):
    return TrainerSettings(accelerator=accelerator, devices=devices, precision="auto")


@pytest.mark.parametrize(
    ("gpus", "devices", "parallel", "ranks"),
    [
        (0, "auto", False, 1),
        (0, "all", False, 2),
        (4, "auto", False, 4),
        (4, "auto", True, 1),
        (4, 2, True, 2),
    ],
)
def test_the_default_uses_what_the_machine_has(monkeypatch, gpus, devices, parallel, ranks):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert rank_count(trainer(devices=devices), parallel=parallel) == ranks


@pytest.mark.parametrize(("gpus", "words"), [(0, "no CUDA GPU"), (1, "has 1 GPUs")])
def test_missing_gpus_are_named(monkeypatch, gpus, words):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(InputError, match=words):
        rank_count(trainer("gpu", 2), parallel=False)


def test_a_parallel_job_waits_for_a_free_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)

    def claim():
        return claim_devices(trainer(), Workdir(tmp_path), CoreShare(threads=8, jobs=3))

    def third_job():
        with claim() as devices:
            return devices

    with ThreadPoolExecutor() as pool, claim() as first:
        with claim() as second:
            third = pool.submit(third_job)
            assert not wait([third], timeout=0.3).done
        assert first != second == third.result(timeout=30)
