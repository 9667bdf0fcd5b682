"""Where a bundle may be written: over nothing of the user's, and hiding behind no older bundle."""

import tempfile
from pathlib import Path

from advsieve.errors import InputError, require

MANIFEST = "bundle.json"
DETECTOR_WEIGHTS, TARGET_WEIGHTS, PROBE = "detector.safetensors", "target.safetensors", "probe.safetensors"
TARGET_FILE = "target.model"
"""A whole model, from `torch.export` or TorchScript. It is the one file of a bundle that can hold code."""
TENSOR_FILES = (DETECTOR_WEIGHTS, TARGET_WEIGHTS, PROBE, TARGET_FILE)
STAGING = ".export-"


def is_bundle(folder: Path) -> bool:
    """Say whether `folder` has a manifest that advsieve wrote, whole or not."""
    return (folder / MANIFEST).is_file() and b'"advsieve"' in (folder / MANIFEST).read_bytes()


def inner_bundles(folder: Path) -> list[Path]:
    """Return the bundles directly inside `folder`, as a sweep writes them."""
    found = (path.parent for path in folder.glob(f"*/{MANIFEST}"))
    return sorted(path for path in found if not path.name.startswith(STAGING) and is_bundle(path))


def check_destination(folder: Path) -> None:
    """Refuse a place where a bundle would destroy anything but an earlier one, or would lie inside one."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    require(nearest.is_dir(), f"Cannot export to {folder}, as {nearest} is a file. Choose another folder.")
    outer = next(filter(is_bundle, folder.resolve().parents), None)
    require(
        outer is None,
        f"Cannot export to {folder}: it lies inside the bundle {outer}, which would stay in use. A sweep "
        "writes a numbered folder for each job. Remove that bundle, or choose another folder.",
    )
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Cannot export to {folder}, as {nearest} is not writable. Choose another folder."
        ) from error
    require(
        not inner_bundles(folder),
        f"Cannot export to {folder}: it holds the bundles of a sweep. Choose a new or empty folder.",
    )
    names = {path.name for path in folder.glob("*") if not path.name.startswith((STAGING, ".DS_Store"))}
    require(
        not names or (is_bundle(folder) and names <= {MANIFEST, *TENSOR_FILES}),
        f"Cannot export to {folder}: it holds files that are not a bundle. Choose a new or empty folder.",
    )


def check_sweep_destination(folder: Path, jobs: int) -> None:
    """Refuse a folder in which bundles of a longer sweep would pass for those of this one's `jobs`."""
    check_destination(folder / "0")
    left = [path.name for path in inner_bundles(folder) if path.name.isdecimal() and int(path.name) >= jobs]
    require(
        not left,
        f"Cannot export to {folder}: an earlier sweep's bundles {', '.join(left)} would stay beside the new "
        "ones. Remove them, or choose another folder.",
    )
