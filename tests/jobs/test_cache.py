import os
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from advsieve.cache.entries import Draft
from advsieve.cache.shards import Layout, ShardTable, header, write_shards
from advsieve.cache.stage import Stage
from advsieve.cache.store import Cache
from advsieve.cli import main
from advsieve.engine.stages.targets import Predictions
from advsieve.errors import JobError
from advsieve.rank import Rank
from advsieve.workdir import Workdir


def computed(result):
    return result["job"]["computed"]


def weights_of(bench):
    (path,) = (bench.workdir / "cache" / "targets").glob("*/*weights.safetensors")
    return path


def test_each_setting_recomputes_only_what_depends_on_it(bench):
    bench.run()
    assert computed(bench.run()) == {}
    assert computed(bench.run("fpr=0.05", "study=other")) == {}
    assert set(computed(bench.run("bit_depth=3"))) == {"scores", "illustrations"}
    assert computed(bench.run("attack.eps=0.2")) == {
        "examples": 1,
        "controls": 1,
        "scores": 2,
        "illustrations": 1,
    }
    for change in ("model.training.learning_rate=0.005", "model.std=0.5", "seed=1"):
        assert {"targets", "examples"} <= set(computed(bench.run(change))), change


def test_only_a_random_attack_runs_again_for_another_seed(bench, reference):
    job = (f"model.checkpoint={weights_of(reference)}", "samples.evaluation=9")
    assert bench.status("-m", *job, "attack=fgsm", "attack.target=null,random", "seed=0,1") == 0
    assert [computed(bench.result(number)).get("examples", 0) for number in range(4)] == [1, 0, 1, 1]


def test_training_precision_is_part_of_the_key(new_bench):
    bench = new_bench()
    for precision in ("32-true", "bf16-mixed"):
        result = bench.run(f"trainer.precision={precision}", "samples.evaluation=3")
        assert computed(result)["targets"] == 1


def test_moved_data_hits_and_changed_data_misses_even_with_its_old_date(bench, digits, tmp_path):
    before = bench.run()
    copy = shutil.copytree(digits, tmp_path / "données (1)")
    assert set(computed(bench.run(f"dataset.path={copy}"))) == {"data"}
    status = (copy / "test.npz").stat()
    with np.load(copy / "test.npz") as arrays:
        images, labels = arrays["x"], arrays["y"]
    np.savez(copy / "test.npz", x=images, y=(labels + 1) % 10)
    os.utime(copy / "test.npz", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = bench.run(f"dataset.path={copy}")
    assert after["clean_accuracy"] < 0.2 < before["clean_accuracy"]
    assert "targets" not in computed(after)


@pytest.mark.parametrize("rewritten", [False, True])
def test_data_that_changes_under_a_stage_voids_it_but_new_permissions_do_not(
    bench, digits, tmp_path, monkeypatch, rewritten
):
    path, run = shutil.copytree(digits, tmp_path / "data") / "test.npz", Predictions.run

    def disturbed(*arguments):
        run(*arguments)
        path.write_bytes(path.read_bytes() + b"\0") if rewritten else path.chmod(0o600)

    monkeypatch.setattr(Predictions, "run", disturbed)
    assert bench.status(f"dataset.path={path.parent}", "samples.evaluation=9") == (2 if rewritten else 0)
    assert bool(list(bench.workdir.glob("cache/predictions/*/*"))) != rewritten


def test_examples_from_bfloat16_gradients_are_kept_apart(bench, monkeypatch):
    for has_it in (True, False):
        monkeypatch.setattr("advsieve.runner.has_bfloat16", lambda device, answer=has_it: answer)
        assert computed(bench.run("samples.evaluation=9"))["examples"] == 1


def test_a_checkpoint_is_known_by_its_content(bench, reference, tmp_path):
    weights, path = load_file(weights_of(reference)), tmp_path / "epoch=3-step=64.ckpt"
    torch.save({"state_dict": {f"module.{name}": value for name, value in weights.items()}}, path)
    assert bench.run(f"model.checkpoint={path}")["rates"] == reference.result()["rates"]
    torch.save({name: value.flip(0) for name, value in weights.items()}, path)
    assert bench.run(f"model.checkpoint={path}")["clean_accuracy"] < 0.5


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_no_damaged_file_is_trusted(bench, reference, damage):
    bench.run()
    for number, entry in enumerate(sorted((bench.workdir / "cache").glob("*/*"))):
        files = sorted(entry.iterdir())
        path = files[number % len(files)]
        content = bytearray(path.read_bytes())
        content[-2] ^= 1
        path.unlink() if damage == "remove" else path.write_bytes(content[: 9 if damage == "cut" else None])
    result = bench.run()
    assert set(computed(result)) == {kind.name for kind in (bench.workdir / "cache").iterdir()}
    assert bench.scores().equals(reference.scores())


def corrupt_silently(path):
    """Flip a bit as a bad disk does, which leaves the file's size and times as the manifest has them."""
    draft, content = Draft(path.parent), bytearray(path.read_bytes())
    entry = draft.finished()
    content[-2] ^= 1
    path.write_bytes(content)
    draft.seal(entry.checksums, entry.seconds)
    header.cache_clear()  # As in a new process.


def test_silent_damage_shows_once_a_job_reads_the_file(bench, reference, capsys):
    bench.run()
    shards = {len(np.load(path)): path for path in bench.workdir.glob("cache/images/*/*.npy")}
    path = shards[bench.result()["samples"]["calibration"]]
    corrupt_silently(path)
    assert computed(bench.run()) == {}
    assert bench.status("bit_depth=5") == 1
    assert f"{path} is damaged" in capsys.readouterr().err
    assert computed(bench.run()) == {"images": 1}
    assert bench.scores().equals(reference.scores())


@dataclass(frozen=True)
class Note(Stage):
    placement: str = "coordinator"
    kind = "data"

    def outputs(self):
        return ["note.json"]

    def run(self, draft, rank):
        draft.write_json("note.json", self.placement)


def test_a_training_checks_its_inputs_before_any_worker_reads_them(tmp_path):
    cache = Cache(Workdir(tmp_path), lambda stage, draft: stage.run(draft, Rank()))
    corrupt_silently(cache.ensure(Note("coordinator")).path("note.json"))
    with pytest.raises(JobError, match="damaged"):
        cache.ensure(Note("training"))


def test_clearing_touches_only_what_advsieve_wrote(bench, capsys):
    bench.run()
    cache, place = bench.workdir / "cache", f"workdir={bench.workdir}"
    strangers = [
        cache / "notes.txt",
        cache / "scores" / "notes.txt",
        weights_of(bench).with_name("notes.txt"),
    ]
    for path in strangers:
        path.write_text("mine")
    assert main(["cache", "clear", "examples", place]) == 0
    assert computed(bench.run()) == {"examples": 1}
    capsys.readouterr()
    assert main(["cache", place]) == 0
    (row,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("examples"))
    size = sum(path.stat().st_size for path in cache.glob("examples/*/*"))
    assert row.split()[-4:] == ["1", "0", f"{size / 1000:.1f}", "kB"]
    assert main(["cache", "clear", place]) == 0
    assert {path for path in cache.rglob("*") if path.is_file()} == set(strangers)
    assert bench.result()
    assert len(bench.runs()) == 2
    assert main(["cache", "clear", "../outputs", place]) == 2


@given(count=st.integers(1, 40), rows=st.integers(1, 9), ranks=st.integers(1, 5), data=st.data())
def test_shards_hold_every_row_once_whatever_the_ranks(tmp_path_factory, count, rows, ranks, data):
    draft, layout, produced = Draft(tmp_path_factory.mktemp("entry")), Layout(count, rows), []

    def produce(positions):
        produced.extend(positions.tolist())
        return {"square": positions.square()}

    for index in [*range(ranks), 0]:
        write_shards(draft, Rank(index, ranks), layout.shards(), lambda: produce, "")
    table = ShardTable(draft.seal(list(layout.shards()), 0.0), layout)
    positions = torch.tensor(data.draw(st.lists(st.integers(0, count - 1))), dtype=torch.long)
    assert sorted(produced) == list(range(count))
    assert torch.equal(table.column("square")[positions], positions.square())
