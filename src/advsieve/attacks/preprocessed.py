"""A classifier as an upload meets it: behind its resize and crop."""

from torch import Tensor, nn

from advsieve.data.images import Preprocessing
from advsieve.features.jpeg import with_gradient_of
from advsieve.features.resaving import through_pillow
from advsieve.features.resizing import resize_and_crop
from advsieve.models.tuned import Probe, TunedModel, tune
from advsieve.models.variants import Arithmetic, Precision
from advsieve.pixels import as_float


class BehindPreprocessing(TunedModel):
    """`model` for images of any size, which any attack can be given in its place.

    The model sees exactly the 8-bit pixels that `preprocessing` makes of an image. Only the gradient
    passes over their rounding.
    """

    def __init__(self, model: nn.Module | TunedModel, preprocessing: Preprocessing) -> None:
        self.model, self.preprocessing = tune(model), preprocessing
        self.device = self.model.device

    def __call__(self, images: Tensor, precision: Precision | Arithmetic = "float32") -> Tensor:
        return self.model(self.inputs(images), precision)

    def logits(self, images: Tensor) -> Tensor:
        return self.model.logits(self.inputs(images))

    def probe(self, images: Tensor) -> Probe:
        return self.model.probe(self.inputs(images[:0]))

    def inputs(self, images: Tensor) -> Tensor:
        """Return what the model is given for `images`."""
        images = as_float(images)
        smooth = resize_and_crop(images, self.preprocessing)
        if not len(images):
            return smooth
        exact = through_pillow(images.detach().nan_to_num().clamp(0, 1), self.preprocessing.fit)
        return with_gradient_of(smooth, as_float(exact))
