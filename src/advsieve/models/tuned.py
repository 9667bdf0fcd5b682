"""The one fast path to a classifier, shared by all attacks and detectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

import torch
from torch import Tensor, nn

from advsieve.arithmetic import exact
from advsieve.errors import InputError, require
from advsieve.memory import ROW_MULTIPLE, batch_size
from advsieve.models.fusion import FusedNetwork
from advsieve.models.outputs import as_logits
from advsieve.models.variants import (
    Arithmetic,
    Network,
    Precision,
    agrees,
    bfloat16_pays,
    fastest_faithful,
    frozen_copy,
    needs_padding,
    pad_rows,
    response,
)
from advsieve.pixels import as_float, check_layout
from advsieve.randomness import own_generators


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Work exactly and with gradients on, and hand torch's random state back afterwards."""
    with torch.inference_mode(False), torch.enable_grad(), exact(device), own_generators(device):
        yield


@dataclass(frozen=True)
class Runner:
    """Runs `network` on a copy of a batch, which shields it from in-place preprocessing."""

    network: Network
    pads_short_batches: bool = True

    def __call__(self, images: Tensor) -> Tensor:
        as_it_is = 0 < len(images) < ROW_MULTIPLE and not self.pads_short_batches
        batch = images.clone(memory_format=torch.contiguous_format) if as_it_is else pad_rows(images)
        if batch.requires_grad:
            # A channels-last gradient would break callers that `.view` it, as torchattacks does.
            batch.register_hook(lambda gradient: gradient.contiguous())
        logits = as_logits(self.network(batch))
        require(len(logits) == len(batch), "The model must return one row of logits for each image.")
        return logits[: len(images)]


@dataclass
class Probe:
    """Two fixed noise images of one size, and what has been learnt from them about the model."""

    images: Tensor
    logits: Tensor
    expected: tuple[Tensor, Tensor] | None = None
    differentiable: bool = False
    runners: dict[Precision | Arithmetic, Runner] = field(default_factory=dict)

    def skips_idle_rows(self, arithmetic: Arithmetic) -> bool:
        """Say whether a backward pass costs nothing for the images whose logits get no gradient."""
        return isinstance(self.runners[arithmetic].network, FusedNetwork)


class TunedModel:
    """A frozen snapshot of any classifier of [0, 1] images. The caller's module is never touched.

    Calling it takes the fast, differentiable path, which is built on first use. `logits` takes the plain one.
    """

    def __init__(self, model: nn.Module) -> None:
        require(isinstance(model, nn.Module), f"model must be a torch.nn.Module, not {type(model).__name__}.")
        tensors = chain(model.parameters(), model.buffers())
        self.device = next((tensor.device for tensor in tensors), torch.device("cpu"))
        with isolated(self.device):
            self.module = frozen_copy(model).float()
        self._bfloat16_pays = bfloat16_pays(self.module, self.device)
        self._probes: dict[torch.Size, Probe] = {}

    def __getstate__(self) -> dict[str, object]:
        # Weights that are laid out for oneDNN cannot be copied, so a copy builds its fast path anew.
        return vars(self) | {"_probes": {}}

    def __call__(self, images: Tensor, precision: Precision | Arithmetic = "float32") -> Tensor:
        """Return float32 logits for one batch of float images on `device`, differentiable in the images.

        With a `precision` of `mixed`, the logits are float32's, and the gradient is bfloat16 where that pays.
        """
        if images.requires_grad:
            self._check_gradient(images)
        with exact(self.device):
            return self._runner(self.probe(images), precision)(images)

    def logits(self, images: Tensor) -> Tensor:
        """Return the unchanged float32 model's logits for any number of images, on their device."""
        check_layout(images)
        wants_gradient = images.requires_grad and torch.is_grad_enabled()
        with torch.set_grad_enabled(wants_gradient), exact(self.device):
            parts = images.split(batch_size(images, self.device))
            logits = [Runner(self.module)(as_float(part.to(self.device))) for part in parts]
            return torch.cat(logits).to(images.device)

    def probe(self, images: Tensor) -> Probe:
        """Return the probe for images of this size. It is not made from them, so no batch sways a choice."""
        shape = images.shape[1:]
        if shape not in self._probes:
            with isolated(self.device):
                noise = torch.rand((2, *shape), generator=torch.Generator().manual_seed(0)).to(self.device)
                try:
                    probe = Probe(noise, self.logits(noise))
                except torch.OutOfMemoryError:
                    raise
                except (RuntimeError, AssertionError) as error:
                    raise InputError(
                        f"The model fails on images of shape {tuple(shape)}: {error} "
                        "Check their channels and size."
                    ) from error
                self._check_repeatable(probe)
            self._probes[shape] = probe
        return self._probes[shape]

    def _check_repeatable(self, probe: Probe) -> None:
        """Where an answer is not the image's alone, chance passes for attacks that worked."""

        def repeats(images: Tensor) -> bool:
            return agrees(self.logits(images)[:2].nan_to_num(0, 0, 0), probe.logits.nan_to_num(0, 0, 0), 1e-3)

        if not repeats(torch.cat([probe.images, probe.images.square() / 4])):
            raise InputError(
                "The model's answer for an image depends on the others in its batch. Let its batch norm use "
                "running statistics in eval mode."
                if repeats(probe.images)
                else "The model answers differently each time, even in eval mode, so chance would pass for "
                "attacks that worked. Look for dropout or noise that stays on, as in a functional dropout "
                "without training=self.training."
            )

    def _expected(self, probe: Probe) -> tuple[Tensor, Tensor]:
        if probe.expected is None:
            with isolated(self.device):
                try:
                    probe.expected = response(self.module, probe.images)
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError:  # It ran without gradients, so it is they that fail: NumPy inside, say.
                    probe.expected = probe.logits, torch.zeros_like(probe.images)
        return probe.expected

    def _check_gradient(self, images: Tensor) -> None:
        probe = self.probe(images)
        if probe.differentiable:
            return
        try:
            # Noise can switch off all of a healthy model's ReLUs, so the real images get a say.
            probe.differentiable = bool(
                self._expected(probe)[1].any() or response(self.module, images)[1].any()
            )
        except torch.OutOfMemoryError:
            raise
        except RuntimeError:
            probe.differentiable = False
        require(
            probe.differentiable,
            "The model gives no gradient with respect to its input. Remove any detach, no_grad, rounding or "
            "NumPy step from its forward pass, or use an attack that needs none, such as Square.",
        )

    def _runner(self, probe: Probe, precision: Precision | Arithmetic) -> Runner:
        if precision not in probe.runners:
            if precision in ("auto", "mixed") and not self._bfloat16_pays:
                probe.runners[precision] = self._runner(probe, "float32")
            elif precision == "auto":
                probe.runners[precision] = self._runner(probe, "bfloat16")
            else:
                with isolated(self.device):
                    probe.runners[precision] = self._build_runner(probe, precision)
        return probe.runners[precision]

    def _build_runner(self, probe: Probe, arithmetic: Arithmetic) -> Runner:
        variant = fastest_faithful(self.module, probe.images, self._expected(probe), arithmetic)
        if variant is None:
            return Runner(self.module) if arithmetic == "float32" else self._runner(probe, "float32")
        # Only for large images does padding cost enough to be worth testing whether it can go.
        if batch_size(probe.images) > 2 * ROW_MULTIPLE or needs_padding(variant, probe.images):
            return Runner(variant)
        if isinstance(variant, FusedNetwork):
            variant.least_rows = 1
        return Runner(variant, pads_short_batches=False)


def tune(model: nn.Module | TunedModel) -> TunedModel:
    """Return `model` as a `TunedModel`, building one only if it is not one yet."""
    return model if isinstance(model, TunedModel) else TunedModel(model)
