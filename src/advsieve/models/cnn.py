"""The MNIST target of Ryu and Choi. The paper gives the layer counts; the widths are ours."""

from torch import nn


class CNN(nn.Sequential):
    """Three convolutions and two dense layers."""

    def __init__(self, *, channels: int = 1, classes: int = 10, size: int = 28) -> None:
        super().__init__()
        for inputs, outputs in ((channels, 32), (32, 64), (64, 64)):
            self.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()])
        self.extend([nn.Flatten(), nn.Linear(64 * (size // 8) ** 2, 128), nn.ReLU(), nn.Linear(128, classes)])
