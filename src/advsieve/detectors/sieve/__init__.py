"""Sieve: one detector for all attacks on 8-bit images, made of signals that fail on different ones."""

from advsieve.detectors.sieve.detector import Explanation, Sieve

__all__ = ["Explanation", "Sieve"]
