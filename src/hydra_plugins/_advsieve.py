"""Handing a sweep's jobs to Hydra's launcher. Hydra's own sweeper knows only one product of values.

Hydra builds plugins only from this namespace. Its scan skips names that start with an underscore, so other
Hydra programs never import this module: `advsieve run` registers the sweeper itself.
"""

from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from advsieve.sweeps.state import SweepState


class GridSweeper(Sweeper):
    """Launches the jobs that `multirun.start` listed and checked."""

    def __init__(self, max_batch_size: int | None, **study: Any) -> None:
        self.max_batch_size = max_batch_size

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.config = config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> None:
        assert self.config is not None
        assert self.launcher is not None
        folder = Path(self.config.hydra.sweep.dir)
        OmegaConf.save(self.config, folder / "multirun.yaml")
        jobs = SweepState.read(folder).overrides
        batch = self.max_batch_size or len(jobs)
        for first in range(0, len(jobs), batch):
            for result in self.launcher.launch(jobs[first : first + batch], initial_job_idx=first):
                _ = result.return_value  # This raises what the job raised.
