"""Hydra finds the batching launcher and the checking sweeper here.

It imports this module at each start, so the work is in sane_jax.cli and loads only for a sweep.
The task function that Hydra hands to both is that package's `Sweep`.
"""

from collections.abc import Sequence
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher


class BatchLauncher(Launcher):
    """Trains jobs that differ only in numbers as one device batch."""

    def setup(self, *, task_function: Any, **_: Any) -> None:
        self._sweep = _training(task_function, "hydra/launcher")

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from sane_jax.cli.sweeps.launch import launch_as_batch

        return launch_as_batch(self._sweep, dict(enumerate(job_overrides, initial_job_idx)))


class CheckedSweeper(BasicSweeper):
    """Hydra's grid, but all jobs are checked before any starts, and a failure stops no other."""

    def setup(self, *, task_function: Any, **others: Any) -> None:
        super().setup(task_function=task_function, **others)
        self._sweep = _training(task_function, "hydra/sweeper")

    def sweep(self, arguments: list[str]) -> None:
        from sane_jax.cli.sweeps.launch import sweep_grid

        parser = OverridesParser.create(config_loader=self.hydra_context.config_loader)
        overrides = [*(f"{key}={value}" for key, value in self.params.items()), *arguments]
        [grid] = self.split_arguments(parser.parse_overrides(overrides), None)
        sweep_grid(self._sweep, self.launcher, grid, self.max_batch_size)


def _training(task_function: Any, key: str) -> Any:
    from sane_jax.cli.sweeps.sweep import Sweep
    from sane_jax.errors import SettingError

    if not isinstance(task_function, Sweep):
        raise SettingError(key, "must be basic here: batch and checked are only for train.")
    return task_function
