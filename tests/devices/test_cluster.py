"""What launchers tell a process, and what ranks do when one of them is missing."""

import os
import queue
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from advsieve.distributed import cluster, lifeline, meeting
from advsieve.distributed.cluster import Task, find_task
from advsieve.distributed.lifeline import Lifeline
from advsieve.distributed.meeting import Seat, check_seats, meeting_place, own_threads
from advsieve.distributed.submitit_gpus import hand_on_gpus, take_gpus
from advsieve.errors import InputError, JobError
from advsieve.rank import Rank

STEP = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_NTASKS": "8", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
SHELL = STEP | {"SLURM_JOB_NAME": "bash", "SLURM_PTY_PORT": "40000", "SLURM_TASK_PID": "1"}
FIFTH = {"SLURM_PROCID": "5", "SLURM_LOCALID": "1"}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "none", "WORLD_SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.mark.parametrize(
    ("environment", "terminal", "expected"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0", "WORLD_SIZE": "8"}, False, None),  # A batch script.
        (STEP | FIFTH, False, Task("srun", 5, 8, 1)),
        (STEP | FIFTH | {"WORLD_SIZE": "8", "RANK": "0"}, False, Task("srun", 5, 8, 1)),
        (STEP | TORCHRUN, False, Task("torchrun", 3, 4, 1)),
        ({"WORLD_SIZE": "2", "RANK": "1"}, False, Task("RANK and WORLD_SIZE", 1, 2, 0)),
        (SHELL, True, None),
        (STEP | {"SLURM_JOB_NAME": "bash"}, False, None),
        (SHELL, False, Task("srun", 0, 8, 0)),  # A further srun from that shell, with a script.
        (SHELL | FIFTH, False, Task("srun", 5, 8, 1)),
        (SHELL | {"SLURM_TASK_PID": str(os.getpid())}, True, Task("srun", 0, 8, 0)),  # srun --pty advsieve
    ],
    ids=range(10),
)
def test_a_process_finds_its_place(monkeypatch, environment, terminal, expected):
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(cluster, "has_terminal", lambda: terminal)
    assert find_task() == expected


def test_steps_meet_on_their_own_first_node_and_port(monkeypatch):
    places = []
    for step in "01":
        job = {"SLURM_JOB_ID": "4711", "SLURM_NODELIST": "gpu[01-08]", "SLURM_STEP_NODELIST": "gpu[05-06,08]"}
        monkeypatch.setattr(os, "environ", job | {"SLURM_STEP_ID": step})
        places.append(meeting_place())
    assert [address for address, _ in places] == ["gpu05", "gpu05"]
    assert places[0] != places[1]


def test_each_rank_needs_a_card_of_its_own():
    check_seats([Seat("a", "x", ""), Seat("a", "y", ""), Seat("b", "z", "")])
    check_seats([Seat("a", None, "")] * 3)
    with pytest.raises(InputError, match="3 ranks on a have 2 GPUs"):
        check_seats([Seat("a", card, "") for card in "xyx"])
    with pytest.raises(InputError, match="Rank 1 on b has no usable GPU"):
        check_seats([Seat("a", "x", ""), Seat("b", None, "")])


@pytest.mark.parametrize(
    ("launcher", "asked", "bound", "threads"),
    [
        ("torchrun", "1", False, 8),
        ("torchrun", "3", False, 3),
        ("srun", "", False, 8),
        ("srun", "", True, 32),
    ],
)
def test_ranks_divide_the_cores_that_they_share(monkeypatch, launcher, asked, bound, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr("joblib.cpu_count", lambda: 32)
    monkeypatch.setattr(torch, "get_num_threads", lambda: int(asked))
    seats = [Seat(host, None, str(task) if bound else "all") for host in "ab" for task in range(4)]
    assert own_threads(Task(launcher, 1, 8, 1), seats) == threads


@pytest.mark.parametrize(
    ("given", "count", "seen"),
    [("6,7", 2, "6,7"), ("GPU-a,GPU-b", 1, "GPU-a"), (None, 2, "0,1"), ("", 0, "")],
)
def test_local_submitit_jobs_get_the_commands_cards(monkeypatch, given, count, seen):
    monkeypatch.setattr(os, "environ", {} if given is None else {"CUDA_VISIBLE_DEVICES": given})
    hand_on_gpus(count)
    os.environ.update(SUBMITIT_EXECUTOR="local", CUDA_VISIBLE_DEVICES="")
    take_gpus()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == seen


def test_a_rank_that_never_comes_is_an_error(monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", free_port())
    monkeypatch.setattr(meeting, "SECONDS_TO_MEET", 0.2)
    with pytest.raises(JobError, match=r"2 ranks from srun at .* did not meet"):
        meeting.meet(Task("srun", 0, 2, 0), Seat.here(None))


def test_waiting_for_ranks_is_announced_and_ends_on_a_signal(tmp_path):
    environment = os.environ | STEP | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = [sys.executable, "-m", "advsieve", "doctor", f"workdir={tmp_path}"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert any("Waiting for 8 ranks from srun" in line for line in process.stderr)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == -signal.SIGINT


@pytest.fixture
def tied(monkeypatch):
    """Three ranks' lifelines within this process, and a queue of the exits that they ask for."""
    exits, store = queue.Queue(), torch.distributed.HashStore()
    monkeypatch.setattr(lifeline.os, "_exit", exits.put)
    with ThreadPoolExecutor() as pool:
        lines = list(pool.map(lambda index: Lifeline.of(Rank(index, 3), store, "127.0.0.1"), range(3)))
    for line in lines:
        line.grace = 0
    return lines, exits


def test_a_lost_rank_ends_the_others_whatever_they_wait_in(tied):
    lines, exits = tied
    assert not lines[0].broken.wait(0.3)
    lines[2].is_over = True
    lines[2].hang_up()  # As the kernel does for a process that has ended.
    assert [exits.get(timeout=10) for _ in range(2)] == [1, 1]
    assert [line.message[:6] for line in lines] == ["Rank 2", "Rank 0", ""]
    peer = lines[1].peers[0]
    idle, interval, count = (
        peer.getsockopt(socket.IPPROTO_TCP, getattr(socket, name)) for name in lifeline.KEEP_ALIVE
    )
    assert peer.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert idle + interval * count + lifeline.GRACE < 60


def test_released_ranks_may_end_in_any_order(tied):
    lines, exits = tied
    lines[0].release()
    lines[0].hang_up()
    with pytest.raises(queue.Empty):
        exits.get(timeout=0.5)
