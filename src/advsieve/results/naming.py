"""Short names that still tell rows apart."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from advsieve.results.pooling import PROTOCOL, Row, group_by
from advsieve.results.settings import METHOD, NORM, family_of, setting_number

PIXELS = {"uint8": "8-bit pixels", "float": "float pixels"}
PRINTED = {
    **{name: name.upper() for name in ("fgsm", "bim", "pgd", "mim", "apgd", "cw", "uap", "jpeg")},
    **{name: name.upper() for name in ("ebd", "sid", "esrm", "cpr", "beyond", "mnist", "svhn", "cnn")},
    "autoattack": "AutoAttack",
    "cw_carlini": "CW (Carlini's settings)",
    "cw_least_likely": "CW (least likely)",
    "cw_next": "CW (next class)",
    "deepfool": "DeepFool",
    "deepfool_paper": "DeepFool (paper's settings)",
    "difgsm": "DI-FGSM",
    "jpeg_aware": "JPEG-aware",
    "low_frequency": "Low-frequency",
    "onepixel": "One-pixel",
    "pgd_l2": "PGD-L2",
    "sparsefool": "SparseFool",
    "square": "Square",
    "disagreement": "Disagreement",
    "ebd_deflection": "EBD (deflection)",
    "ebd_median": "EBD (median)",
    "ebd_non_local": "EBD (non-local means)",
    "ebd_purifier": "EBD (purifier)",
    "espam": "ESPAM",
    "fadetector": "FADetector",
    "feature_squeezing": "Feature squeezing",
    "high_pass_resnet": "High-pass ResNet",
    "lhe_paper": "LHE-ResNet (paper's settings)",
    "lhe_resnet": "LHE-ResNet",
    "magnet": "MagNet",
    "mahalanobis": "Mahalanobis",
    "max_softmax": "Max softmax",
    "multilid": "multiLID",
    "sieve": "Sieve",
    "sieve_blind": "Sieve (blind)",
    "sieve_robust": "Sieve (robust)",
    "spectral": "Spectral",
    "trapdoor": "Trapdoor",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "imagenet": "ImageNet",
    "mnist_sample": "MNIST sample",
    "tiny_imagenet": "Tiny ImageNet",
    "inception_resnet_v2": "Inception-ResNet-v2",
    **{f"resnet{depth}": f"ResNet-{depth}" for depth in ("20", "50", "152", "152v2")},
    **{f"vgg{depth}": f"VGG-{depth}" for depth in (16, 19)},
    "bit_depth": "bit depth",
}
"""How papers print the shipped choices. Any other name is printed as it is typed."""
# With more differences than this, a name lists only those from the most common settings.
LISTED_IN_FULL = 2


def display(text: str) -> str:
    """Return `text` with each shipped name as a paper prints it. The values of settings stay as typed."""
    return re.sub(r"(?<![^\s(])\w+(?=\.?$|[\s,;:=)])", lambda word: PRINTED.get(word[0], word[0]), text)


def natural(text: str) -> tuple[object, ...]:
    """Return a key that sorts the numbers within names by size: `window=9` before `window=15`."""
    parts = re.split(r"(\d*\.?\d+(?:/[1-9]\d*)?)", text)
    return tuple(setting_number(part) if place % 2 else part for place, part in enumerate(parts))


class Names:
    """Names each choice, followed by the settings in which it differs from its namesakes among `rows`."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.unusual = cache(self.find_unusual)
        self.of = cache(self.name)

    def find_unusual(self, family: str) -> dict[str | None, dict[str, str | None]]:
        """Return, for each choice, the keys that vary, each with a value that goes without saying."""
        unusual = {}
        for choice, rows in group_by(self.rows, lambda row: row.settings.get(family)).items():
            variants = [dict(each) for each in dict.fromkeys(row.identity(family) for row in rows)]
            keys = sorted({key for variant in variants for key in variant} - {f"{family}.eps"})
            counts = {key: Counter(variant.get(key) for variant in variants) for key in keys}
            varying = {key: count.most_common(1)[0][0] for key, count in counts.items() if len(count) > 1}
            unusual[choice] = varying if len(varying) > LISTED_IN_FULL else dict.fromkeys(varying)
        return unusual

    def name(self, row: Row, family: str, with_eps: bool = True) -> str:
        choice = row.settings.get(family)
        eps = row.settings.get(f"{family}.eps", "null")
        words = [choice or "", eps] if with_eps and eps != "null" else [choice or ""]
        for key, usual in self.unusual(family)[choice].items():
            if row.settings.get(key) != usual:
                words.append(f"{key.partition('.')[2]}={row.settings.get(key, 'unset')}")
        return " ".join(words)

    def attack(self, row: Row, *, with_eps: bool = True) -> str:
        name = self.of(row, "attack", with_eps)
        if METHOD in row.settings and " method=" not in name:
            name += f" method={row.settings[METHOD]}"
        if row.settings.get(NORM) == "l2" and " norm=" not in name:
            name += " norm=l2"
        if row.settings["source_model"] != row.settings["model"]:
            name += f" from {self.of(row, 'source_model')}"
        return name

    def fit(self, row: Row) -> str:
        """Return the attacks that the detector was fitted on."""
        if "fit_attack" not in row.settings:
            return "its own attacks" if row.is_set("detector.crafts_attacks") else "no attacks"
        if row.settings["fit_model"] == row.settings["model"]:
            return self.of(row, "fit_attack")
        return f"{self.of(row, 'fit_attack')} against {self.of(row, 'fit_model')}"

    def detector(self, row: Row) -> str:
        name = self.of(row, "detector")
        return f"{name}, fitted on {self.fit(row)}" if row.is_fitted_elsewhere else name


def asked_rate(row: Row) -> str:
    """Return the false-positive rate that the threshold was calibrated to, as in `2.5%`."""
    return f"{(setting_number(row.settings['fpr']) or 0) * 100:g}%"


def protocol_titles(groups: Sequence[Row], without: Sequence[str] = ()) -> list[str]:
    """Return a title for each row's protocol, with whatever more it takes to tell them apart."""

    def title(row: Row) -> str:
        settings = row.settings
        parts = {
            "dataset": settings["dataset"],
            "model": settings["model"],
            "pixels": PIXELS[settings["pixels"]],
            "upload": f"saved as {settings['upload']}" if "upload" in settings else "",
            "fpr": f"{asked_rate(row)} false positives",
            "calibrate_on": "threshold from the training split"
            if settings["calibrate_on"] == "train"
            else "",
            "report_on": "validation images" if settings["report_on"] == "validation" else "",
        }
        return ", ".join(text for key, text in parts.items() if text and key not in without)

    titles, namesakes = [], group_by(groups, title)
    for row in groups:
        others = namesakes[title(row)]
        differing = [
            f"{key}={value}"
            for key, value in row.identity(*PROTOCOL, without=without)
            if any(other.settings.get(key) != value for other in others)
        ]
        titles.append(", ".join([title(row), *differing]))
    return titles


def protocol_differences(rows: Sequence[Row], without: Sequence[str]) -> list[list[str]]:
    """Return, for each row, the parts of its protocol's title that not all rows share."""
    firsts = {row.identity(*PROTOCOL, without=without): row for row in rows}
    titles = [title.split(", ") for title in protocol_titles(list(firsts.values()), without)]
    own = [[part for part in title if not all(part in other for other in titles)] for title in titles]
    by_protocol = dict(zip(firsts, own, strict=True))
    return [by_protocol[row.identity(*PROTOCOL, without=without)] for row in rows]


def settings_text(row: Row, family: str) -> str:
    return " ".join(
        f"{key.partition('.')[2]}={value}"
        for key, value in row.settings.items()
        if family_of(key) == family and key not in (family, f"{family}.class")
    )
