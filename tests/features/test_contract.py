"""What every image function promises: any layout, any batch, any thread count, and clear refusals."""

import subprocess
import sys
from functools import partial

import numba
import numpy as np
import pytest
import torch

from advsieve import features
from advsieve.errors import InputError
from advsieve.features.kernels import kernel, run_in_chunks
from advsieve.features.local_equalization import _equalize_kernel
from advsieve.features.shannon import _entropy_kernel
from advsieve.pixels import as_float

CASES = {
    "entropy": (features.entropy, torch.float64),
    "entropy_difference": (features.entropy_difference, torch.float64),
    "reduce_bit_depth": (partial(features.reduce_bit_depth, bit_depth=3), torch.float32),
    "local": (partial(features.local_histogram_equalize, window=5), torch.uint8),
    "global": (features.global_histogram_equalize, torch.uint8),
    "tiled": (partial(features.tiled_histogram_equalize, window=16), torch.uint8),
    "high_pass": (partial(features.high_pass, cutoff=2), torch.float32),
}
FUNCTIONS = {name: function for name, (function, _) in CASES.items()}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
both_forms = pytest.mark.parametrize("convert", [torch.clone, as_float], ids=["uint8", "float"])


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def views_of(images):
    read_only = images.numpy().copy()
    read_only.flags.writeable = False
    return [
        images.contiguous(memory_format=torch.channels_last),
        images[::2, :, 1::2, ::3],
        images[:1].expand(3, -1, -1, -1),
        images[:, :1, :1, :1],
        torch.from_numpy(read_only),
    ]


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@both_forms
@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize(("function", "dtype"), CASES.values(), ids=CASES)
def test_shape_and_dtype_of_the_result_and_an_untouched_input(function, dtype, count, convert):
    images = convert(noise(count, 3, 6, 9))
    result = function(images)
    assert result.dtype == dtype
    assert result.shape == ((count,) if dtype == torch.float64 else images.shape)
    assert torch.equal(images, convert(noise(count, 3, 6, 9)))


@both_forms
@every_function
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_strides_change_nothing_and_compile_nothing(function, convert):
    images = convert(noise(4, 3, 10, 12))
    function(images)
    compiled = _entropy_kernel.compiled.signatures + _equalize_kernel.compiled.signatures
    for view in views_of(images):
        packed = view.clone(memory_format=torch.contiguous_format)
        torch.testing.assert_close(function(view), function(packed))
    assert _entropy_kernel.compiled.signatures + _equalize_kernel.compiled.signatures == compiled


@every_function
def test_images_may_require_gradients(function):
    images = as_float(noise(2, 3, 8, 8))
    assert torch.equal(function(images.clone().requires_grad_()), function(images))


@both_forms
@pytest.mark.parametrize("name", ["entropy", "entropy_difference", "local", "global", "tiled"])
def test_results_do_not_depend_on_batch_or_threads(name, convert, set_threads):
    function, images = FUNCTIONS[name], convert(noise(50, 3, 128, 128))
    set_threads(1)
    one_by_one = torch.cat([function(image) for image in images.split(1)])
    for threads in (1, 3):
        set_threads(threads)
        assert torch.equal(function(images), one_by_one)


@both_forms
@every_function
@pytest.mark.gpu
def test_results_stay_on_the_gpu(function, convert):
    images = convert(noise(4, 3, 10, 12))
    torch.testing.assert_close(function(images.cuda()), function(images).cuda())


@every_function
@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((1, 3, 4, 4), np.uint8), "torch tensor"),
        (torch.zeros(3, 4, 4), "N x C x H x W"),
        (torch.zeros(1, 3, 0, 4), "N x C x H x W"),
        (torch.zeros(1, 3, 4, 4, dtype=torch.int64), "uint8"),
        (torch.full((1, 3, 4, 4), 255.0), "divide by 255"),
        (torch.full((1, 3, 4, 4), torch.nan), "nan"),
    ],
)
def test_bad_images_are_refused(function, images, message):
    with pytest.raises(InputError, match=message):
        function(images)


@pytest.mark.parametrize(
    ("name", "setting", "values"),
    [
        ("entropy_difference", "bit_depth", [0, 8, 6.5, True, "seven"]),
        ("reduce_bit_depth", "bit_depth", [0, 8, None]),
        ("local", "window", [0, -3, 2.5, None]),
        ("tiled", "window", [0, 2.5]),
        ("tiled", "clip_limit", [0, -1, float("nan")]),
        ("high_pass", "cutoff", [0, -1, float("inf"), float("nan"), True]),
        ("high_pass", "filter", ["box", None]),
    ],
)
def test_bad_settings_are_refused_by_name(name, setting, values):
    for value in values:
        with pytest.raises(InputError, match=setting):
            FUNCTIONS[name](noise(1, 1, 4, 4), **{setting: value})


def test_settings_may_be_numpys_numbers():
    images = noise(1, 1, 8, 8)
    for name, setting, value in (("local", "window", np.int64(3)), ("high_pass", "cutoff", np.float32(1.5))):
        assert torch.equal(*(FUNCTIONS[name](images, **{setting: each}) for each in (value, value.item())))


def test_an_error_on_a_worker_thread_reaches_the_caller(set_threads):
    def work(source, out):
        raise MemoryError

    set_threads(2)
    with pytest.raises(MemoryError):
        run_in_chunks(work, np.zeros((4, 1)), np.zeros((4, 1)), chunk_values=1)


def test_a_kernel_that_cannot_be_cached_still_runs():
    without_a_file = eval("lambda x: x + 1")
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(without_a_file)
    assert kernel(without_a_file)(1) == 2


FRESH_PROCESS = """
import multiprocessing, sys, torch
from advsieve import features
from advsieve.features.local_equalization import _equalize_kernel
from advsieve.features.shannon import _entropy_kernel

def score(seed):
    torch.set_num_threads(2)
    images = torch.rand(40, 3, 128, 128, generator=torch.Generator().manual_seed(seed))
    return features.entropy_difference(features.local_histogram_equalize(images, 5)).tolist()

if __name__ == "__main__":
    assert not {"cv2", "numba", "skimage"} & set(sys.modules)
    assert not _entropy_kernel.compiled.signatures + _equalize_kernel.compiled.signatures
    expected = score(0)
    assert _entropy_kernel.compiled.stats.cache_hits and _equalize_kernel.compiled.stats.cache_hits
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        assert pool.map(score, [0]) == [expected]
"""


def test_a_fresh_process_imports_lightly_reuses_the_cache_and_starts_quiet_workers(tmp_path):
    features.entropy_difference(features.local_histogram_equalize(noise(1, 1, 4, 4)))
    script = tmp_path / "fresh.py"
    script.write_text(FRESH_PROCESS)
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")
