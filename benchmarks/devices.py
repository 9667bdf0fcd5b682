"""Time attacks beside torchattacks and Foolbox, and training beside a plain loop, on one GPU.

The peers run as their users would run them, with torch's default of TF32 convolutions. All are judged in
float32. Without a GPU it runs on the CPU with a few small images, which shows only that it works.
"""

from dataclasses import replace

import timm
import torch
from torch.nn import functional

from advsieve.attacks import PGD, CarliniWagner, DeepFool
from advsieve.attacks.library_mended import CW
from advsieve.doctor.checks import RECIPE, TRAINING_IMAGES, Checks, train_classifier
from advsieve.models import ResNet20
from advsieve.pixels import as_float
from advsieve.rank import Rank
from benchmarks import attacks_peers as peers
from benchmarks import attacks_problems as problems
from benchmarks import attacks_race
from benchmarks.attacks import EPS, STEPS, ours
from benchmarks.attacks_race import Entrant, race
from benchmarks.common import argument_parser, print_table, timed

HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if HAS_GPU else "cpu")
SMALL_BATCHES, LARGE_BATCHES = ((256, 512), (32, 64)) if HAS_GPU else ((4,), (2,))
PHOTO_SIDE, TRAINING_STEPS = (224, 20) if HAS_GPU else (32, 2)


def pgd(title, problem, sizes):
    entrants = [ours(PGD, problem), ours(PGD, problem, precision="float32")]
    others = peers.gradient_sign("PGD", problem.model, sizes, EPS, STEPS)
    race(f"PGD on {title}", problem, [*entrants, *(each for each in others if each.name != "adv-lib")])


def deepfool(title, problem):
    entrants = [ours(DeepFool, problem, pixels="float"), ours(DeepFool, problem)]
    entrants += peers.deepfool_on_likeliest_classes(problem.model, SMALL_BATCHES, (10, DeepFool.candidates))
    race(f"DeepFool on {title}", problem, entrants)
    # torchattacks takes one image at a time, so all of them would use up the time.
    few = problem[: max(2, len(problem) // 16)]
    library = Entrant("torchattacks", peers.torchattacks.DeepFool(few.model), (len(few),))
    race(f"DeepFool on {title}", few, [ours(DeepFool, few, pixels="float"), library])


def carlini_wagner(title, problem):
    quickest = dict(peers.CW_ON_CIFAR10)
    theirs = quickest["torchattacks"]
    library = CW(problem.model, c=theirs["c"], steps=theirs["steps"], lr=theirs["rate"])
    entrants = [
        ours(CarliniWagner, problem, pixels="float"),
        ours(CarliniWagner, problem, pixels="float", precision="float32"),
        ours(CarliniWagner, problem, pixels="float", searches=3),
        peers.carlini_wagner("Foolbox", problem.model, SMALL_BATCHES, **quickest["Foolbox"]),
        Entrant("torchattacks, mended to run on a GPU", library, SMALL_BATCHES),
    ]
    race(f"Carlini-Wagner on {title}", problem, entrants)


def digits():
    """Return a ResNet20 that is trained here on the installed digits, and those unseen that it gets right."""
    rank, network = Rank(device=DEVICE), ResNet20(channels=1)
    seen, unseen = zip(*(column.split(TRAINING_IMAGES) for column in Checks(rank).digits), strict=True)
    train_classifier(network, seen, replace(RECIPE, epochs=12 if HAS_GPU else 1), rank, "32-true")
    problem = problems.Problem(network.requires_grad_(False), as_float(unseen[0]), unseen[1]).to(DEVICE)
    return problem[problem.predict(problem.images) == problem.labels]


def random_photos(count):
    """An untrained ResNet50 needs no download, and takes as long as a trained one."""
    model = timm.create_model("resnet50", zero_init_last=False).eval().requires_grad_(False).to(DEVICE)
    problem = problems.Problem(model, torch.rand(count, 3, PHOTO_SIDE, PHOTO_SIDE, device=DEVICE), None)
    return replace(problem, labels=problem.predict(problem.images))


def plain_epoch(network, optimizer, columns, batch, bfloat16):
    for images, labels in zip(*(column.split(batch) for column in columns), strict=True):
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16):
            loss = functional.cross_entropy(network(images.to(DEVICE) / 255), labels.to(DEVICE))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def training_rates(build, side, batch, precision):
    """Return the images a second of a second epoch. Ours include augmenting and making a checkpoint."""
    count = batch * TRAINING_STEPS
    columns = [torch.randint(256, (count, 3, side, side), dtype=torch.uint8), torch.randint(10, (count,))]
    recipe = replace(RECIPE, batch_size=batch, learning_rate=1e-3)
    first, second = train_classifier(build(), columns, recipe, Rank(device=DEVICE), precision)
    network = build().to(DEVICE)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9)
    for _ in range(2):
        seconds, _ = timed(lambda: plain_epoch(network, optimizer, columns, batch, precision != "32-true"))
    return f"{count / (second - first):.0f}", f"{count / seconds:.0f}"


def training():
    networks = {
        "ResNet20": (ResNet20, 32, SMALL_BATCHES[0]),
        "ResNet50": (lambda: timm.create_model("resnet50", num_classes=10), PHOTO_SIDE, LARGE_BATCHES[-1]),
    }
    print_table(
        "Training, in images a second",
        ["Network", "Side", "Batch", "Precision", "advsieve", "Plain loop"],
        [
            (name, side, batch, precision, *training_rates(build, side, batch, precision))
            for name, (build, side, batch) in networks.items()
            for precision in ("32-true", "bf16-mixed")
        ],
    )


def main():
    arguments = argument_parser(__doc__).parse_args()
    name = (
        torch.cuda.get_device_name(DEVICE) if HAS_GPU else "the CPU, as a trial: these figures mean nothing"
    )
    print(f"torch {torch.__version__} on {name}; {peers.versions('torchattacks', 'foolbox')}")
    attacks_race.ROUNDS = 3 if HAS_GPU else 1
    count = 2 * SMALL_BATCHES[-1]
    if arguments.checkpoint.exists() and (arguments.data_root / "cifar10" / "test.npz").exists():
        title, problem = "CIFAR-10", problems.cifar10(arguments, count + count // 4)
    else:
        print("There is no reference data, so digits stand in. The peers' CW settings are for CIFAR-10.")
        title, problem = "MNIST", digits()
    problem = problem[:count].to(DEVICE)
    pgd(title, problem, SMALL_BATCHES)
    deepfool(title, problem)
    carlini_wagner(title, problem)
    training()
    pgd(f"noise of {PHOTO_SIDE} pixels and ResNet50", random_photos(2 * LARGE_BATCHES[-1]), LARGE_BATCHES)


if __name__ == "__main__":
    main()
