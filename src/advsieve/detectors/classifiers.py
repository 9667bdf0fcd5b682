"""Classifiers on fixed features. Scikit-learn fits them; they are kept as tensors, so nothing is pickled."""

import warnings
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from advsieve.detectors.base import Pair
from advsieve.evaluation.curves import share_below


def labelled(pair: Pair) -> tuple[Tensor, Tensor]:
    """Return the features of `pair` as one table, and labels: 0 for clean, 1 for adversarial."""
    return torch.cat(pair), torch.cat([torch.zeros(len(pair[0])), torch.ones(len(pair[1]))]).long()


class Linear(nn.Module):
    """A weighted sum of the features, which is above 0 for those that it takes to be adversarial."""

    weight: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(0, dtype=torch.float64))
        self.register_buffer("bias", torch.zeros((), dtype=torch.float64))

    def forward(self, features: Tensor) -> Tensor:
        return features.double() @ self.weight + self.bias

    def keep_best(self, candidates: Iterable[tuple[Tensor, Tensor]], validation: Pair) -> None:
        """Keep the weight and bias with the highest AUROC on `validation`; of equals, the first."""

        def area(candidate: tuple[Tensor, Tensor]) -> float:
            clean, adversarial = ((part.double() @ candidate[0].double()).numpy() for part in validation)
            return float(share_below(clean, adversarial).mean())

        self.weight, self.bias = (part.to(self.weight) for part in max(candidates, key=area))


class Logistic(Linear):
    """Logistic regression on standardised features, with its penalty chosen on validation images."""

    def fit(self, training: Pair, validation: Pair) -> None:
        """Learn from `training` at each of six penalties, and keep the best on `validation`."""
        from sklearn.linear_model import LogisticRegression

        features, labels = labelled(training)
        mean, spread = features.mean(0), features.std(0).clamp(min=1e-6)
        features = features.sub_(mean).div_(spread)
        model = LogisticRegression(class_weight="balanced", max_iter=300, warm_start=True)

        def solve(inverse_penalty: float) -> tuple[Tensor, Tensor]:
            with warnings.catch_warnings(action="ignore"):  # Validation judges one that did not converge.
                model.set_params(C=inverse_penalty).fit(features.numpy(), labels.numpy())
            weight = torch.from_numpy(model.coef_[0]).double() / spread
            return weight, float(model.intercept_[0]) - weight @ mean.double()

        self.keep_best(map(solve, (0.001, 0.01, 0.1, 1, 10, 100)), validation)


class FisherEnsemble(Linear):
    """Fisher discriminants on random subspaces and resampled images (Kodovsky et al. 2012).

    Their standardised projections are averaged. Counting votes would tie many images at the threshold.
    """

    def fit(self, training: Pair, validation: Pair, learners: int, seed: int) -> None:
        """Draw `learners` discriminants by `seed` at each subspace size; keep the best on `validation`."""
        generator = torch.Generator().manual_seed(seed)
        count, width = training[0].shape

        def ensemble(subspace: int) -> tuple[Tensor, Tensor]:
            weight, bias = torch.zeros(width, dtype=torch.float64), torch.zeros((), dtype=torch.float64)
            for _ in range(learners):
                columns = torch.randperm(width, generator=generator)[:subspace].sort().values
                rows = torch.randint(count, (count,), generator=generator)
                clean, adversarial = (part[:, columns][rows].float() for part in training)
                scatter = (clean.T.cov() + adversarial.T.cov()).double()
                scatter.diagonal().mul_(1.001).add_(1e-12)
                shift = (adversarial.mean(0) - clean.mean(0)).double()
                direction = torch.linalg.solve(scatter, shift)
                direction /= (direction @ shift).clamp(min=1e-30).sqrt() * learners
                weight[columns] += direction
                bias -= direction @ (clean.mean(0).double() + shift / 2)
            return weight, bias

        sizes = sorted({max(2, min(size, width, count)) for size in (100, 300, 900)})
        self.keep_best(map(ensemble, sizes), validation)


class Forest(nn.Module):
    """A random forest's probability of "adversarial". The nodes of all trees lie in one table."""

    roots: Tensor
    children_of: Tensor
    feature: Tensor
    threshold: Tensor
    probability: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("roots", "children_of", "feature"):
            self.register_buffer(name, torch.empty(0, dtype=torch.long))
        for name in ("threshold", "probability"):
            self.register_buffer(name, torch.empty(0, dtype=torch.float64))

    def fit(self, training: Pair, trees: int, seed: int) -> None:
        """Grow `trees` trees on `training`, with the random draws of `seed`."""
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            trees, min_samples_leaf=2, random_state=seed, n_jobs=torch.get_num_threads()
        )
        fitted = [
            each.tree_ for each in forest.fit(*(part.numpy() for part in labelled(training))).estimators_
        ]
        roots = np.cumsum([0, *(tree.node_count for tree in fitted[:-1])])
        children = []
        for root, tree in zip(roots, fitted, strict=True):
            own = np.stack([tree.children_left, tree.children_right], 1)
            # A leaf leads to itself.
            children.append(root + np.where(own < 0, np.arange(len(own))[:, None], own))
        tables = {
            "roots": [roots],
            "children_of": children,
            "feature": [tree.feature.clip(min=0) for tree in fitted],
            "threshold": [tree.threshold for tree in fitted],
            "probability": [tree.value[:, 0, 1] for tree in fitted],
        }
        for name, parts in tables.items():
            setattr(self, name, torch.from_numpy(np.concatenate(parts)).to(self.get_buffer(name)))

    def forward(self, features: Tensor) -> Tensor:
        nodes = self.roots.expand(len(features), -1)
        while True:
            goes_right = features.float().gather(1, self.feature[nodes]) > self.threshold[nodes]
            nodes, previous = self.children_of[nodes, goes_right.long()], nodes
            if torch.equal(nodes, previous):
                return self.probability[nodes].mean(1)
