"""How CPU kernels are compiled, and spread over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar, cast

import torch
from numpy.typing import NDArray
from torch import Tensor

from advsieve.pixels import as_uint8, check_images

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class Kernel:
    """Stands for a Numba function until it is used, since most commands have no need to import Numba."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    @cached_property
    def compiled(self) -> Any:
        import numba

        # NumPy's error model drops the test for division by zero, which would stop loops from vectorising.
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
        try:
            return numba.njit(cache=True, **options)(self.__wrapped__)
        except RuntimeError:  # No folder to cache in is writable, as in a read-only container.
            return numba.njit(**options)(self.__wrapped__)

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks of an object that another kernel calls."""
        return self.compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, to run without the GIL, and keep the machine code on disk."""
    return cast(Function, Kernel(function))


def as_array(images: Tensor) -> Array:
    """Return a writable C-ordered array, since Numba would compile anew for any other kind."""
    return images.contiguous().numpy(force=True)


def run_in_chunks(work: Callable[[Array, Array], None], source: Array, out: Array, chunk_values: int) -> None:
    """Call `work` on matching chunks of `source` and `out`, on as many threads as torch may use.

    A chunk holds about `chunk_values` values of `source`, which should be enough to repay a thread's start.
    """
    if not len(source):
        return
    step = max(1, chunk_values // source[0].size)
    starts = range(0, len(source), step)
    threads = min(torch.get_num_threads(), len(starts))

    def run(start: int) -> None:
        work(source[start : start + step], out[start : start + step])

    if threads == 1:
        for start in starts:
            run(start)
        return
    # Numba's own threading layers clash with torch's OpenMP, or with fork. A pool that ends with the call
    # leaves no threads for a child process to inherit.
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run, starts))


def map_planes(work: Callable[[Array, Array], None], images: Tensor, chunk_values: int) -> Tensor:
    """Return the uint8 images that `work(planes, out)` fills in, from stacks of single uint8 channels."""
    check_images(images)
    planes = as_array(as_uint8(images.detach())).reshape(-1, *images.shape[2:])
    out = torch.empty(images.shape, dtype=torch.uint8, device="cpu")
    run_in_chunks(work, planes, out.numpy().reshape(planes.shape), chunk_values)
    return out.to(images.device)
