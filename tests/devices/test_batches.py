"""How much work a device is given at once."""

import threading
from types import SimpleNamespace

import pytest
import torch

from advsieve import memory
from advsieve.cache.entries import Draft
from advsieve.cache.shards import Layout, ReadingProducer, unpack, write_shards
from advsieve.distributed.ranks import Work
from advsieve.errors import JobError
from advsieve.memory import batch_size
from advsieve.rank import Rank

SMALL, LARGE, HUGE = (torch.empty(0, 3, side, side) for side in (32, 224, 4000))


@pytest.mark.parametrize(
    ("gibibytes", "photos"), [(3.8, 16), (7.6, 32), (14.6, 64), (39.4, 128), (79.1, 256)]
)
def test_batches_follow_the_cards_memory(monkeypatch, gibibytes, photos):
    card = SimpleNamespace(total_memory=int(gibibytes * 2**30))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    assert batch_size(LARGE, torch.device("cuda")) == photos
    assert [batch_size(images) for images in (SMALL, LARGE, HUGE)] == [64, 4, 4]


@pytest.mark.parametrize(
    ("placement", "sizes", "words"),
    [("ranks", {64, 32, 16, 8, 4}, "small batches"), ("training", {64}, "batch_size")],
)
def test_memory_that_never_suffices_is_explained(tmp_path, placement, sizes, words):
    tried = set()

    def run(draft, rank):
        tried.add(batch_size(SMALL))
        raise torch.OutOfMemoryError

    with pytest.raises(JobError, match=words):
        Work(SimpleNamespace(run=run, placement=placement), Draft(tmp_path), 1).perform(Rank())
    assert tried == sizes
    assert not memory.halvings


def test_a_gpu_takes_shards_in_groups_that_are_read_ahead_and_survive_a_restart(tmp_path):
    draft, shards, calls, read_on = Draft(tmp_path), Layout(23, 4).shards(), [], threading.Event()

    class Numbers:
        def __getitem__(self, positions):
            if positions[0] > 0:
                read_on.set()
            return positions * 10

    def compute(positions, numbers):
        assert read_on.wait(10)
        calls.append(positions.tolist())
        return {"number": numbers + 1}

    def write():
        rank = Rank(device=torch.device("meta"))
        write_shards(draft, rank, shards, lambda: ReadingProducer(Numbers(), compute), "", at_once=4)
        return [number for name in shards for number in unpack(draft.files()[name])["number"].tolist()]

    assert write() == list(range(1, 230, 10))
    draft.files()[list(shards)[1]].unlink()
    assert write() == list(range(1, 230, 10))
    assert calls == [list(range(16)), list(range(16, 23)), list(range(16))]
