"""The other libraries' attacks as entrants. Install them from peers.txt and put them on PYTHONPATH."""

import sys
import types
from functools import partial
from importlib import import_module
from importlib.metadata import version

import foolbox
import torchattacks

from benchmarks.attacks_race import Entrant

# The quickest settings found to reach a median L2 of 0.095, searched for on the benchmark's own images.
CW_ON_CIFAR10 = (
    ("adv-lib", {"searches": 2, "steps": 25, "c": 0.003, "rate": 0.003}),
    ("Foolbox", {"searches": 2, "steps": 25, "c": 0.003, "rate": 0.003}),
    ("torchattacks", {"searches": 1, "steps": 60, "c": 0.007, "rate": 0.002}),
)
CW_ON_IMAGENET = (
    ("Foolbox", {"searches": 2, "steps": 25, "c": 0.005, "rate": 0.001}),
    ("torchattacks", {"searches": 1, "steps": 50, "c": 0.05, "rate": 0.001}),
)


def adv_lib():
    """Import it only when it runs: it is not in the project's own environment."""
    sys.modules.setdefault("visdom", types.ModuleType("visdom"))  # It needs that only to plot.
    return import_module("adv_lib.attacks")


def versions(*names):
    return ", ".join(f"{name} {version(name)}" for name in names)


def from_foolbox(model, attack, **arguments):
    # `run` is the attack without the clipping and the extra forward pass that a call adds.
    return partial(
        attack.run,
        foolbox.PyTorchModel(model, bounds=(0, 1), device=next(model.parameters()).device),
        **arguments,
    )


def gradient_sign(name, model, sizes, eps, steps):
    """Return BIM, MIM or PGD, with our default step."""
    step, random = (2.5 * eps / steps, True) if name == "PGD" else (eps / steps, False)
    their_name, foolbox_attack = {
        "BIM": ("BIM", foolbox.attacks.LinfBasicIterativeAttack),
        "MIM": ("MIFGSM", foolbox.attacks.LinfMomentumIterativeFastGradientMethod),
        "PGD": ("PGD", foolbox.attacks.LinfPGD),
    }[name]
    crafts = {
        "torchattacks": getattr(torchattacks, their_name)(model, eps=eps, alpha=step, steps=steps),
        "Foolbox": from_foolbox(model, foolbox_attack(abs_stepsize=step, steps=steps), epsilon=eps),
    }
    if name != "MIM":  # adv-lib has none.
        crafts["adv-lib"] = lambda images, labels: adv_lib().pgd_linf(
            model, images, labels, eps, steps=steps, random_init=random, absolute_step_size=step
        )
    return [Entrant(library, craft, sizes) for library, craft in crafts.items()]


def deepfool_on_likeliest_classes(model, sizes, counts):
    attacks = {count: foolbox.attacks.L2DeepFoolAttack(candidates=count) for count in counts}
    return [Entrant(f"Foolbox, {n} candidates", from_foolbox(model, a), sizes) for n, a in attacks.items()]


def deepfool_on_all_classes(model, sizes):
    return Entrant("adv-lib", partial(adv_lib().df, model, steps=50), sizes)


def carlini_wagner(library, model, sizes, *, searches, steps, c, rate):
    if library == "torchattacks":
        assert searches == 1, "torchattacks has no search over c"
        craft = torchattacks.CW(model, c=c, steps=steps, lr=rate)
    elif library == "Foolbox":
        craft = from_foolbox(model, foolbox.attacks.L2CarliniWagnerAttack(searches, steps, rate, 0, c))
    else:
        settings = {"binary_search_steps": searches, "max_iterations": steps, "initial_const": c}
        craft = partial(adv_lib().carlini_wagner_l2, model, learning_rate=rate, **settings)
    return Entrant(f"{library}, {searches} x {steps} steps, c {c:g}, rate {rate:g}", craft, sizes)


def ddn(model, sizes):
    return Entrant("adv-lib, 8-bit DDN, 100 steps", partial(adv_lib().ddn, model), sizes)


def apgd(model, sizes, eps, steps):
    authors = import_module("pyautoattack.autopgd_base").APGDAttack(
        model, n_iter=steps, eps=eps, device="cpu"
    )
    return [
        Entrant(f"torchattacks, {steps} steps", torchattacks.APGD(model, eps=eps, steps=steps), sizes),
        Entrant(f"pyautoattack, {steps} steps", authors.perturb, sizes),
    ]


def autoattack(model, sizes, eps):
    authors = import_module("pyautoattack").AutoAttack(model, eps=eps, seed=0)
    return [
        Entrant("torchattacks, 10 steps", torchattacks.AutoAttack(model, eps=eps, seed=0), sizes),
        Entrant("pyautoattack, 100 steps", lambda *batch: authors.run_standard_evaluation(*batch)[0], sizes),
    ]
