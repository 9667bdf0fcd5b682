import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier

from advsieve.detectors.classifiers import FisherEnsemble, Forest, Logistic, labelled
from advsieve.detectors.mahalanobis import Gaussians

MIXING, SHIFT = torch.tensor([[1.0, 0.8, 0], [0, 0.6, 0.5], [0, 0, 3]]), torch.tensor([0.5, -0.3, 1])
COVARIANCE = MIXING.T @ MIXING


def pair(seed, count=4000):
    clean, adversarial = torch.randn(2, count, 3, generator=torch.Generator().manual_seed(seed)) @ MIXING
    return clean + 5, adversarial + 5 + SHIFT


def test_linear_classifiers_find_the_optimum_for_two_gaussians():
    logistic, fisher = Logistic(), FisherEnsemble()
    logistic.fit(pair(0), pair(1))
    fisher.fit(pair(0), pair(1), learners=5, seed=0)
    for classifier in (logistic, fisher):
        assert torch.cosine_similarity(classifier.weight, torch.linalg.solve(COVARIANCE, SHIFT), dim=0) > 0.98
        assert classifier(5 + SHIFT[None] / 2).abs() < 0.1


def test_the_stored_forest_gives_scikit_learns_probabilities():
    forest, unseen = Forest(), torch.cat(pair(1, 50))
    forest.fit(pair(0, 200), trees=7, seed=3)
    expected = RandomForestClassifier(7, min_samples_leaf=2, random_state=3).fit(*labelled(pair(0, 200)))
    np.testing.assert_allclose(forest(unseen), expected.predict_proba(unseen)[:, 1])


def test_gaussians_give_the_distance_to_the_nearest_class():
    unseen, means = torch.cat(pair(1, 50)), torch.stack([torch.full((3,), 5.0), 5 + SHIFT])
    expected = cdist(unseen, means, "mahalanobis", VI=COVARIANCE.inverse()).min(1)
    np.testing.assert_allclose(Gaussians().fit(*labelled(pair(0, 40000)))(unseen), expected, atol=0.08)
