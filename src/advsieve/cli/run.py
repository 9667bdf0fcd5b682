"""`advsieve run`, whose arguments are Hydra's."""

import textwrap
from collections.abc import Sequence

from advsieve.config import locations
from advsieve.config.startup import importing

RUN_HELP = """\
usage: advsieve run [-m] [-q | -v] [key=value ...]

Train or load a target, attack it, fit and calibrate a detector, and log what
it catches. With -m, a job runs for every combination of the listed values.

Choices
{choices}

Main settings
  attack.eps=8/255       the budget, as a fraction or a decimal
  bit_depth=7            EBD's reduced depth, from 1 to 7
  pixels=uint8           or float, which leaves attacks unrounded
  fpr=0.025              the false-positive rate to calibrate to
  seed=0 split_seed=0    of training and attacks; of the split into parts
  samples.evaluation=N   also samples.fit and samples.calibration
  dataset.path=DIR       local data in place of a download, or your own folder
  model.checkpoint=FILE  weights in place of training
  attack.path=DIR        with attack=external: images that were made elsewhere
  fit_attack= fit_model= what the detector is fitted on
  source_model=          what the attack is crafted on
  export=DIR             write the calibrated detector as a bundle
  study=NAME             the MLflow experiment
  workdir=DIR            holds the cache, the MLflow store and all outputs

Examples
  advsieve run dataset=cifar10 attack=deepfool detector=lhe_resnet
  advsieve run dataset=folder dataset.path=photos detector=sieve export=bundle
  advsieve run -m attack=fgsm,bim bit_depth=5,6,7 hydra/launcher=joblib

-q leaves out progress, and -v also logs each stage.
`--cfg job` prints every setting, and `--hydra-help` lists Hydra's own flags."""


def run_help() -> str:
    lines = [
        textwrap.fill(
            ", ".join(locations.choices(group)),
            79,
            initial_indent=f"  {group:12}",
            subsequent_indent=" " * 14,
        )
        for group in locations.GROUPS
    ]
    return RUN_HELP.format(choices="\n".join(lines))


def main(arguments: Sequence[str]) -> int:
    if {"-h", "--help"} & set(arguments):
        print(run_help())
    else:
        with importing():
            from advsieve.config.app import run

        run(arguments)
    return 0
