"""The search for another class order, on simulated answers whose truth is known."""

import numpy as np
import pytest

from advsieve.models.misfit import better_order

SEEDS = range(10)


def answers(seed, classes, each, outputs, accuracy=0.85):
    draw = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), each)
    mistakes = draw.integers(outputs, size=len(labels))
    return draw, labels, np.where(draw.random(len(labels)) < accuracy, labels, mistakes)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("classes", "each"), [(2, 40), (10, 30), (100, 30)])
def test_two_swapped_classes_are_found(seed, classes, each):
    _, labels, predicted = answers(seed, classes, each, classes)
    order = np.r_[1, 0, 2:classes]
    assert better_order(order[labels], predicted, classes).tolist() == order.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_subset_that_was_numbered_from_zero_is_found(seed):
    _, labels, predicted = answers(seed, 10, 20, 500)
    assert better_order(labels, predicted + 500, 1000)[:10].tolist() == list(range(500, 510))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("classes", "each", "accuracy"), [(10, 30, 0), (10, 30, 0.3), (1000, 1, 0.7), (500, 2, 0.5)]
)
def test_a_weak_model_is_left_alone(seed, classes, each, accuracy):
    _, labels, predicted = answers(seed, classes, each, classes, accuracy)
    assert better_order(labels, predicted, classes) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_so_is_one_that_takes_a_class_for_its_absent_neighbour(seed):
    draw, labels, predicted = answers(seed, 100, 50, 1000)
    predicted[:50] = draw.choice([0, 999, 998], 50, p=[0.1, 0.8, 0.1])
    assert better_order(labels, predicted, 1000) is None
