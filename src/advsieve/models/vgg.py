"""VGG16 (Simonyan and Zisserman 2015) in its usual form for small images."""

from torch import Tensor, nn


class VGG16(nn.Module):
    """The thirteen convolutions with batch normalisation, then one dense layer."""

    def __init__(self, *, channels: int = 3, classes: int = 10) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            for _ in range(depth):
                convolution = nn.Conv2d(channels, width, 3, padding=1)
                self.features.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
                channels = width
            # Rounding up lets 28-pixel images through all five poolings.
            self.features.append(nn.MaxPool2d(2, ceil_mode=True))
        self.classifier = nn.Linear(512, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(images).mean((2, 3)))
        return logits
