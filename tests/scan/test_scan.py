"""`advsieve scan` and `advsieve recalibrate`, with a detector whose scores are known."""

import csv
import io
import os
import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pytest
from PIL import Image
from scipy.stats import binom

from advsieve.bundle import read_description, write_bundle


def test_statuses_tell_the_outcomes_apart(command, flat):
    dim, at_threshold, bright = flat("dim.png", 9), flat("edge.png", 200), flat("bright.png", 201)
    assert command(dim, at_threshold)[0] == 0
    assert command(dim, bright)[0] == 3
    assert command(bright, "missing.png")[0] == 4
    assert command(dim, bundle=".")[0] == 2
    assert command(dim, "--device", "abacus")[0] == 2


def test_a_folder_without_images_is_not_called_clean(command, tmp_path):
    (tmp_path / "empty").mkdir()
    status, output, errors = command("empty")
    assert (status, output) == (2, "")
    assert "no PNG, JPEG" in errors


@pytest.mark.parametrize("measured", [{"above_chance": False}, {"above_chance": None}, {"pixels": "float"}])
def test_a_bundle_without_evidence_on_8_bit_pixels_clears_nothing(command, lines, export, flat, measured):
    export(**measured)
    status, output, _ = command(flat("dim.png", 9))
    assert status == 5
    assert output.splitlines()[1].startswith("inconclusive")
    assert lines("dim.png")["dim.png"]["inconclusive"]
    assert "not flagged" not in command("dim.png", "--csv")[1]


def test_bad_files_are_reported_in_place_and_the_rest_go_on(command, lines, flat, tmp_path):
    for number in range(300):
        flat(f"in/{number:03}.PNG", number % 250)
    (tmp_path / "in/007.PNG").write_bytes((tmp_path / "in/007.PNG").read_bytes()[:50])
    (tmp_path / "in/100.PNG").write_text("text")
    flat("in/280.PNG", 255)
    os.mkfifo(tmp_path / "in/pipe.png")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    for stray in (".DS_Store", "._000.PNG", "notes.txt"):
        (tmp_path / "in" / stray).write_text("stray")
    found = lines("in", flat("upload", 220))
    expected = {f"in/{n:03}.PNG": {"score": n % 250, "flagged": n % 250 > 200} for n in range(300)}
    expected |= {"in/pipe.png": None, "upload": {"score": 220, "flagged": True}}
    assert list(found) == list(expected)
    for name in ("007.PNG", "100.PNG", "280.PNG", "pipe.png"):
        assert found.pop(f"in/{name}").keys() == {"error"}
        del expected[f"in/{name}"]
    assert found == expected
    assert "Flagged 49 of 297 scored; 4 could not be read; skipped 1 " in command("in")[1]


def test_a_leading_dot_hides_no_image(lines, flat):
    hidden = flat("in/.deep/.x.png", 9)
    assert list(lines("in")) == [hidden]


@pytest.mark.parametrize("count", [1, 40, 400])
def test_the_summary_gives_chance_and_the_measured_rates(command, flat, count):
    summary = command(*[flat("dim.png", 9)] * count, "--json")[2]
    about, most = re.search(r"about ([\d.]+), and seldom more than (\d+)", summary).groups()
    assert (float(about), int(most)) == (pytest.approx(count / 40), binom.ppf(0.975, count, 0.08))
    assert "brightness against glare" in summary
    assert "93.0% (93 of 100; 86.0-97.0%)" in summary


def test_names_stay_text(command, lines, flat):
    names = [
        "=cmd().png",
        "a\x1b[2J\nflagged.png",
        '[red]猫 é,".png',
        "\u202egnp.png",
        os.fsdecode(b"\xff.png"),
    ]
    shown = ["=cmd().png", r"a\x1b[2J\nflagged.png", names[2], r"\u202egnp.png", r"\udcff.png"]
    for name in names:
        flat(name, 9)
    assert list(lines(*names)) == names
    table = command(*names)[1].split("\n")[1:6]
    assert all(line.endswith(f"  {name}") for line, name in zip(table, shown, strict=True))
    rows = list(csv.DictReader(io.StringIO(command(*names, "--csv")[1])))
    assert [row["path"] for row in rows] == ["'=cmd().png", *shown[1:]]
    assert {(float(row["score"]), row["flagged"]) for row in rows} == {(9, "false")}


def test_files_outside_the_measured_conditions_are_marked(command, lines, flat, tmp_path):
    image = Image.open(tmp_path / flat("plain.png", 9))
    image.convert("RGBA").save("opaque.png")
    image.save("lossless.webp", lossless=True, exif=b"Exif\0\0odd")
    image.save("lossy.webp", icc_profile=b"VP8L!")
    image.save("jpeg.tif", compression="jpeg")
    image.save("pages.tif", save_all=True, append_images=[image])
    image.convert("CMYK").save("print.tif")
    image.convert("L").save("grey.png")
    Image.new("RGBA", (16, 16), (9, 9, 9, 254)).save("veiled.png")
    expected = {"plain.png": None, "opaque.png": None, "lossless.webp": None, "pages.tif": ["first-frame"]}
    expected |= {name: ["lossy"] for name in ("lossy.webp", "jpeg.tif")}
    expected |= {name: ["converted"] for name in ("print.tif", "grey.png", "veiled.png")}
    expected[flat("large.jpg", 9, (40, 16))] = ["resized", "lossy"]
    assert {name: line.get("marks") for name, line in lines(*expected).items()} == expected
    assert "3 lossy" in command(*expected)[1]


def test_memory_does_not_grow_with_the_files(command, flat, tmp_path, monkeypatch):
    first = tmp_path / flat("in/0/0.png", 9)
    for number in range(1, 3000):
        (tmp_path / f"in/{number // 600}").mkdir(exist_ok=True)
        os.link(first, tmp_path / f"in/{number // 600}/{number}.png")
    monkeypatch.setattr("advsieve.scan.commands.say", lambda text: None)
    peaks = []
    for folder in ("in/0", "in/0", "in"):
        tracemalloc.start()
        assert command(folder)[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 50 * 2400  # One path alone takes more than 50 bytes.


def test_help_imports_no_torch_and_a_scan_neither_lightning_nor_mlflow(export, flat, tmp_path):
    export(detector="advsieve.detectors.EBD")
    code = (
        "import sys; from advsieve.cli import main, parser; parser().format_help();"
        "assert not {'torch', 'numpy'} & set(sys.modules);"
        f"assert main(['scan', 'bundle', {flat('猫.png', 9)!r}]) == 0;"
        "assert not {'mlflow', 'pytorch_lightning', 'hydra'} & set(sys.modules)"
    )
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"\u732b.png" in subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment
    )


def test_recalibrating_moves_the_threshold_and_drops_the_measured_rates(command, lines, flat, tmp_path):
    clean = [flat(f"clean/{level}.png", level) for level in range(122, 221)]
    (tmp_path / "clean/broken.png").touch()
    status, _, errors = command("clean", "--export", "new", "--fpr", "0.1", name="recalibrate")
    assert status == 0
    assert "Left out clean/broken.png" in errors
    description = read_description(tmp_path / "new")
    assert (description.threshold, description.fpr) == (211, 0.1)  # The 90th of 99.
    assert not description.measured["rates"]
    assert sum(line["flagged"] for line in lines(*clean, bundle="new").values()) == 9
    status, output, _ = command(clean[0], bundle="new")
    assert status == 0
    assert "no longer hold" in output
    assert "82 of 100" in output
    assert "93 of 100" not in output
    assert read_description(tmp_path / "bundle").threshold == 200


@pytest.mark.parametrize("level", [0, 254])
def test_a_threshold_that_separates_nothing_stops_clearing_files(command, flat, tmp_path, level):
    # At 0 every clean image is flagged too, and 254 is above every attack.
    description = replace(read_description(tmp_path / "bundle"), attack_scores=[250.0] * 100)
    write_bundle(tmp_path / "bundle", description, None, None)
    assert command(*[flat("wall.png", level)] * 50, "--export", "bundle", name="recalibrate")[0] == 0
    assert command("wall.png")[0] == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--export", "new"], "at least 39 clean files"), (["--export", "in", "--fpr", "0.5"], "not a bundle")],
)
def test_a_refused_recalibration_writes_nothing(command, flat, tmp_path, options, words):
    status, _, errors = command(flat("in/one.png", 9), *options, name="recalibrate")
    assert (status, words in errors) == (2, True)
    assert len(list(tmp_path.glob("*/bundle.json"))) == 1
