"""A bundle's files: written whole or not at all, and checked when they are read."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from advsieve.bundle.description import Description
from advsieve.bundle.destination import MANIFEST, STAGING, TENSOR_FILES, check_destination, inner_bundles
from advsieve.bundle.migration import from_format_1
from advsieve.errors import InputError, require

FORMAT = 2
DESCRIPTION = TypeAdapter(Description)


def checksum(description: Any, folder: Path) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in TENSOR_FILES:
        if (folder / name).exists():
            with (folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # safetensors takes neither tied weights nor other memory layouts, and its own files are private.
    plain = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    path.write_bytes(safetensors.torch.save(plain))


def write_manifest(folder: Path, description: Description) -> None:
    """Call this last, as its checksum covers the tensors in `folder`."""
    content = DESCRIPTION.dump_python(description, mode="json")
    header = {"format": FORMAT, "advsieve": version("advsieve"), "sha256": checksum(content, folder)}
    (folder / MANIFEST).write_text(json.dumps(header | {"description": content}, indent=1))


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a place to write a whole bundle, and then move it to `folder`. A failure leaves that intact."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # The folder itself stays: it may be a mount point, or the current one.
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as temporary:
        staged = Path(temporary)
        yield staged
        for name in (MANIFEST, *TENSOR_FILES):
            if (staged / name).exists():
                (staged / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)


def copy_bundle(source: Path, destination: Path) -> None:
    """Copy the bundle in `source`, and no other file that lies there."""
    read_description(source)
    with staging(destination) as staged:
        for name in (MANIFEST, *TENSOR_FILES):
            if (source / name).exists():
                shutil.copyfile(source / name, staged / name)


def read_description(folder: Path) -> Description:
    """Return the description of the bundle in `folder`, of any format, once its checksum is confirmed."""
    if not (folder / MANIFEST).is_file():
        inner = inner_bundles(folder)
        remedy = f"Give one of the bundles inside it, such as {inner[0]}." if inner else None
        raise InputError(
            f"{folder} is not a bundle: it has no {MANIFEST}. "
            f"{remedy or 'Give a folder that `run export=DIR` wrote.'}"
        )
    damaged = f"The bundle {folder} is damaged or incomplete. Copy or export it again."
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        require(
            manifest["format"] <= FORMAT,
            f"The bundle {folder} has format {manifest['format']}, and this advsieve reads up to {FORMAT}. "
            "Upgrade advsieve.",
        )
        content = manifest["description"]
        require(manifest["sha256"] == checksum(content, folder), damaged)
        return DESCRIPTION.validate_python(from_format_1(content) if manifest["format"] == 1 else content)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, ValidationError) as error:
        raise InputError(damaged) from error
