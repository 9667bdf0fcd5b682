"""What ordinary software does to an image that it passes on."""

import io
from collections.abc import Callable
from typing import Annotated

import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from advsieve.arguments import NUMBER, Positive, checked
from advsieve.data.images import to_pillow, to_tensor
from advsieve.pixels import Images, as_uint8, check_images, sent

Quality = Annotated[int, Field(ge=1, le=100), NUMBER]


def through_pillow(images: Tensor, change: Callable[[Image.Image], Image.Image]) -> Tensor:
    """Return grey or RGB `images` after `change`, as uint8."""
    check_images(images)
    changed = [to_tensor(change(to_pillow(image))) for image in as_uint8(images).cpu()]
    return sent(torch.stack(changed), images.device) if changed else as_uint8(images)


@checked
def jpeg_compress(images: Images, quality: Quality) -> Tensor:
    """Return the uint8 images that Pillow reads back after saving them as JPEG.

    Args:
        images: Grey or RGB, N x C x H x W, uint8 or float in [0, 1].
        quality: From 1 to 100.
    """

    def compress(image: Image.Image) -> Image.Image:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality)
        return Image.open(file)

    return through_pillow(images, compress)


@checked
def resample(images: Images, share: Positive, method: Image.Resampling = Image.Resampling.BILINEAR) -> Tensor:
    """Resize with Pillow, and back again. Returns uint8.

    Args:
        images: Grey or RGB, N x C x H x W, uint8 or float in [0, 1].
        share: The factor on each side.
        method: The filter for both directions.
    """

    def there_and_back(image: Image.Image) -> Image.Image:
        size = max(1, int(image.width * share)), max(1, int(image.height * share))
        return image.resize(size, method).resize(image.size, method)

    return through_pillow(images, there_and_back)
