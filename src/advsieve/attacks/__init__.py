"""Attacks on any `nn.Module` that takes images in [0, 1] and returns logits."""

from advsieve.attacks.adaptive import Adaptive
from advsieve.attacks.auto import APGD, AutoAttack
from advsieve.attacks.base import Attack, AttackResult, Guard, TargetableAttack
from advsieve.attacks.carlini_wagner import CarliniWagner
from advsieve.attacks.composite import Mix, SavedAsJPEG
from advsieve.attacks.deepfool import DeepFool
from advsieve.attacks.goal import Goal
from advsieve.attacks.gradient_sign import BIM, FGSM, MIM, PGD
from advsieve.attacks.jpeg_aware import JPEGAware
from advsieve.attacks.library import TorchAttack
from advsieve.attacks.low_frequency import LowFrequency
from advsieve.attacks.patch import Patch
from advsieve.attacks.preprocessed import BehindPreprocessing
from advsieve.attacks.sparsefool import SparseFool
from advsieve.attacks.universal import UAP

__all__ = [
    "APGD",
    "BIM",
    "FGSM",
    "MIM",
    "PGD",
    "UAP",
    "Adaptive",
    "Attack",
    "AttackResult",
    "AutoAttack",
    "BehindPreprocessing",
    "CarliniWagner",
    "DeepFool",
    "Goal",
    "Guard",
    "JPEGAware",
    "LowFrequency",
    "Mix",
    "Patch",
    "SavedAsJPEG",
    "SparseFool",
    "TargetableAttack",
    "TorchAttack",
]
