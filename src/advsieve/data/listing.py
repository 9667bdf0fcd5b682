"""Finding the files in a folder, in a fixed order and without what operating systems leave there."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

SUFFIXES = (".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
LITTER = (".", "__MACOSX")


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def walk(folder: str, on_error: Callable[[OSError], None], litter: tuple[str, ...] = LITTER) -> Iterator[str]:
    """Yield the files at any depth, but for names that start like `litter`. Links are followed, not loops."""
    above: dict[str, frozenset[str]] = {folder: frozenset()}
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        route, real = above.pop(parent), os.path.realpath(parent)
        if real in route:
            folders.clear()
            continue
        # Text and not `Path`s, which cost as much as decoding a small image.
        prefix, route = os.path.join(parent, ""), route | {real}  # noqa: PTH118
        folders[:] = sorted(name for name in folders if not name.startswith(litter))
        above |= {prefix + name: route for name in folders}
        names.sort()
        yield from (prefix + name for name in names if not name.startswith(litter))


def image_files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    return [Path(path) for path in walk(str(folder), refuse) if is_image_name(path)]


def subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith(LITTER))
