"""ImageNet, or any subset of its classes, from folders named by WordNet id."""

from collections.abc import Sequence

from advsieve.data.dataset import Dataset


class ImageNet(Dataset):
    channels, size, classes = 3, 224, 1000
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    crop_share = 0.875
    pretrained_use = "as_they_are"

    def class_names(self) -> Sequence[str]:
        from timm.data.imagenet_info import ImageNetInfo

        return list(ImageNetInfo("imagenet-1k").label_names())
