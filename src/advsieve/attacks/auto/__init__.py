"""AutoAttack and its members (Croce and Hein 2020). An image leaves as soon as it is fooled."""

from advsieve.attacks.auto.attack import APGD, AutoAttack

__all__ = ["APGD", "AutoAttack"]
