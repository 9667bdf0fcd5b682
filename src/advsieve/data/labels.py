"""From the labels and split names that published files use to class indices and splits."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, TypeVar
from unicodedata import normalize

from advsieve.errors import require

Split = Literal["train", "test"]
Found = TypeVar("Found")

SPLITS: tuple[Split, Split] = ("train", "test")
SPLIT_FOLDERS: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "test": ("val", "validation", "valid", "test", "testing"),
}
SPLIT_NAMES = {name for names in SPLIT_FOLDERS.values() for name in names}


def split_word(name: str) -> str:
    """Return the split in a name such as `trainLabels.csv` or `data/test-00000.parquet`, or ''."""
    words = (word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name))
    return next((word for word in words if word in SPLIT_NAMES), "")


def by_split(found: Mapping[str, Found]) -> dict[Split, Found]:
    """Choose among what was `found` under each `split_word`. What names no split counts as unseen."""
    splits: dict[Split, Found] = {}
    for split, words in SPLIT_FOLDERS.items():
        present = [word for word in words if word in found] + (
            [""] if split == "test" and "" in found else []
        )
        if present:
            splits[split] = found[present[0]]
    return splits


def are_numbers(labels: Collection[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]{1,18}", label) for label in labels)


def names_for(labels: Collection[str], first: int | None) -> list[str]:
    """Return the classes of data that brings nothing but its `labels`."""
    if not are_numbers(labels):
        names, spellings = sorted(set(labels)), dict[str, str]()
        for name in names:
            other = spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
            require(
                other == name,
                f"The labels {other} and {name} may be one class. Spell it in one way, or list both in "
                "dataset.classes.",
            )
        return names
    if first is None:
        return sorted(set(labels), key=int)
    return [str(number) for number in range(first, min(max(map(int, labels)), 2**20) + 1)]


def class_indices(
    labels: Sequence[str], names: Sequence[str], first: int | None, origin: object
) -> list[int]:
    """Take `labels` for class names, or else for numbers that count from `first`, if that is known."""
    index_of, distinct = {name: index for index, name in enumerate(names)}, set(labels)
    is_numeric = are_numbers(distinct)
    if not is_numeric or (first is None and distinct <= index_of.keys()):
        unknown = sorted(distinct - index_of.keys())
        require(
            not unknown,
            f"{origin} has labels that name no class: {', '.join(unknown[:3])}. Use the class's number, or "
            f"its name: {', '.join(names[:3])} and so on.",
        )
        return [index_of[label] for label in labels]
    low, high = min(map(int, distinct)), max(map(int, distinct))
    require(
        first is not None or low <= 0,
        f"The labels in {origin} run from {low} to {high}, with no 0, so they may start at 1. If they do, "
        "set dataset.first_label=1, and if not, dataset.first_label=0.",
    )
    first = first or 0
    require(
        first <= low and high < first + len(names),
        f"The labels in {origin} run from {low} to {high}, but the {len(names)} classes are {first} to "
        f"{first + len(names) - 1}. Check dataset.first_label, and leave out images that have no label.",
    )
    return [int(label) - first for label in labels]
