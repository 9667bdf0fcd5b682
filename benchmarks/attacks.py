"""Time the attacks beside torchattacks, Foolbox and adv-lib, with the success and distortion of each."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from advsieve.attacks import APGD, BIM, MIM, PGD, UAP, AutoAttack, CarliniWagner, DeepFool
from advsieve.models.tuned import TunedModel
from benchmarks import attacks_peers as peers
from benchmarks import attacks_problems as problems
from benchmarks.attacks_path import path_table
from benchmarks.attacks_race import Entrant, bounded_verdict, race, verdict
from benchmarks.common import argument_parser, print_table, timed

SMALL_BATCHES = (16, 32, 64, 128)
LARGE_BATCHES = (1, 2, 4)
EPS, STEPS = 8 / 255, 10


def ours(kind, problem, **settings):
    """Enter an attack with its defaults but for `settings`. Its time includes its checks and its verdict."""
    attack, model = kind(**settings), TunedModel(problem.model)
    name = ", ".join(
        [f"advsieve {kind.__name__}", *(f"{key}={value}" for key, value in settings.items() if key != "eps")]
    )
    return Entrant(name, lambda images, labels: attack(model, images, labels).images, is_peer=False)


def gradient_sign(title, problem, sizes, kinds):
    for kind in kinds:
        entrants = [ours(kind, problem), ours(kind, problem, precision="float32")]
        entrants += peers.gradient_sign(kind.__name__, problem.model, sizes, EPS, STEPS)
        race(f"{kind.__name__} on {title}", problem, entrants)


def deepfool(title, problem, sizes, on_all_classes):
    entrants = [
        ours(DeepFool, problem, pixels="float"),
        ours(DeepFool, problem, pixels="float", precision="float32"),
        ours(DeepFool, problem),
        *peers.deepfool_on_likeliest_classes(problem.model, sizes, [DeepFool.candidates]),
    ]
    if on_all_classes:
        entrants.append(peers.deepfool_on_all_classes(problem.model, sizes))
    race(f"DeepFool on {title}", problem, entrants)


def carlini_wagner(title, problem, sizes, peer_settings):
    entrants = [
        ours(CarliniWagner, problem, pixels="float"),
        ours(CarliniWagner, problem, pixels="float", precision="float32"),
        ours(CarliniWagner, problem),
        *(peers.carlini_wagner(library, problem.model, sizes, **s) for library, s in peer_settings),
    ]
    race(f"Carlini-Wagner on {title}", problem, entrants)


def auto_pgd(title, problem, eps, steps):
    entrants = [
        ours(APGD, problem, eps=eps, pixels="float", **more) for more in ({}, {"precision": "float32"})
    ]
    for count in steps:
        entrants += peers.apgd(problem.model, (64,), eps, count)
    race(f"APGD on {title}", problem, entrants, bounded_verdict)


def autoattack(title, problem, eps):
    entrants = [ours(AutoAttack, problem, eps=eps, pixels="float", steps=steps) for steps in (10, 100)]
    entrants += peers.autoattack(problem.model, (64,), eps)
    # One robust image would take every step of the attack.
    race(
        f"AutoAttack on {title}",
        problem,
        [replace(each, warms_up=False) for each in entrants],
        bounded_verdict,
    )


def eight_bit(problem):
    entrants = [ours(DeepFool, problem), ours(CarliniWagner, problem), peers.ddn(problem.model, (64,))]
    race("8-bit examples on CIFAR-10", problem, entrants)


def universal(problem):
    fitted_on, unseen = problem[:1000], problem[1000:2000]
    model, rows = TunedModel(problem.model), []
    for precision in ("auto", "float32"):
        attack = UAP(precision=precision)
        seconds, state = timed(lambda a=attack: a.fit(model, fitted_on.images, fitted_on.labels))
        result = attack.with_state(state)(model, unseen.images, unseen.labels)
        rows.append((precision, f"{seconds:.1f}", *verdict(unseen, result.images)))
    print_table(
        f"UAP on CIFAR-10, fitted on {len(fitted_on)} images and scored on {len(unseen)} others",
        ["Precision", "Seconds to fit", "Success", "As PNG", "Median L2"],
        rows,
    )


def bfloat16_strength(problem):
    """At 8/255 every variant fools every image, so a weaker gradient shows only at smaller budgets."""
    problem = problem[:512]
    cases = [(kind, {"eps": 1 / 255}) for kind in (BIM, MIM, PGD)]
    cases.append((BIM, {"eps": 0.5 / 255, "pixels": "float"}))
    rows = []
    for kind, settings in cases:
        entrants = [ours(kind, problem, precision=p, **settings) for p in ("bfloat16", "float32")]
        rates = [verdict(problem, entrant.run(problem, None))[0] for entrant in entrants]
        rows.append((kind.__name__, f"{settings['eps'] * 255:g}/255", kind(**settings).pixels, *rates))
    print_table(
        f"Success at small budgets on CIFAR-10, {len(problem)} images",
        ["Attack", "eps", "Pixels", "bfloat16", "float32"],
        rows,
    )


def main():
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--robust-resnet20", type=Path, default=Path("advsieve-work/robust-resnet20.safetensors")
    )
    parser.add_argument("--robust-bundle", type=Path, help="an export of sieve_robust on CIFAR-10")
    cifar10, imagenet, robust = (
        cache(lambda load=load: load(arguments))
        for load in (problems.cifar10, problems.imagenet, problems.robust_resnet20)
    )
    hardened = "the adversarially trained ResNet20"
    tables = {
        "sign": lambda: gradient_sign("CIFAR-10", cifar10()[:256], SMALL_BATCHES[1:], (BIM, MIM, PGD)),
        "path": lambda: path_table("ResNet20's input gradient", cifar10()),
        "bfloat16": lambda: bfloat16_strength(cifar10()),
        "deepfool": lambda: deepfool("CIFAR-10", cifar10()[:256], SMALL_BATCHES[:3], on_all_classes=True),
        "cw": lambda: carlini_wagner("CIFAR-10", cifar10()[:256], SMALL_BATCHES[1:3], peers.CW_ON_CIFAR10),
        "8-bit": lambda: eight_bit(cifar10()[:128]),
        "uap": lambda: universal(cifar10()),
        "apgd": lambda: auto_pgd("ResNet20", cifar10()[:64], EPS, (10, 100)),
        "autoattack": lambda: autoattack("ResNet20", cifar10()[:64], EPS),
        "robust-apgd": lambda: auto_pgd(hardened, robust()[:64], problems.ROBUST_EPS, [100]),
        "robust-autoattack": lambda: autoattack(hardened, robust()[:16], problems.ROBUST_EPS),
        "convnext-apgd": lambda: auto_pgd(
            "the adversarially trained ConvNeXt", problems.robust_convnext(arguments)[:32], 2 / 255, [100]
        ),
        "imagenet-sign": lambda: gradient_sign("ImageNet", imagenet()[:4], LARGE_BATCHES[1:], (BIM,)),
        # The peers that try every class would take 1,000 backward passes a step.
        "imagenet-deepfool": lambda: deepfool("ImageNet", imagenet()[:12], (1, 2), on_all_classes=False),
        "imagenet-cw": lambda: carlini_wagner("ImageNet", imagenet()[:6], (3,), peers.CW_ON_IMAGENET),
    }
    parser.add_argument("--table", choices=tables, action="append", help="run only this; may be repeated")
    arguments = parser.parse_args()
    if not arguments.robust_bundle and not arguments.table:
        del tables["convnext-apgd"]
    libraries = peers.versions("torchattacks", "foolbox", "adv-lib", "pyautoattack")
    print(f"torch {torch.__version__} on {torch.get_num_threads()} threads; {libraries}")
    for name in arguments.table or tables:
        tables[name]()


if __name__ == "__main__":
    main()
