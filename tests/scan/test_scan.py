"""`advsieve scan` and `advsieve recalibrate`, with a detector whose scores are known."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import binom

from advsieve.bundle import read_description
from advsieve.data.kinds import PLAIN, Kind
from advsieve.detectors import Detector


class TopRow(Detector):
    def measure(self, images):
        return images[:, :, 0].double().mean((1, 2))


class Viewed(TopRow):
    def view(self, images):
        return (torch.arange(16) == 0).view(1, 1, 16, 1).expand(len(images), 3, 16, 16) * 7.0 - 3


class Explained(Viewed):
    def explain(self, images):
        return SimpleNamespace(strongest=["glare"] * len(images), heat=self.view(images)[:, 0] > 0)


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
    assert "no images" in errors


@pytest.mark.parametrize("weak", [{"caught": 3}, {"caught": 49}, {"pixels": "float"}])
def test_a_bundle_without_evidence_on_8_bit_pixels_clears_nothing(
    command, lines, export, flat, measured, weak
):
    export(measured(**weak))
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
    (tmp_path / "in/notes.txt").write_text("stray")
    found = lines("in", flat("upload", 220))
    expected = {f"in/{n:03}.PNG": (n % 250, n % 250 > 200) for n in range(300)}
    expected |= {"in/pipe.png": None, "upload": (220, True)}
    assert list(found) == list(expected)
    for name in ("007.PNG", "100.PNG", "280.PNG", "pipe.png"):
        assert found.pop(f"in/{name}").keys() == {"verdict", "error"}
        del expected[f"in/{name}"]
    assert {name: (line["score"], line["flagged"]) for name, line in found.items()} == expected
    assert "Flagged 49 of 297 scored; 4 could not be read; skipped 1 " in command("in")[1]


def test_a_leading_dot_hides_no_image(lines, flat):
    hidden = flat("in/.deep/.x.png", 9)
    assert list(lines("in")) == [hidden]


@pytest.mark.parametrize("count", [1, 40, 400])
def test_the_summary_gives_chance_and_the_measured_rates(command, flat, measured, count):
    summary = command(*[flat("dim.png", 9)] * count, "--json")[2]
    about, most = re.search(r"about ([\d.]+), and seldom more than (\d+)", summary).groups()
    assert (float(about), int(most)) == (
        pytest.approx(count / 40),
        binom.ppf(0.975, count, measured().false_positives.high),
    )
    assert "brightness against glare" in summary
    assert re.search(r"93.0% \(93 of 100; .*\) of attacks and 3.0% \(3 of 100; ", summary)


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
    expected[flat("large.jpg", 9, (40, 16))] = ["resized", "lossy", "cropped"]
    assert {name: line.get("marks") for name, line in lines(*expected).items()} == expected
    assert "3 lossy" in command(*expected)[1]


def test_memory_does_not_grow_with_the_files(command, flat, tmp_path, monkeypatch):
    first = tmp_path / flat("in/0/0.png", 9)
    for number in range(1, 3000):
        (tmp_path / f"in/{number // 600}").mkdir(exist_ok=True)
        os.link(first, tmp_path / f"in/{number // 600}/{number}.png")
    monkeypatch.setattr("advsieve.reporting.terminal.say", lambda text: None)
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
def test_a_threshold_that_separates_nothing_stops_clearing_files(command, export, measured, flat, level):
    # At 0 every clean image is flagged too, and 254 is above every attack.
    export(replace(measured(), attack_scores=[250.0] * 100))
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


def verdicts(found):
    return {name: line["verdict"] for name, line in found.items()}


def grey(level, size=(16, 16)):
    return Image.new("RGB", size, (level,) * 3)


def test_only_a_measured_kind_is_cleared(command, lines, flat):
    names = [flat("large.png", 9, (128, 128)), flat("small.png", 9, (8, 8)), flat("twice.png", 9, (32, 32))]
    names += [flat(f"lossy.{suffix}", 9) for suffix in ("jpg", "webp", "avif", "heic", "gif")]
    grey(9).convert("CMYK").save("print.tif")
    grey(9).save("keyed.png", transparency=(9, 9, 9))
    grey(9).save("second.png", save_all=True, append_images=[grey(250)])
    names += ["print.tif", "keyed.png", "second.png"]
    assert verdicts(lines(*names)) == dict.fromkeys(names, "inconclusive")
    assert {command(flat("plain.png", 9), name)[0] for name in names} == {5}
    assert command(flat("bright.jpg", 250, (128, 128)))[0] == 3


def test_each_kind_has_its_own_threshold_and_measurement(command, lines, export, measured):
    jpeg = [Kind("larger", "jpeg", quality) for quality in (75, 90)]
    export(measured(), measured(jpeg[0], 50, caught=20), measured(jpeg[1], 100, caught=77))
    expected = {
        (95, 90): ("not flagged", 100),
        (90, 110): ("flagged", 100),
        (89, 40): ("inconclusive", 50),
        (75, 90): ("flagged", 50),
        (74, 90): ("inconclusive", 200),
    }
    for quality, level in expected:
        grey(level, (40, 40)).save(f"{quality}.jpg", quality=quality)
    found = lines(*(f"{quality}.jpg" for quality, _ in expected))
    assert [(line["verdict"], line["threshold"]) for line in found.values()] == list(expected.values())
    assert "under half" in found["89.jpg"]["reason"]
    status, output, _ = command("95.jpg")
    assert status == 0
    assert re.search(r"1 as JPEG 90, shrunk over 2x: threshold 100, .*77 of 100", output)
    assert "93 of 100" not in output


def test_whatever_is_or_may_be_an_image_gets_a_row(command, lines, flat, tmp_path):
    images = [flat(f"in/a.{suffix}", 250) for suffix in ("gif", "avif", "heic", "ppm", "tga", "jp2", "ico")]
    images += [flat("in/upload", 250), flat("in/._b.png", 250), flat("in/__MACOSX/c.png", 250)]
    for disguise in ("in/.DS_Store", "in/Thumbs.db", "in/notes.txt"):
        grey(250).save(disguise, "PNG")
        images.append(disguise)
    doubtful = {"a.svg": b"<!-- " + b" " * 99_999 + b"--><svg/>", "a.pdf": b"%PDF-1.4", "a.zip": b"PK\3\4"}
    doubtful |= {
        "a.eps": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n",
        "empty.png": b"",
        "raw": b"\0\1",
    }
    plain = {
        "._a.png": b"\0\5\x16\7\0",
        ".DS_Store": b"\0\0\0\1Bud1",
        "labels.csv": "a,猫\r\n".encode(),
        "lock": b"",
    }
    (tmp_path / "in/more").mkdir()
    for name, content in (doubtful | plain).items():
        (tmp_path / "in/more" / name).write_bytes(content)
    expected = dict.fromkeys(images, "flagged") | {f"in/more/{name}": "unreadable" for name in doubtful}
    assert verdicts(lines("in")) == expected
    assert "skipped 4 system or text files" in command("in")[1]


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_an_exif_rotation_hides_no_attack(lines, export, measured, suffix):
    export(measured(threshold=100), detector=f"{__name__}:TopRow")
    exif, pixels = Image.Exif(), np.zeros((16, 16, 3), np.uint8)
    exif[0x0112], pixels[0] = 6, 250
    Image.fromarray(pixels).save(f"stored.{suffix}", exif=exif)
    Image.fromarray(np.rot90(pixels)).save(f"upright.{suffix}", exif=exif)
    grey(9).save(f"clean.{suffix}", exif=exif)
    found = lines(*(f"{name}.{suffix}" for name in ("stored", "upright", "clean"))).values()
    assert [(line["verdict"], line["score"], line.get("reading"), line["marks"]) for line in found] == [
        ("flagged", 250, "not rotated", ["rotated"]),
        ("flagged", 250, None, ["rotated"]),
        ("not flagged", 9, None, ["rotated"]),
    ]


def test_a_file_of_the_input_size_is_scored_with_and_without_the_crop(lines, export, measured, flat):
    for name, (frame, centre) in {"centre.png": (0, 250), "frame.png": (250, 0)}.items():
        image = grey(frame)
        image.paste(grey(centre, (12, 12)), (2, 2))
        image.save(name)
    export(measured(threshold=150), resize=32)
    assert lines("centre.png")["centre.png"]["score"] == 250
    assert verdicts(lines(flat("dim.png", 9))) == {"dim.png": "inconclusive"}
    export(measured(threshold=100), measured(Kind("resized"), 100), resize=32)
    found = lines("frame.png", "dim.png")
    assert verdicts(found) == {"frame.png": "flagged", "dim.png": "not flagged"}
    assert (found["frame.png"]["reading"], found["frame.png"]["score"]) == ("not resized", 250 * 112 / 256)


def test_doubts_are_shown_as_text(command, export, flat):
    export(doubts=["The class order\x1b may be wrong."])
    assert r"Doubt: The class order\x1b may be wrong." in command(flat("dim.png", 9), "--csv")[2]


def test_recalibrating_goes_by_kind(command, lines, export, measured, flat, tmp_path):
    export(measured(), measured(Kind("larger"), 100), measured(Kind("resized"), 150))
    for level in range(1, 20):
        flat(f"clean/{level}.png", 100 + level, (40, 40))
        grey(level).save(f"clean/{level}.jpg", quality=100 - level % 2)
    flat("clean/alone.png", 255, (20, 20))
    flat("clean/other.png", 9, (20, 20))
    status, output, _ = command("clean", "--export", "new", "--fpr", "0.05", name="recalibrate")
    assert (status, "1 files were not used" in output) == (0, True)
    kinds = {each.kind: (each.threshold, each.can_clear) for each in read_description(tmp_path / "new").kinds}
    # The 380th of 399 stored scores, and the highest of 19 new ones.
    assert kinds == {
        PLAIN: (190, True),
        Kind("resized"): (140, True),
        Kind("larger"): (119, True),
        Kind("input", "jpeg", 99): (19, False),
    }
    assert verdicts(lines("clean/2.jpg", bundle="new")) == {"clean/2.jpg": "inconclusive"}


@pytest.mark.parametrize(
    ("detector", "signal"), [("TopRow", "gradient"), ("Viewed", "map that it reads"), ("Explained", "glare")]
)
def test_a_flag_is_explained_with_a_picture_of_where(
    command, export, measured, flat, tmp_path, detector, signal
):
    export(measured(), detector=f"{__name__}:{detector}")
    names = [flat("a/x.png", 250), flat("b/x.png", 251), flat("-..\x1b.png", 252), flat("dim.png", 9)]
    _, output, _ = command(".", "--json", "--explain", "why")
    found = {line["path"][2:]: line for line in map(json.loads, output.splitlines())}
    pictures = {found[name]["picture"] for name in names[:3]}
    assert pictures == {f"why/{path.name}" for path in (tmp_path / "why").iterdir()}
    assert sorted(pictures) == ["why/0001-image.png", "why/0002-x.png", "why/0003-x.png"]
    assert signal in found["a/x.png"]["signal"]
    assert "signal" not in found["dim.png"]
    assert not any(name.startswith("why") for name in found)
    heat = np.asarray(Image.open("why/0002-x.png"))[:256:16, 256::16].any(2)
    assert heat[0].all()
    assert not heat[1:].any()
    status, _, errors = command("a", "--explain", "b")
    assert (status, "new or empty" in errors) == (2, True)


def test_lossy_webp_is_never_cleared_as_its_quality_is_unknown(lines, export, measured, flat):
    export(measured(), measured(Kind("input", "webp")))
    assert verdicts(lines(flat("dim.webp", 9), flat("bright.webp", 250))) == {
        "dim.webp": "inconclusive",
        "bright.webp": "flagged",
    }
