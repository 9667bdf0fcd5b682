"""Real processes with gloo on the CPU."""

import importlib
import socket
import time
from contextlib import ExitStack

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from advsieve.attacks.adversarial_training import Adversary
from advsieve.cache.entries import Draft
from advsieve.cache.shards import ShardTable
from advsieve.cache.store import Cache
from advsieve.distributed.executor import Executor
from advsieve.distributed.machine import CoreShare
from advsieve.rank import Rank
from advsieve.workdir import Workdir


def assert_same_scores(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=False, atol=1e-4)


def trained(reference):
    """Two ranks would train a target of their own."""
    (weights,) = reference.workdir.glob("cache/targets/*/*weights.safetensors")
    return f"model.checkpoint={weights}"


def test_two_ranks_in_a_sweep_give_one_folder_one_run_and_the_scores_of_one_rank(bench, new_bench, reference):
    alone = new_bench(like=reference)
    sweep = ("-m", "detector=spy", "samples.evaluation=301,1", trained(reference))
    assert alone.status(*sweep) == 0
    bench.complete(*sweep, "trainer=ddp")
    assert len({process for process, _ in bench.work("attacking")[:4]}) == 2
    assert len(list(bench.workdir.rglob(".hydra"))) == 2
    assert [run.info.status for run in bench.runs()] == ["FINISHED"] * 3
    for job in (0, 1):
        assert_same_scores(bench.scores(job), alone.scores(job))
        assert bench.result(job)["rates"] == alone.result(job)["rates"]


def test_two_ranks_train_the_target_and_the_detector_in_parallel_jobs(new_bench):
    bench = new_bench()
    detector = [
        *bench.small_detector[:2],
        "detector.training.epochs=12",
        "detector.training.learning_rate=0.01",
    ]
    bench.complete(
        "-m", *detector, "fpr=0.025,0.05", "trainer=ddp", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    )
    steps = pd.DataFrame(bench.work("training"), columns=["process", "images"])
    assert steps.groupby("process")["images"].sum().tolist() == [2 * 512, 2 * 512]
    assert bench.result(0)["clean_accuracy"] > 0.7
    assert bench.result(0)["auroc"] > 0.95


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_with_srun(bench, *overrides, **more):
    """As from `srun -n 2`, in a batch script that has exported WORLD_SIZE."""
    step = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    step |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())} | more
    return [bench.start(*overrides, environment=step | {"SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in "01"]


def test_a_killed_rank_ends_one_that_would_wait_for_ever(new_bench):
    """Both halt within a step, where gloo notices nothing, as NCCL would not."""
    bench = new_bench()
    first, second = start_with_srun(bench, LAB_HALT="training:2")
    while len(list(bench.notes.glob("halted-*"))) < 2:
        assert first.poll() is None, first.stdout.read()
        time.sleep(0.05)
    second.kill()
    assert "Rank 1 failed, was killed" in first.communicate(timeout=60)[0]
    assert first.returncode == 1


def test_tasks_that_srun_started_share_each_job(new_bench, reference):
    bench = new_bench(like=reference)
    tasks = start_with_srun(bench, "-m", "bit_depth=9,6")
    outputs = [task.communicate(timeout=300)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [1, 0], outputs
    for activity in ("training", "attacking"):
        assert {process for process, _ in bench.work(activity)} == {task.pid for task in tasks}
    assert len(list((bench.workdir / "outputs").iterdir())) == 1
    assert [run.info.status for run in bench.runs()] == ["FAILED", "FAILED", "FINISHED"]
    assert bench.scores(1)["index"].equals(reference.scores()["index"])


def test_torchrun(bench, reference):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    bench.complete(trained(reference), launcher=[*launcher, f"--master-port={free_port()}", "-m", "advsieve"])
    assert len({process for process, _ in bench.work("attacking")}) == 2
    assert len(bench.runs()) == 1
    assert_same_scores(bench.scores(), reference.scores())


@pytest.mark.gpu
@pytest.mark.parametrize("trainer", ["gpu", "ddp"])
def test_a_whole_job_on_gpus(new_bench, trainer):
    bench = new_bench()
    bench.complete(*bench.small_detector, f"trainer={trainer}")
    assert bench.result()["clean_accuracy"] > 0.7
    assert bench.result()["attack_success_rate"] > 0.7


def test_ranks_learn_the_weights_of_one_with_batch_norm_and_fewer_rows_than_ranks(tmp_path, new_bench):
    training = importlib.import_module("lab").SmallTraining
    stages = [training(7), training(2), training(2, Adversary(eps=0.1, steps=2))]
    executor = Executor(Workdir(tmp_path), [torch.device("cpu")] * 3, CoreShare(1))
    with ExitStack() as stack:
        stack.callback(lambda: executor.local_ranks.close())
        for number, stage in enumerate(stages):
            drafts = [Draft(tmp_path / f"{name}-{number}") for name in ("one", "three")]
            for draft in drafts:
                draft.reopen()
            stage.run(drafts[0], Rank())
            executor(stage, drafts[1])
            one, three = (load_file(draft.files()["weights.safetensors"]) for draft in drafts)
            torch.testing.assert_close(three, one, atol=1e-5, rtol=1e-4)


def test_ranks_decode_together_and_the_coordinator_stays_off_their_cards(tmp_path, new_bench, monkeypatch):
    stage = importlib.import_module("lab").Whereabouts
    monkeypatch.setattr(Executor, "ranks_hold_cards", True)
    executor, processes = Executor(Workdir(tmp_path), [torch.device("cpu")] * 2, CoreShare(1)), []
    with ExitStack() as stack:
        stack.callback(lambda: executor.local_ranks.close())
        for shards in (stage(2), stage(20)):
            table = ShardTable(Cache(executor.workdir, executor).ensure(shards), shards.layout)
            processes.append(set(table.read("process")["process"].tolist()))
        first, second = (process.pid for process in executor.local_ranks.processes.values())
    assert processes == [{first}, {first, second}]
