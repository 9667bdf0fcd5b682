"""Real processes with gloo on the CPU."""

import importlib
import socket
from contextlib import closing

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from advsieve.cache.entries import Draft
from advsieve.distributed.ranks import LocalRanks, Work
from advsieve.rank import Rank


def assert_same_scores(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=False, atol=1e-4)


def test_two_ranks_in_a_sweep_give_one_folder_one_run_and_the_scores_of_one_rank(bench, new_bench, reference):
    alone = new_bench(like=reference)
    sweep = ("-m", "detector=spy", "samples.evaluation=301,1")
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


def test_tasks_that_srun_started_share_each_job(new_bench, reference):
    bench = new_bench()
    step = {
        "SLURM_NTASKS": "2",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_NTASKS_PER_NODE": "1",
        "SLURM_LOCALID": "0",
    }
    step |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "OMP_NUM_THREADS": "1"}
    sweep = ("-m", "bit_depth=9,6")
    tasks = [bench.start(*sweep, environment=step | {"SLURM_PROCID": n, "SLURM_NODEID": n}) for n in "01"]
    outputs = [task.communicate(timeout=300)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [1, 0], outputs
    for activity in ("training", "attacking"):
        assert {process for process, _ in bench.work(activity)} == {task.pid for task in tasks}
    assert len(list((bench.workdir / "outputs").iterdir())) == 1
    assert [run.info.status for run in bench.runs()] == ["FAILED", "FAILED", "FINISHED"]
    assert bench.scores(1)["index"].equals(reference.scores()["index"])


def test_torchrun(bench, reference):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    bench.complete(launcher=[*launcher, f"--master-port={free_port()}", "-m", "advsieve"])
    assert len({process for process, _ in bench.work("attacking")}) == 2
    assert len(bench.runs()) == 1
    assert_same_scores(bench.scores(), reference.scores())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("trainer", ["gpu", "ddp"])
def test_a_whole_job_on_gpus(new_bench, trainer):
    bench = new_bench()
    bench.complete(*bench.small_detector, f"trainer={trainer}")
    assert bench.result()["clean_accuracy"] > 0.7
    assert bench.result()["attack_success_rate"] > 0.7


def test_two_ranks_learn_the_weights_of_one_with_batch_norm_and_uneven_batches(tmp_path, new_bench):
    stage = importlib.import_module("lab").SmallTraining()
    drafts = [Draft(tmp_path / name) for name in ("one", "two")]
    for draft in drafts:
        draft.reopen()
    stage.run(drafts[0], Rank())
    with closing(LocalRanks([torch.device("cpu")] * 2, shows_progress=False)) as ranks:
        ranks.perform(Work(stage, drafts[1], threads=1))
    one, two = (load_file(draft.files()["weights.safetensors"]) for draft in drafts)
    torch.testing.assert_close(two, one, atol=1e-5, rtol=1e-4)
