"""For a flagged file, the signal behind the flag and a picture of where it is."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from advsieve.arithmetic import exact
from advsieve.data.images import to_pillow
from advsieve.detectors import Detector
from advsieve.errors import require
from advsieve.pixels import as_float, as_uint8
from advsieve.scan.verdicts import Finding, Scored

PANEL, CAPTION, LONGEST_NAME = 256, 18, 60


def score_gradient(detector: Detector, images: Tensor) -> Tensor | None:
    with torch.enable_grad(), exact(detector.device):
        floats = as_float(images).requires_grad_()
        scores = detector.smooth_score(floats)
        if not scores.requires_grad:
            return None
        return torch.autograd.grad(scores.sum(), floats, materialize_grads=True)[0]


def signal_and_map(detector: Detector, image: Tensor) -> tuple[str, Tensor | None]:
    """Return the name of what is behind the score of `image`, and a map C x H x W of it in any range."""
    images, name = image[None].to(detector.device), type(detector).__name__
    if callable(explain := getattr(detector, "explain", None)):
        explanation = explain(images)
        return explanation.strongest[0], explanation.heat[:1]
    with torch.no_grad(), exact(detector.device):
        view = detector.view(images)
    if view is not None:
        return f"{name}: the map that it reads", view[0]
    gradient = score_gradient(detector, images)
    if gradient is None or not gradient.any():
        return f"{name}: its score, which has no map", None
    return f"{name}: the gradient of its score", gradient[0].abs().sum(0, keepdim=True)


def heat_map(values: Tensor) -> Image.Image:
    values = values.detach().float().cpu().nan_to_num()
    values = values - values.min()
    image = to_pillow(as_uint8(values / values.max().clamp(min=1e-30)))
    return ImageOps.colorize(image, "black", "yellow", "red") if image.mode == "L" else image


def drawing(pixels: Tensor, values: Tensor | None, caption: str) -> Image.Image:
    """Return the model's input beside the map. They are not overlaid, as a map may be a spectrum."""
    panels = [to_pillow(pixels)] if values is None else [to_pillow(pixels), heat_map(values)]
    zoom = -(-PANEL // max(panels[0].size))
    width, height = (zoom * side for side in panels[0].size)
    sheet = Image.new("RGB", (len(panels) * width, height + CAPTION), "white")
    for place, panel in enumerate(panels):
        sheet.paste(panel.resize((width, height), Image.Resampling.NEAREST), (place * width, 0))
    ImageDraw.Draw(sheet).text((4, height + 3), caption, "black")
    return sheet


@dataclass
class Explainer:
    """Draws what `detector` sees in each flagged file into `folder`, which must be new or empty."""

    detector: Detector
    folder: Path
    drawn: int = 0

    def __post_init__(self) -> None:
        require(
            not self.folder.exists() or (self.folder.is_dir() and not any(self.folder.iterdir())),
            f"--explain needs a new or empty folder, which {self.folder} is not. Choose another.",
        )
        self.folder.mkdir(parents=True, exist_ok=True)

    def explained(self, finding: Finding) -> Finding:
        """Return `finding`, with its signal and picture if it is flagged."""
        if not (isinstance(finding, Scored) and finding.flagged):
            return finding
        reading = finding.decisive
        signal, values = signal_and_map(self.detector, reading.pixels)
        self.drawn += 1
        # An uploader chose the name, so only its plain characters are used. The number keeps it unique.
        name = re.sub(r"[^A-Za-z0-9]+", "-", Path(finding.path).stem).strip("-")[:LONGEST_NAME]
        picture = self.folder / f"{self.drawn:04}-{name or 'image'}.png"
        caption = f"{signal}. Score {reading.score:.4g}, threshold {reading.threshold:.4g}"
        with picture.open("xb") as file:
            drawing(reading.pixels, values, caption).save(file, "PNG")
        return replace(finding, signal=signal, picture=picture)
