import os
import resource
import signal

import psutil
import pytest

from advsieve.cli import main

STEPS_AN_EPOCH = 16


def statuses(bench):
    return [run.info.status for run in bench.runs()]


def assert_all_end(processes):
    _, alive = psutil.wait_procs(processes, timeout=10)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_training_goes_on_from_its_last_epoch(new_bench, reference, monkeypatch, number):
    bench = new_bench()
    process, _ = bench.halt(f"training:{2 * STEPS_AN_EPOCH + 5}")
    assert main(["cache", "clear", f"workdir={bench.workdir}"]) == 2
    os.killpg(process.pid, number)
    output = process.communicate(timeout=60)[0]
    assert "Traceback" not in output
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert statuses(bench) == ["RUNNING" if number == signal.SIGKILL else "KILLED"]

    bench.work("training")
    monkeypatch.setenv("LAB_NOTES", str(bench.notes))
    bench.run()
    assert len(bench.work("training")) == 2 * STEPS_AN_EPOCH
    assert bench.scores().equals(reference.scores())
    assert statuses(bench) == ["KILLED", "FINISHED"]
    assert len(bench.client().get_metric_history(bench.runs()[1].info.run_id, "target/training_loss")) == 4


@pytest.mark.parametrize(
    "launcher", [(), ("-m", "fpr=0.025,0.05", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")]
)
def test_attacking_goes_on_from_its_last_shard_after_the_parent_alone_is_killed(
    bench, reference, monkeypatch, launcher
):
    process, halted = bench.halt("attacking:2", *launcher)
    process.kill()
    process.wait()
    assert_all_end([halted])
    bench.work("attacking")
    monkeypatch.setenv("LAB_NOTES", str(bench.notes))
    bench.run()
    assert [images for _, images in bench.work("attacking")] == [reference.scores()["attacked"][256:].sum()]
    assert bench.scores().equals(reference.scores())
    assert "RUNNING" not in statuses(bench)


@pytest.fixture(scope="module")
def two_rank_reference(new_bench):
    bench = new_bench()
    bench.complete("trainer=ddp")
    return bench


@pytest.mark.parametrize("victim", ["rank", "parent"])
def test_two_ranks_go_on_after_one_process_is_killed(new_bench, two_rank_reference, victim):
    bench = new_bench()
    process, rank = bench.halt(f"training:{STEPS_AN_EPOCH + 5}", "trainer=ddp")
    family = psutil.Process(process.pid).children(recursive=True)
    (rank if victim == "rank" else process).kill()
    output = process.communicate(timeout=60)[0]
    assert_all_end(family)
    assert victim == "parent" or (process.returncode == 1 and "was killed" in output)
    bench.work("training")
    bench.complete("trainer=ddp")
    assert len(bench.work("training")) == 2 * 3 * STEPS_AN_EPOCH
    assert bench.scores().equals(two_rank_reference.scores())
    assert statuses(bench) == ["FAILED" if victim == "rank" else "KILLED", "FINISHED"]


def test_a_write_that_finds_no_room_loses_nothing(new_bench, reference):
    def limit_files():  # Large enough for MLflow's database, too small for a training checkpoint.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_400_000, 1_400_000))

    bench = new_bench()
    output = bench.complete(status=1, preexec_fn=limit_files)
    assert "The disk is full" in output
    assert not list(bench.workdir.rglob("*.partial"))
    bench.run()
    assert bench.scores().equals(reference.scores())
    assert statuses(bench) == ["FAILED", "FINISHED"]
