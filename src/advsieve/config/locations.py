"""Where the shipped configs are. This is quick to import, for the sake of `--help`."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout holds them beside `src`.
ROOT = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1]
CONF, EXPERIMENTS = ROOT / "conf", ROOT / "experiments"
GROUPS = {name: CONF / name for name in ("dataset", "model", "attack", "detector", "trainer")}
GROUPS["experiment"] = EXPERIMENTS


def choices(group: str) -> list[str]:
    return sorted(path.stem for path in GROUPS[group].glob("*.yaml"))
