import errno
import os
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
import torch

from advsieve.distributed.gpus import find_cards
from advsieve.distributed.machine import CoreShare, claim_devices, rank_count
from advsieve.distributed.settings import TrainerSettings
from advsieve.errors import InputError
from advsieve.workdir import Workdir

AMPERE, PASCAL = (8, 9), (6, 1)


@pytest.fixture
def install_cards(monkeypatch):
    def install(capabilities, first=0, start=lambda: None):
        cards = [
            SimpleNamespace(major=major, minor=minor, uuid=f"card-{number}", name="Some GPU")
            for number, (major, minor) in enumerate(capabilities, first)
        ]
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90a", "compute_100"])
        monkeypatch.setattr(torch.cuda, "init", start)
        find_cards.cache_clear()

    yield install
    find_cards.cache_clear()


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
def test_the_default_uses_what_the_machine_has(install_cards, gpus, devices, parallel, ranks):
    install_cards([AMPERE] * gpus)
    assert rank_count(trainer(devices=devices), parallel=parallel) == ranks


@pytest.mark.parametrize(("gpus", "words"), [(0, "no CUDA GPU"), (1, "has 1 GPUs")])
def test_missing_gpus_are_named(install_cards, gpus, words):
    install_cards([AMPERE] * gpus)
    with pytest.raises(InputError, match=words):
        rank_count(trainer("gpu", 2), parallel=False)


def test_a_parallel_job_waits_for_a_free_gpu(install_cards, tmp_path):
    install_cards([AMPERE] * 2)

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


def test_a_lock_follows_the_card_and_not_its_number(install_cards, tmp_path):
    def claim():
        return claim_devices(trainer(), Workdir(tmp_path), CoreShare(threads=8, jobs=2))

    install_cards([AMPERE], first=7)
    with claim():
        install_cards([AMPERE] * 2, first=6)
        with claim() as devices:
            assert devices == [torch.device("cuda", 0)]


def test_cards_that_torch_cannot_use_are_named_and_left_out(install_cards, tmp_path, caplog):
    def devices():
        with claim_devices(trainer(), Workdir(tmp_path), CoreShare(1)) as claimed:
            return list(map(str, claimed))

    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    install_cards([PASCAL, AMPERE, (8, 0), (12, 0)])
    assert devices() == ["cuda:1", "cuda:3"]
    assert "GPU 0, Some GPU, is sm_61" in caplog.text
    install_cards([AMPERE], start=old_driver)
    assert devices() == ["cpu"]
    assert "too old. The job runs on the CPU" in caplog.text
    with pytest.raises(InputError, match="too old"):
        rank_count(trainer("gpu", 1), parallel=False)


def test_a_file_system_without_flock_is_refused(monkeypatch, tmp_path):
    def flock(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(InputError, match="cannot lock files"):
        Workdir(tmp_path).lock("any")
