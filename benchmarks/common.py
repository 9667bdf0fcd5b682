"""What every benchmark shares: where the data is, a timer, and a Markdown table."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-root", type=Path, required=True, help="holds cifar10/test.npz")
    parser.add_argument("--checkpoint", type=Path, required=True, help="a CIFAR-10 ResNet20")
    parser.add_argument("--imagenet", type=Path, required=True, help="photos in folders named by WordNet id")
    return parser


def cifar10_test(data_root):
    return cifar10_split(data_root, "test")


def cifar10_split(data_root, split):
    with np.load(data_root / "cifar10" / f"{split}.npz") as arrays:
        images = torch.from_numpy(arrays["x"]).permute(0, 3, 1, 2).contiguous()
        return images, torch.from_numpy(arrays["y"]).long()


def now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(function):
    """Return the seconds that one call took, and what it returned."""
    start = now()
    value = function()
    return now() - start, value


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
