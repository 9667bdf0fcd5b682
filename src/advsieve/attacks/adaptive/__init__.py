"""Attacks on the target and a fitted detector together, and the checks of such an attack."""

from advsieve.attacks.adaptive.attack import Adaptive

__all__ = ["Adaptive"]
