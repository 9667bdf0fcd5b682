"""Settings as text under dotted keys: the one form in which they are stored, compared and searched."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from advsieve.errors import require

SettingTexts = Mapping[str, str]
Wanted = Mapping[str, Sequence[str]]
CHOICES = ("dataset", "model", "attack", "detector")
SHORT_KEYS = {"eps": "attack.eps", "bit_depth": "detector.bit_depth"}
NORM = "attack.norm"
METHOD = "attack.method"
"""Known only once the attack has run, since an adaptive one falls back on queries."""


def setting_text(value: Any) -> str:
    """Return a setting as a user would type it, so that `8/255` can be found by that name."""
    if isinstance(value, float):
        levels = value * 255
        is_whole = 0 < value < 1 and round(levels) > 0 and abs(levels - round(levels)) < 1e-9
        return f"{round(levels)}/255" if is_whole and round(value, 4) != value else f"{value:.10g}"
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(setting_text, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def setting_texts(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Return nested settings under dotted keys, in the characters that MLflow allows in a name."""
    texts: dict[str, str] = {}
    for key, value in config.items():
        name = prefix + re.sub(r"[^\w.\- ]", "_", str(key))
        texts |= (
            setting_texts(value, f"{name}.") if isinstance(value, Mapping) else {name: setting_text(value)}
        )
    return texts


def setting_number(text: str) -> float | None:
    """Return the number in `text`, which may be a fraction, or None if it is no number."""
    match = re.fullmatch(r"(-?\d*\.?\d+(?:e[-+]?\d+)?)(?:/([1-9]\d*))?", text)
    return float(match[1]) / float(match[2] or 1) if match else None


def family_of(key: str) -> str:
    return key.partition(".")[0]


def read_selection(terms: Iterable[str]) -> dict[str, list[str]]:
    """Return the values that terms such as `attack=fgsm,pgd` ask for."""
    selection = {}
    for term in terms:
        key, _, values = term.partition("=")
        require(key and values, f"Cannot read `{term}`. Write key=value, or key=one,another.")
        selection[SHORT_KEYS.get(key, key)] = values.split(",")
    return selection


def is_same(text: str, wanted: str) -> bool:
    one, other = setting_number(text), setting_number(wanted)
    return text == wanted if one is None or other is None else math.isclose(one, other, rel_tol=1e-6)


def matches(settings: SettingTexts, selection: Wanted) -> bool:
    """`null` also finds the jobs that lack the setting, as DeepFool lacks an eps."""
    return all(
        any(is_same(settings.get(key, "null"), each) for each in values) for key, values in selection.items()
    )
