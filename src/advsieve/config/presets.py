"""The shipped configs as plain YAML, and what a choice is called once its defining settings are changed."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from advsieve.config.locations import GROUPS, choices

Node = dict[str, Any]

OF_THE_NETWORK = ("name", "architecture", "stem", "pretrained")
ANY_BY_NAME = ("torchattacks", "timm")


@cache
def preset(group: str, name: str) -> Node:
    """Return the file's own keys, unresolved: none if no such config is shipped."""
    if name not in choices(group):
        return {}
    node: Node = yaml.safe_load((GROUPS[group] / f"{name}.yaml").read_bytes())
    return {key: value for key, value in node.items() if key != "defaults"}


def name_of_code(node: Node) -> str:
    """Return `resnet32` for `resnet.resnet32`, `Net.create` for a method, or the file that a loader reads."""
    *_, owner, last = ["", *str(node.get("_target_")).replace(":", ".").split(".")]
    files = [value for value in node.values() if isinstance(value, str) and value != node.get("checkpoint")]
    if "load" in last and (file := next(filter(os.path.isfile, files), None)):
        return Path(file).name
    if isinstance(named := node.get("model_name") or node.get("model"), str):  # As in timm and torch.hub.
        return named
    return f"{owner}.{last}" if owner[:1].isupper() else last


def as_chosen(group: str, choice: str | None, node: Node) -> tuple[str, Node]:
    """Return the name of what `node` really builds, and `node` less what only describes another class."""
    shipped = preset(group, choice) if choice else {"_target_": None}
    if shipped and node.get("_target_") != shipped["_target_"]:
        if group == "model" and node.get("_target_") != "advsieve.models.timm_network":
            usual = {
                key: node.get("name") if value == "${.name}" else value for key, value in shipped.items()
            }
            node = {
                key: value
                for key, value in node.items()
                if key not in OF_THE_NETWORK or value != usual.get(key)
            }
        return node.get("architecture") or name_of_code(node), node
    for key in ("name", "architecture"):
        if choice not in ANY_BY_NAME and key in shipped and node.get(key) != shipped[key]:
            return str(node.get(key)), node
    return str(choice), node
