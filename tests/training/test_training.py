import gc
import os

import joblib
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from advsieve.cache.entries import Draft
from advsieve.engine.stages.learning import Training
from advsieve.rank import Rank
from advsieve.rows import Selection
from advsieve.training.batches import BatchSampler, loader
from advsieve.training.classification import Augmentation, Classify
from advsieve.training.task import Recipe, TrainingTask


@given(rows=st.integers(1, 200), size=st.integers(2, 64), ranks=st.integers(1, 4), epoch=st.integers(0, 3))
def test_ranks_together_see_exactly_the_batches_of_one(rows, size, ranks, epoch):
    def dealt(rank):
        orders = list(BatchSampler(rows, size, 0, rank, epoch))
        assert all(len(each.positions) for each in orders)
        return [
            set(zip(each.positions.tolist(), each.draws[:, 0].tolist(), strict=True))
            if each.weight
            else set()
            for each in orders
        ]

    whole, shares = dealt(Rank()), [dealt(Rank(index, ranks)) for index in range(ranks)]
    assert [set().union(*step) for step in zip(*shares, strict=True)] == whole
    assert sorted(row for share in shares for step in share for row, _ in step) == list(range(rows))


def test_augmentation_shifts_and_mirrors():
    image = torch.arange(1, 10, dtype=torch.uint8).view(1, 1, 3, 3)
    augmented = Augmentation(shift=1, flip=True)(image, torch.tensor([[0.0, 0.5, 0.0, 0.0]]))
    assert augmented[0, 0].tolist() == [[0, 0, 0], [3, 2, 1], [6, 5, 4]]


def test_the_best_epoch_on_validation_is_kept(tmp_path):
    images, labels = torch.eye(2).repeat(8, 1).view(16, 1, 1, 2), torch.arange(2).repeat(8)
    network = nn.Sequential(nn.Flatten(), nn.Linear(2, 2))
    training = Training(Draft(tmp_path), Rank(), 0, "32-true", "")
    task = TrainingTask(Classify(Augmentation()), [images, labels], [images, 1 - labels])
    training.train(network, task, Recipe(optimizer="sgd", learning_rate=0.1, epochs=3, batch_size=4))
    losses = [epoch["validation_loss"] for epoch in training.histories[0]]
    assert losses[0] < losses[2]
    assert nn.functional.cross_entropy(network(images), 1 - labels).item() == pytest.approx(losses[0])


def test_reading_ahead_for_a_gpu_works_inside_a_joblib_worker():
    def read():
        rows = Selection(torch.arange(9), torch.arange(9))
        batches = loader([rows], 3, 0, Rank(device=torch.device("meta")))
        return batches.num_workers, sorted(torch.cat([batch.columns[0] for batch in batches]).tolist())

    ((workers, rows),) = joblib.Parallel(2)([joblib.delayed(read)()])
    assert workers > 0
    assert rows == list(range(9))


def test_a_loaders_worker_frees_nothing_that_it_inherited(tmp_path):
    class DeadTensor:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    class Collecting(Selection):
        def __getitem__(self, positions):
            gc.collect()
            return super().__getitem__(positions)

    batches = loader([Collecting(torch.arange(4), torch.arange(4))], 4, 0, Rank(device=torch.device("meta")))
    gc.disable()
    dead = DeadTensor()
    dead.cycle = dead
    del dead
    try:
        assert len(list(batches)) == 1
    finally:
        gc.enable()
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [str(os.getpid())]
