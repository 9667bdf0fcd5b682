"""All of the protocol's metrics, from the scores of one job."""

from dataclasses import dataclass, field

import numpy as np

from advsieve.evaluation.calibration import Scores, images_needed
from advsieve.evaluation.curves import auroc
from advsieve.evaluation.outcomes import Outcomes
from advsieve.evaluation.rates import Rate, Threshold, balanced_accuracy, proportion

STANDARD_FPRS = (0.001, 0.01, 0.025, 0.05, 0.1)


@dataclass(frozen=True)
class ScoredPart:
    """A part's scores before and after the attack and each harmless change. Rows are source images."""

    outcomes: Outcomes
    clean: Scores
    attacked: Scores
    controls: dict[str, Scores] = field(default_factory=dict)

    @property
    def adversarial(self) -> Scores:
        """The scores of the attacks that worked: the only ones that count."""
        return self.attacked[self.outcomes.success]


def all_rates(part: ScoredPart, calibration: Scores, fpr: float, boundary: float | None) -> dict[str, Rate]:
    """Return every rate. `boundary` is the score at which a trained detector's probability is one half."""
    outcomes, threshold = part.outcomes, Threshold(calibration, fpr, part.clean)
    rates = {
        "detection_rate": threshold.flagged(part.adversarial),
        "false_positive_rate": proportion(part.clean > threshold.value),
        "auroc": auroc(part.clean, part.attacked, outcomes.success),
        "attack_success_rate": proportion(outcomes.success[outcomes.attacked]),
        "error_rate_under_attack": proportion(outcomes.predicted != outcomes.label),
        "evasion_rate": threshold.passed(part.adversarial, int(outcomes.attacked.sum())),
    }
    if boundary is not None:
        rates["balanced_accuracy"] = balanced_accuracy(part.clean, part.adversarial, boundary)
    for name, scores in part.controls.items():
        # Where the attack changed nothing there is no noise of its size.
        rates[f"{name}_flag_rate"] = threshold.flagged(scores[outcomes.l0 > 0] if name == "noise" else scores)
    for standard in STANDARD_FPRS:
        if len(calibration) >= images_needed(standard):
            rate = Threshold(calibration, standard, part.clean).flagged(part.adversarial)
            rates[f"detection_rate_at_fpr_{standard * 100:g}"] = rate
    return rates


def attack_sizes(outcomes: Outcomes) -> dict[str, float | None]:
    """Return the mean and median confidence and distortion of the attacks that worked."""
    return {
        f"{statistic.__name__}_{name}": float(statistic(getattr(outcomes, name)[outcomes.success]))
        if outcomes.success.any()
        else None
        for name in ("confidence", "l0", "l2", "linf")
        for statistic in (np.mean, np.median)
    }
