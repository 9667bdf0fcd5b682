"""Finding the files in a folder, in a fixed order and without what operating systems leave there."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from advsieve.data.content import is_image

LITTER = (".", "__MACOSX")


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


def visible_files(folder: Path) -> Iterator[str]:
    """Yield the files in `folder` that are not hidden. A folder that cannot be read is an error."""

    def refuse(error: OSError) -> None:
        raise error

    return walk(str(folder), refuse)


def image_files(folder: Path) -> list[Path]:
    """Return the images in `folder` at any depth, known by their name or by their content."""
    return [Path(path) for path in visible_files(folder) if is_image(path)]


def holds_images(folder: Path) -> bool:
    """Say whether there is an image in `folder` at any depth."""
    return any(map(is_image, visible_files(folder)))


def subfolders(folder: Path) -> list[Path]:
    """Return the folders directly in `folder` that are not hidden, by name."""
    return sorted(child for child in folder.iterdir() if child.is_dir() and not child.name.startswith(LITTER))
