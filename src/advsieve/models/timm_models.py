"""Architectures and pretrained weights from timm, which is imported on first use because it is slow to."""

import difflib
from typing import Any, Literal

from torch import Tensor, nn

from advsieve.errors import InputError, NotRunError, first_line, require

Stem = Literal["standard", "small", "small_pooled"]
SMALL_IMAGE = 64


def check_architecture(name: str) -> None:
    import timm

    if not timm.is_model(name):
        close = difflib.get_close_matches(name.partition(".")[0], timm.list_models())
        hint = f"Did you mean {' or '.join(close)}?" if close else "timm.list_models() lists them."
        raise InputError(f"timm has no architecture {name!r}. {hint}")


def is_fixed(name: str) -> bool:
    import timm

    record = timm.get_pretrained_cfg(name.partition(".")[0])
    return bool(record and record.fixed_input_size)


def timm_options(name: str, channels: int, classes: int, size: int) -> dict[str, Any]:
    """Return the arguments of `create_model`. A transformer has to be told of another input size."""
    import timm

    options = {"in_chans": channels, "num_classes": classes}
    record = timm.get_pretrained_cfg(name) if is_fixed(name) else None
    return options | {"img_size": size} if record and record.input_size[1] != size else options


def timm_network(
    *, architecture: str, channels: int = 3, classes: int = 1000, size: int = 224, stem: Stem = "standard"
) -> nn.Module:
    """Return an untrained network.

    A standard stem shrinks its input fourfold at once. For images of up to 64 pixels, `small_pooled`
    gives a ResNet a 3 x 3 first convolution at full resolution, and `small` also drops the pooling.
    """
    check_architecture(architecture)
    import timm

    # The tag stays where the input size is fixed, as one architecture has weights for several sizes.
    name = (
        architecture
        if timm.is_model_pretrained(architecture) and is_fixed(architecture)
        else architecture.partition(".")[0]
    )
    network: Any = timm.create_model(name, **timm_options(name, channels, classes, size))
    is_resnet = isinstance(network, timm.models.resnet.ResNet)
    if stem != "standard" and size <= SMALL_IMAGE and is_resnet:
        network.conv1 = nn.Conv2d(channels, network.bn1.num_features, 3, padding=1, bias=False)
        if stem == "small":
            network.maxpool = nn.Identity()
    module: nn.Module = network
    return module


def pretrained_settings(name: str) -> dict[str, Any]:
    """Return timm's record of the weights `name`: input size, crop, interpolation, mean, std and classes."""
    check_architecture(name)
    import timm

    architecture = name.partition(".")[0]
    known = timm.list_pretrained(f"{architecture}.*")
    require(
        known and (name in known or name == architecture),
        f"timm has no pretrained weights {name!r}. For {architecture} it has: {', '.join(known) or 'none'}.",
    )
    settings: dict[str, Any] = vars(timm.get_pretrained_cfg(name))
    return settings


def is_bare_architecture(name: str) -> bool:
    """Say whether `name` asks for no weights in particular, and timm has none for it."""
    import timm

    return "." not in name and not timm.list_pretrained(f"{name}.*")


def pretrained_weights(name: str, **changes: Any) -> dict[str, Tensor]:
    """For other `in_chans` timm adapts the first layer, and for other `num_classes` renews the last."""
    import timm

    try:
        network = timm.create_model(name, pretrained=True, **changes)
    except Exception as error:  # The hub's client raises many unrelated types.
        raise NotRunError(
            f"Could not download the weights {name}: {first_line(error)} "
            "Check the connection, give a local file as model.checkpoint, or train from nothing with "
            "model.pretrained=null."
        ) from error
    return network.state_dict()
