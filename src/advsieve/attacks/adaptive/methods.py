"""The single methods, which `attack.method` names."""

from typing import Literal

from advsieve.attacks.adaptive.descent import descend
from advsieve.attacks.adaptive.evasion import Evasion
from advsieve.attacks.adaptive.queries import random_search

Single = Literal["orthogonal", "selective", "queries", "random"]


def run_method(method: Single, steps: int, seed: int, evasion: Evasion) -> None:
    """Run `orthogonal`, `selective`, `queries` or `random`, with `steps` steps in all."""
    if method == "random":
        random_search(evasion, steps, seed, gradient=False)
        return
    share = steps // (5 if method == "queries" else 2)
    # Each start takes the images that those before it left flagged.
    for is_smooth in (True, False):
        descend(evasion, method, share, is_smooth=is_smooth)
    if method == "queries":
        random_search(evasion, steps - 2 * share, seed, gradient=True)
