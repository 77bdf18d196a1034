"""Hydra finds the batching launcher and the checking sweeper here.

It imports this module at each start, so the work is in sane_jax.cli and loads only for a sweep.
"""

from collections.abc import Sequence

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class BatchLauncher(Launcher):
    """Trains jobs that differ only in numbers as one device batch."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from sane_jax.cli.sweeps.plan import Planner

        self.planner = Planner(config, hydra_context.config_loader)
        self._context, self._task_function = hydra_context, task_function

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from sane_jax.cli.sweeps.launch import launch_as_batch

        numbered = dict(enumerate(job_overrides, initial_job_idx))
        return launch_as_batch(self.planner, numbered, self._context, self._task_function)


class CheckedSweeper(BasicSweeper):
    """Hydra's grid, but all jobs are checked before any starts, and a failure stops no other."""

    def sweep(self, arguments: list[str]) -> None:
        from sane_jax.cli.sweeps.launch import sweep_grid
        from sane_jax.cli.sweeps.plan import Planner

        loader = self.hydra_context.config_loader
        overrides = [*(f"{key}={value}" for key, value in self.params.items()), *arguments]
        parsed = OverridesParser.create(config_loader=loader).parse_overrides(overrides)
        planner = getattr(self.launcher, "planner", None) or Planner(self.config, loader)
        sweep_grid(planner, self.launcher, self.split_arguments(parsed, self.max_batch_size))
