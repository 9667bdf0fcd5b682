"""Each command from start to exit, and the same work through Python."""

import statistics
import tempfile
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
from PIL import Image

import advsieve
from advsieve.data.imagenet import ImageNet
from advsieve.data.images import to_pillow
from advsieve.data.listing import image_files
from advsieve.models.design import TargetDesign
from advsieve.spec import ObjectSpec
from advsieve.tracking.store import Store
from advsieve.workdir import Workdir
from benchmarks.commands import command, run
from benchmarks.common import argument_parser, cifar10_test, print_table, timed

# Scoring takes as long whatever sieve has learnt, so its fit is cut short.
QUICK_SIEVE = [
    *("detector=sieve", "detector.examples=100", "controls=none"),
    *("samples.fit=50", "samples.calibration=40", "samples.evaluation=20"),
]


def write_layouts(images, labels, folder):
    """Write the same PNGs to class folders, to a flat folder with a table, and to a Parquet file."""
    names, contents = [f"{number}.png" for number in range(len(images))], []
    for place in ("table", "parquet", *(f"classes/{label}" for label in range(10))):
        (folder / place).mkdir(parents=True)
    for name, image, label in zip(names, images, labels.tolist(), strict=True):
        to_pillow(image).save(path := folder / "table" / name)
        (folder / "classes" / f"{label}" / name).hardlink_to(path)
        contents.append(path.read_bytes())
    pd.DataFrame({"file": names, "label": labels}).to_csv(folder / "table" / "labels.csv", index=False)
    pd.DataFrame({"image": contents, "label": labels}).to_parquet(folder / "parquet" / "test.parquet")


def write_photos(options, folder):
    folder.mkdir()
    for number, path in enumerate(image_files(options.imagenet)[: options.photos]):
        Image.open(path).convert("RGB").resize((4000, 3000)).save(folder / f"{number}.jpg")
    return folder


def jobs(options, images, labels, folder):
    """Yield the seconds of FGSM and EBD with a trained ResNet20, by the way that the job comes in."""
    job = ["dataset=folder", "model=resnet20", f"model.checkpoint={options.checkpoint}", "attack=fgsm"]
    for name, layout, *more in (
        ("from class folders, in a new work directory", "classes"),
        ("the same again", "classes"),
        ("the same through JPEG files", "classes", "upload.format=jpeg"),
        ("from a table of labels", "table", "split_seed=1"),
        ("from Parquet", "parquet", "split_seed=2"),
    ):
        yield f"`run` {name}", run(folder / "work", *job, f"dataset.path={folder / layout}", *more).seconds
    spec = ObjectSpec("advsieve.models.ResNet20", {})
    model = TargetDesign(spec, ImageNet.mean, ImageNet.std).load(options.checkpoint)
    yield "`advsieve.evaluate`", timed(lambda: advsieve.evaluate(model, (images, labels), "fgsm"))[0]
    yield "`advsieve.fit`", timed(lambda: advsieve.fit("ebd", model, images, labels, attack="fgsm"))[0]
    for name in ("report", "cache"):
        yield f"`{name}`", command(name, "--workdir", folder / "work")


def scans(options, images, labels, folder):
    """Yield the seconds of each use of a sieve's bundle, whose target is timm's ResNet18."""
    data, work, bundle = folder / "classes", folder / "work", folder / "bundle"
    job = ["dataset=folder", f"dataset.path={data}", "model.training.epochs=1", "attack=fgsm"]
    exported = run(work, *job, *QUICK_SIEVE, f"export={bundle}").results[0]["job"]["mlflow_model"]
    one = folder / "table" / "0.png"
    yield "`scan` of one file", statistics.median(command("scan", bundle, one) for _ in range(3))
    yield "`scan`", command("scan", bundle, data)
    pictures = folder / "pictures"
    seconds = command("scan", bundle, data, "--explain", pictures)
    yield f"`scan --explain`, which flags {len(list(pictures.iterdir()))}", seconds
    photos = write_photos(options, folder / "photos")
    yield f"`scan` of {options.photos} JPEGs of 4000 x 3000", command("scan", bundle, photos)
    yield "`recalibrate`", command("recalibrate", bundle, data, "--export", folder / "other")
    seconds, detector = timed(lambda: advsieve.load_detector(bundle))
    yield "`load_detector`", seconds
    yield "`score`", timed(lambda: detector.score(images))[0]
    mlflow.set_tracking_uri(Store(Workdir(work)).uri)
    model = mlflow.pyfunc.load_model(exported)
    yield "MLflow's `predict`", timed(lambda: model.predict(images.numpy()))[0]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (jobs, scans)}
    parser = argument_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--images", type=int, default=1000, help="of CIFAR-10")
    parser.add_argument("--photos", type=int, default=20, help="that are scaled up to 12 million pixels")
    options = parser.parse_args()
    images, labels = (each[: options.images] for each in cifar10_test(options.data_root))
    with tempfile.TemporaryDirectory() as temporary:
        write_layouts(images, labels, Path(temporary))
        for name in options.tables:
            times = tables[name](options, images, labels, Path(temporary))
            rows = ([case, f"{seconds:.2f}"] for case, seconds in times)
            print_table(f"{name.capitalize()}, on {options.images:,} PNGs of 32 x 32", ["", "seconds"], rows)
