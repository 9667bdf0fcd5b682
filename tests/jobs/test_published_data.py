"""Labels from a table or from Parquet files, through a job."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

NAMES = ["=zero", "$one$", *(f"digit {number}" for number in range(2, 10))]


@pytest.fixture
def job(reference, tmp_path):
    (weights,) = reference.workdir.glob("cache/targets/*/*weights.safetensors")
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    (tmp_path / "data").mkdir()
    data = (
        "dataset=folder",
        f"dataset.path={tmp_path / 'data'}",
        f"dataset.classes={tmp_path / 'classes.txt'}",
    )
    model = (f"model.checkpoint={weights}", "model.mean=0.1307", "model.std=0.3081")
    return (*data, *model, "attack=fgsm", "attack.eps=0.3", "samples.fit=20")


def test_a_table_and_parquet_agree_name_their_classes_and_key_their_labels(bench, job, digits, tmp_path):
    with np.load(digits / "test.npz") as arrays:
        images, labels, folder = arrays["x"][:130, ..., 0], arrays["y"][:130], tmp_path / "data"
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file, "PNG")
    pd.DataFrame({"image": [file.getvalue() for file in files], "label": labels}).to_parquet(
        folder / "a.parquet"
    )
    from_parquet, scores = bench.run(*job), bench.scores()
    expected = [NAMES[label].replace("=", "'=") for label in labels[from_parquet["evaluation_indices"]]]
    assert scores["label_name"].tolist() == expected
    example = json.loads((bench.folder() / "report.json").read_text())["example"]
    assert example["names"] == [NAMES[example["label"]], NAMES[example["predicted"]]]

    (folder / "a.parquet").unlink()
    table = pd.DataFrame({"id": [f"{row:03}" for row in range(130)], "label": labels + 1})
    for name, file in zip(table["id"], files, strict=True):
        (folder / f"{name}.png").write_bytes(file.getvalue())
    table.to_csv(folder / "labels.csv", index=False)
    assert bench.status(*job) == 2
    from_table = bench.run(*job, "dataset.first_label=1")
    assert from_table["rates"] == from_parquet["rates"]

    table.loc[:9, "label"] = table["label"] % 10 + 1
    table.to_csv(folder / "labels.csv", index=False)
    relabelled = bench.run(*job, "dataset.first_label=1")
    assert relabelled["clean_accuracy"] < from_table["clean_accuracy"]
    assert relabelled["settings"]["dataset.labels"] != from_table["settings"]["dataset.labels"]
