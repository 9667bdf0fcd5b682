"""Models and data as they are published: do they give the same answers, and how long do they take?"""

import io
import shutil
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from PIL import Image
from safetensors.torch import load_file

from advsieve.attacks import FGSM, PGD
from advsieve.config import app
from advsieve.config.locations import CONF
from advsieve.data import CIFAR10, folder_dataset
from advsieve.engine.plan import make_plan
from advsieve.engine.stages.targets import with_weights
from advsieve.models import ResNet20, from_file
from advsieve.models.target import Target
from advsieve.models.tuned import TunedModel
from advsieve.rows import batches
from benchmarks.common import argument_parser, cifar10_test, print_table

HUB_MODELS = ("microsoft/resnet-50", "google/vit-base-patch16-224")
CLOSE_CALL = 0.5
"""The gap between the two highest logits below which an image is classified again."""


def processor_time(function, *arguments):
    """Return the seconds of processor time that one call took, and what it returned."""
    start = time.process_time()
    value = function(*arguments)
    return time.process_time() - start, value


@torch.no_grad()
def agreement(name, photos):
    from transformers import pipeline

    overrides = ["dataset=imagenet", f"dataset.path={photos}", "model=huggingface", f"model.name={name}"]
    app.register()
    with initialize_config_dir(str(CONF), version_base="1.3"):
        plan = make_plan(OmegaConf.to_container(compose("config", overrides), resolve=True), {})
    target = with_weights(plan.model.design, plan.model.origin, keeps_head=True)
    files, classify = plan.data.files("test"), pipeline("image-classification", name, device="cpu")
    split = plan.data.open("test", files, plan.model.preprocessing)

    def ours(rows):
        parts = [target(split.images[part] / 255).float() for part in rows.split(4)]
        top = torch.cat(parts).topk(2)
        return [classify.model.config.id2label[int(each)] for each in top.indices[:, 0]], -top.values.diff()[
            :, 0
        ]

    def theirs(rows):
        found = classify([str(files[row]) for row in rows], top_k=2, batch_size=4)
        scores = torch.tensor([[each["score"] for each in pair] for pair in found])
        return [pair[0]["label"] for pair in found], -scores.log().diff()[:, 0]

    answers, redone = [], []
    for side in (ours, theirs):
        # bfloat16 is several times as fast. Where its rounding could decide, float32 has the last word.
        with torch.autocast("cpu", torch.bfloat16):
            labels, margins = side(torch.arange(len(files)))
        close = (margins < CLOSE_CALL).nonzero()[:, 0]
        answers.append(dict(enumerate(labels)) | dict(zip(close.tolist(), side(close)[0], strict=True)))
        redone.append(len(close))
    return name, f"{len(answers[0].items() & answers[1].items())} of {len(files)}", max(redone)


def hub(options, folder):
    for name in HUB_MODELS:
        header = ["model", "same top class", "repeated in float32"]
        print_table("Beside the transformers pipeline", header, [agreement(name, options.imagenet)])


def files(options, folder):
    images, labels = cifar10_test(options.data_root)
    network = ResNet20().eval()
    network.load_state_dict(load_file(options.checkpoint))
    torch.export.save(torch.export.export(network, (torch.zeros(1, 3, 32, 32),)), folder / "net.pt2")
    torch.jit.script(network).save(folder / "net.pt")
    forms = {
        "module": network,
        "torch.export": from_file(folder / "net.pt2"),
        "TorchScript": from_file(folder / "net.pt"),
    }
    rows = []
    for name, form in forms.items():
        model = TunedModel(Target(form, CIFAR10.mean, CIFAR10.std))
        short, _ = processor_time(model.logits, images[:1000])
        long, logits = processor_time(model.logits, images)
        right = logits.argmax(1) == labels
        attacked = images[right][:200], labels[right][:200]
        worked = [
            int(kind(eps=1 / 255, precision="float32")(model, *attacked).success.sum())
            for kind in (FGSM, PGD)
        ]
        rows.append([name, f"{right.float().mean():.2%}", *worked, f"{short:.1f} s", f"{long:.1f} s"])
    header = ["ResNet20 as", "accuracy", "FGSM of 200", "PGD of 200", "1,000 images", "10,000 images"]
    print_table("Whole models, attacked at 1/255", header, rows)


def read_whole(folder):
    dataset = folder_dataset(name="folder", data_root=folder, path=folder)
    split = dataset.open("test", dataset.files("test"), dataset.preprocessing())
    return sum(map(len, batches(split.images, 256)))


def layouts(options, folder):
    images, labels = cifar10_test(options.data_root)
    encoded = [io.BytesIO() for _ in images]
    for image, file in zip(images, encoded, strict=True):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(file, "PNG", compress_level=1)
    whole = pd.DataFrame({"image": [file.getvalue() for file in encoded], "label": labels})
    rows = {name: [name] for name in ("class folders", "a table", "Parquet")}
    for count in (1000, 10_000):
        table = whole[:count]
        for name, row in rows.items():
            (root := folder / "data").mkdir()
            if name == "Parquet":
                table.to_parquet(root / "test.parquet", row_group_size=100)
            else:
                for number, content, label in table.itertuples():
                    place = root / ("images" if name == "a table" else str(label))
                    place.mkdir(exist_ok=True)
                    (place / f"{number}.png").write_bytes(content)
            if name == "a table":
                table["label"].to_csv(root / "labels.csv", index_label="id")
            seconds, read = processor_time(read_whole, root)
            assert read == count
            row.append(f"{seconds:.2f} s")
            shutil.rmtree(root)
    print_table(
        "Listing, labelling and decoding CIFAR-10's PNG files", ["layout", "1,000", "10,000"], rows.values()
    )


def main():
    parts = {part.__name__: part for part in (hub, files, layouts)}
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only or parts:
            parts[name](options, Path(folder))


if __name__ == "__main__":
    main()
