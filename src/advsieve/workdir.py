"""The one folder that advsieve writes to, and the leases that show who is at work in it."""

import fcntl
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from advsieve.errors import InputError

DEFAULT_WORKDIR = "advsieve-work"


def absolute(place: object) -> Path:
    # Unlike pathlib's, this leaves the `~` of an unknown user as it is.
    return Path(os.path.expanduser(str(place))).absolute()  # noqa: PTH111


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def check_flock(folder: Path) -> None:
    """Without `flock`, filelock would go on with marker files, which outlive a killed process."""
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise InputError(
                f"The file system of {folder.parent} cannot lock files ({error.strerror}). Choose another "
                "workdir, or have it mounted with locking: `flock` on Lustre, and no `nolock` on NFS."
            ) from error


@dataclass(frozen=True)
class Workdir:
    """All locks are the operating system's, so they end with their process, however that ends."""

    path: Path

    @classmethod
    def at(cls, place: object) -> "Workdir":
        return cls(absolute(place))

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def mlflow(self) -> Path:
        return self.path / "mlflow"

    @property
    def locks(self) -> Path:
        return self.path / "locks"

    def lock(self, name: str) -> BaseFileLock:
        self.locks.mkdir(parents=True, exist_ok=True)
        check_flock(self.locks)
        return FileLock(self.locks / f"{name}.lock")

    @contextmanager
    def lease(self, prefix: str) -> Iterator[str]:
        """Show that this process is at work. The lease is left to be found dead unless `settle` is called."""
        name = f"{prefix}-{uuid.uuid4().hex}"
        held = self.lock(name)
        with self.lock("leases"):
            held.acquire()
            (self.locks / f"{name}.lease").touch()
        try:
            yield name
        finally:
            held.release()

    def settle(self, lease: str) -> None:
        for suffix in ("lease", "lock"):
            (self.locks / f"{lease}.{suffix}").unlink(missing_ok=True)

    def leases(self, prefix: str = "") -> dict[str, bool]:
        """Return whether the holder of each lease is alive."""
        return {path.stem: self.is_locked(path.stem) for path in self.locks.glob(f"{prefix}*.lease")}

    def is_locked(self, name: str) -> bool:
        try:
            with self.lock(name).acquire(blocking=False):
                return False
        except Timeout:
            return True
