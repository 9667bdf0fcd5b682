import pytest
import torch
from torch.nn import Identity

from advsieve.errors import InputError
from advsieve.models import CNN, VGG16, ResNet20, timm_network
from advsieve.models.layers import choose_layers, last_hidden, tap
from advsieve.models.tuned import TunedModel


@pytest.mark.parametrize(
    ("build", "size", "count"),
    [
        (ResNet20, 32, 9),
        (VGG16, 32, 13),
        (lambda: CNN(channels=3), 28, 4),
        (lambda: timm_network(architecture="resnet50"), 64, 16),
        (lambda: timm_network(architecture="test_vit"), 160, 6),
        (lambda: timm_network(architecture="test_convnext"), 64, 9),
    ],
)
def test_the_blocks_of_any_network_are_found(build, size, count):
    target, images = TunedModel(build()), torch.rand(3, 3, size, size)
    layers = choose_layers(target, 99)
    assert len(layers) == count
    assert choose_layers(target, 2) == [layers[0], layers[-1]]
    assert {(len(maps), maps.ndim) for maps in tap(target, images, layers, Identity())} == {(3, 4)}


def test_tapped_values_are_the_networks_own_across_batches():
    network, images = ResNet20().eval().requires_grad_(False), torch.rand(131, 3, 32, 32)
    target = TunedModel(network)
    (first,) = tap(target, images, ["bn1"], Identity())
    torch.testing.assert_close(first, network.bn1(network.conv1(images)))
    hidden, logits = last_hidden(target, images)
    torch.testing.assert_close(network.fc(hidden), logits)
    with pytest.raises(InputError, match=r"no layer layer4\. It has layer1\.0"):
        choose_layers(target, ["layer4"])
