"""The kind of CIFAR-10 target in the code of Shan et al. 2020, whose signatures need a wide layer."""

from collections import OrderedDict

from torch import nn


class TrapdoorCNN(nn.Sequential):
    """Six convolutions and three dense layers. The authors read the output of the layer `signature`."""

    def __init__(self, *, channels: int = 3, classes: int = 10, size: int = 32) -> None:
        features = nn.Sequential()
        for width in (32, 64, 128):
            for _ in range(2):
                features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(width)])
                channels = width
            features.append(nn.MaxPool2d(2))
        features.extend([nn.Flatten(), nn.Dropout(), nn.Linear(channels * (size // 8) ** 2, 1024)])
        features.extend([nn.ReLU(), nn.BatchNorm1d(1024), nn.Dropout()])
        head = nn.Sequential(nn.ReLU(), nn.BatchNorm1d(512), nn.Dropout(), nn.Linear(512, classes))
        super().__init__(OrderedDict(features=features, signature=nn.Linear(1024, 512), head=head))
