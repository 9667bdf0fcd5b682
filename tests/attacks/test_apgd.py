"""The APGD loop and its balls, on problems whose answers are known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from advsieve.attacks.apgd import apgd, checkpoints, with_gradient
from advsieve.attacks.ball import Ball
from advsieve.pixels import as_float, as_uint8


def noise(seed):
    return torch.randn((3, 3, 6, 6), generator=torch.Generator().manual_seed(seed))


def test_the_checkpoints_are_the_papers():
    assert checkpoints(100) == [22, 41, 57, 70, 80, 87, 93, 99]


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_a_linear_objective_gains_the_radius_times_the_dual_norm(norm, dual):
    slope, centres = noise(0), torch.full((3, 3, 6, 6), 0.5)
    ball = Ball(centres, torch.tensor([0.01, 0.1, 0.3]), norm)
    found = apgd(with_gradient(lambda rows, points: (points * slope[rows]).sum((1, 2, 3))), ball, centres, 5)
    gain = ((found - centres) * slope).sum((1, 2, 3))
    torch.testing.assert_close(gain, ball.radius * slope.flatten(1).norm(dual, 1), rtol=1e-4, atol=0)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_its_steps_shrink_until_it_reaches_a_peak_inside_the_ball(norm):
    centres = torch.full((3, 3, 6, 6), 0.5)
    ball, peak = Ball.around(centres, 0.4, norm), centres + noise(1) / 50
    closeness = with_gradient(lambda rows, points: -(points - peak[rows]).square().sum((1, 2, 3)))
    assert Ball.around(peak, 1, norm).distance(apgd(closeness, ball, centres, 100)).max() < 0.4 / 30


@given(st.integers(0, 1000), st.floats(0.005, 3), st.floats(0.001, 1))
def test_rounding_in_l2_keeps_to_the_budget_and_leaves_a_valid_image_alone(seed, eps, spread):
    centres = as_float(as_uint8((0.5 + noise(seed) / 2).clamp(0, 1)))
    ball = Ball.around(centres, eps, "l2", "uint8")
    points = ball.nearest(centres + spread * noise(seed + 1))
    assert torch.equal(points, as_float(as_uint8(points)))
    assert (points - centres).double().flatten(1).norm(dim=1).max() <= eps * (1 + 2e-6)
    assert torch.equal(ball.nearest(points), points)
