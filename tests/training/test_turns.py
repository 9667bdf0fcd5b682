import os
import threading
import time
from contextlib import closing
from itertools import groupby

import pytest
import torch
from torch import nn

from advsieve.cache.entries import Draft
from advsieve.engine.stages.learning import Training
from advsieve.rank import Rank
from advsieve.training import turns
from advsieve.training.task import Recipe, TrainingTask
from advsieve.training.turns import Turns


@pytest.fixture(autouse=True)
def four_cores_of_its_own(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0, 1, 2, 3})
    monkeypatch.setattr(turns, "TURN", 0.02)


def test_two_trainings_alternate_and_never_step_at_once():
    events, both_started = [], threading.Barrier(2)

    def train(name):
        with closing(Turns(4)) as own:
            both_started.wait()
            for _ in range(30):
                own.take()
                events.append(name)
                time.sleep(0.005)
                events.append(name)

    threads = [threading.Thread(target=train, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(events) == 120
    assert events[::2] == events[1::2]
    assert len(list(groupby(events))) >= 4


@pytest.mark.parametrize(("threads", "waits"), [(1, False), (2, False), (3, True)])
def test_a_stuck_process_delays_once_and_only_those_that_would_not_fit(monkeypatch, threads, waits):
    monkeypatch.setattr(turns, "PATIENCE", 0.3)
    with closing(Turns(4)) as stuck, closing(Turns(threads)) as own:
        stuck.take()
        waited = []
        for _ in range(2):
            start = time.monotonic()
            own.take()
            waited.append(time.monotonic() - start >= 0.3)
            time.sleep(2 * turns.TURN)
    assert waited == [waits, False]


def test_a_training_holds_the_cores_until_it_ends_even_by_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    other = Turns(4).cores

    def objective(network, columns, draws):
        other.acquire(blocking=False)

    task = TrainingTask(objective, [torch.zeros(4, 2)])
    recipe = Recipe(optimizer="sgd", learning_rate=0.1, epochs=1, batch_size=4)
    with pytest.raises(TimeoutError):
        Training(Draft(tmp_path), Rank(), 0, "32-true", "").train(nn.Linear(2, 2), task, recipe)
    with other.acquire(blocking=False):
        assert other.is_locked
