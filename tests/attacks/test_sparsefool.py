import pytest
import torch
from scipy.optimize import linprog

from advsieve.attacks import SparseFool
from advsieve.attacks.sparsefool import sparse_move


def test_a_move_is_the_linear_programmes_optimum():
    generator = torch.Generator().manual_seed(0)
    position, normal = (
        torch.rand(8, 1, 5, 5, generator=generator),
        torch.randn(8, 1, 5, 5, generator=generator),
    )
    gaps = torch.linspace(0.1, 3, 8)
    moves = sparse_move(position, normal, gaps, "float")
    for start, slope, gap, move in zip(
        *(each.flatten(1) for each in (position, normal, gaps[:, None], moves)), strict=True
    ):
        limits = [
            (0, 1 - value if up else value) for value, up in zip(start.tolist(), slope > 0, strict=True)
        ]
        best = linprog([1] * 25, [(-slope.abs()).tolist()], (-gap).tolist(), bounds=limits)
        assert (move * slope.sign()).tolist() == pytest.approx(best.x, abs=1e-5)


def test_it_fools_resnet20_by_changing_few_values(cifar):
    model, images, labels = cifar
    result = SparseFool()(model, images, labels)
    assert result.success.all()
    assert (result.images != images / 255).flatten(1).float().mean(1).median() < 0.02
