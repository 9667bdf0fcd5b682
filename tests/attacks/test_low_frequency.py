import pytest
from scipy.fft import dctn

from advsieve.attacks import BIM, Goal, LowFrequency


def share_in_band(change, kept):
    energy = dctn(change.numpy(), axes=(2, 3), norm="ortho") ** 2
    return energy[..., :kept, :kept].sum((1, 2, 3)) / energy.sum((1, 2, 3))


@pytest.mark.parametrize(("band", "kept"), [(0.25, 2), (0.5, 4)])
@pytest.mark.parametrize(("pixels", "least"), [("float", 0.99999), ("uint8", 0.99)])
def test_the_change_lies_in_the_lowest_cosines_and_harms(linear_problem, band, kept, pixels, least):
    model, images, labels = linear_problem
    result = LowFrequency(eps=0.1, band=band, pixels=pixels)(model, images, labels)
    change, goal = result.images - images, Goal(labels)
    assert share_in_band(change, kept).min() > least
    assert share_in_band(change, kept - 1).mean() < 0.9
    assert (goal.margin(result.logits) > goal.margin(model(images)) + 1).all()
    assert share_in_band(BIM(eps=0.1, pixels=pixels)(model, images, labels).images - images, kept).max() < 0.5
