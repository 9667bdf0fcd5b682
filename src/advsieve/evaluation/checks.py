"""The checks of an adaptive evaluation: what each found, and what its failure means."""

from collections.abc import Mapping
from dataclasses import dataclass

TOLERATED_SHARE = 0.02
"""A sign that is read off every attacked image counts once it shows on more than this share of them."""

FAILURES = {
    "binarization": "it missed a planted evasion",
    "binarization_inverted": "with the detector's decision inverted, it missed a planted evasion",
    "gradient": "it ended where it had no gradient to follow",
    "smoothness": "it ended where the score jumps between neighbouring images",
    "stand_in": "it got past only a stand-in for the target or the detector",
    "returned": "it met an evasion, but the image that it returned does not evade",
    "convergence": "it was still gaining fast in its last steps",
    "unlimited_budget": "it failed even without a budget",
    "smaller_budget": "it evades at half the budget where it failed at the whole",
    "queries": "queries evade where gradients failed",
    "ensemble": "the ensemble evades where this method failed",
    "median_budget": "the ensemble evades well under the budget that an evasion is said to need",
    "tramer_bound": "the robust accuracy is above that of the best published classifier at half the budget",
}


@dataclass(frozen=True)
class Check:
    """A sign of a weak attack, `found` on so many of `tried` images. More than `tolerated` is a failure."""

    found: int
    tried: int
    tolerated: int = 0

    @classmethod
    def among(cls, found: int, attacked: int) -> "Check":
        """Return the check of a sign that was looked for on all `attacked` images."""
        return cls(int(found), int(attacked), int(TOLERATED_SHARE * attacked))

    @property
    def failed(self) -> bool:
        """Whether the result is to be doubted."""
        return self.found > self.tolerated


def doubts_from(checks: Mapping[str, Check], subject: str) -> list[str]:
    """Return a sentence for each of `checks` that failed. `subject` names the detector and the attack."""
    return [
        f"The result of {subject} may flatter the detector. The attack failed the check {name} on "
        f"{check.found} of {check.tried} images: {FAILURES[name]}."
        for name, check in checks.items()
        if check.failed
    ]
