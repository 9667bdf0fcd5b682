"""Network architectures, and the target: normalisation and a network, taking [0, 1] images."""

from advsieve.models.cnn import CNN
from advsieve.models.files import from_file
from advsieve.models.huggingface import TransformersClassifier
from advsieve.models.resnet20 import ResNet20
from advsieve.models.timm_models import timm_network
from advsieve.models.trapdoor_cnn import TrapdoorCNN
from advsieve.models.vgg import VGG16

__all__ = ["CNN", "VGG16", "ResNet20", "TransformersClassifier", "TrapdoorCNN", "from_file", "timm_network"]
