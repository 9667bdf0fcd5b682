"""Forward and backward passes a second, as a share of what the machine's matrix product reaches."""

import statistics
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from advsieve.attacks import BIM
from advsieve.memory import batch_size
from advsieve.models.tuned import TunedModel
from advsieve.models.variants import response
from benchmarks.common import print_table, timed

ROUNDS = 9
STEPS = 10


def peak_rate(dtype, side=2048):
    """Return the best operations a second that a large matrix product reaches."""
    matrix = torch.randn(side, side).to(dtype)
    # As a 1 x 1 convolution too: that takes oneDNN's kernels, which can beat the BLAS library's.
    pixels = matrix.view(1, side, 1, side).permute(0, 3, 1, 2)
    products = partial(torch.mm, matrix, matrix), partial(torch.conv2d, pixels, matrix[..., None, None])
    return 2 * side**3 / min(timed(product)[0] for product in products for _ in range(2 * ROUNDS))


def path_table(title, problem):
    batch = problem[: batch_size(problem.images)]
    images, tuned = batch.images, TunedModel(batch.model)
    with FlopCounterMode(display=False) as counter:
        response(batch.model, images)
    peaks = {"float32": peak_rate(torch.float32), "bfloat16": peak_rate(torch.bfloat16)}

    runs = [("Unchanged model", "float32", 1, partial(response, batch.model, images))]
    for precision in peaks:
        attack = BIM(steps=STEPS, precision=precision)
        runs += [
            ("Tuned path", precision, 1, partial(response, partial(tuned, precision=precision), images)),
            ("Whole BIM call", precision, STEPS, partial(attack, tuned, images, batch.labels)),
        ]
    first, *rounds = ([timed(run)[0] for *_, run in runs] for _ in range(1 + ROUNDS))
    rows = []
    for (name, precision, passes, _), start, *seconds in zip(runs, first, *rounds, strict=True):
        batches = passes / statistics.median(seconds)
        rate = batches * counter.get_total_flops()
        shown = f"{batches * len(images):,.0f}", f"{rate / 1e9:.0f}", f"{rate / peaks[precision]:.0%}"
        rows.append((name, precision, *shown, f"{start:.1f}"))
    peak_text = " and ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in peaks.items())
    print_table(
        f"{title}, with a peak of {peak_text}",
        ["Path", "Precision", "Gradients/s", "GFLOP/s", "Share of peak", "First call, s"],
        rows,
    )
