"""Attacks on any `nn.Module` that takes images in [0, 1] and returns logits."""

from advsieve.attacks.base import Attack, AttackResult, TargetableAttack
from advsieve.attacks.goal import Goal
from advsieve.attacks.gradient_sign import BIM, FGSM, MIM, PGD

__all__ = ["BIM", "FGSM", "MIM", "PGD", "Attack", "AttackResult", "Goal", "TargetableAttack"]
