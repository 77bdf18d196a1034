"""A sweep, from claiming its folder to the closing table, under any sweeper and launcher."""

import collections
import contextlib
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.command import typed_overrides
from sane_jax.cli.folders import hint_to_resume, output_folder
from sane_jax.cli.jobs import PlannedJob
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.saved import job_settings
from sane_jax.cli.sweeps.record import SweepRecord
from sane_jax.cli.sweeps.table import conclude, started_jobs
from sane_jax.cli.user_code import UserCode
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage import files

if TYPE_CHECKING:
    from sane_jax.storage.run_folder import FolderJob


class Sweep:
    """Hydra hands this to the sweeper and the launcher, as the function that trains a job."""

    def __init__(self, record: SweepRecord, config: DictConfig, context: HydraContext) -> None:
        self.record, self.config, self.context = record, config, context
        self.folder = Path(str(config.hydra.sweep.dir)).absolute()
        self.resumed = record.resumed_by is not None
        self.runs_here = "submitit" not in config.hydra.launcher._target_
        self.writes = True  # false in all but the first process of a multi-host sweep
        self.jobs: dict[int, PlannedJob] = {}  # those of a grid
        self.errors: dict[int | None, Exception] = {}  # by job, or the launcher's own
        direction = config.hydra.sweeper.get("direction")
        self.sign = -1 if getattr(direction, "name", direction) == "maximize" else 1
        # Format 1 spelt a task's file in another way in the names of folders.
        self._started = started_jobs(self.folder) if self.resumed and not record.saved_in else {}
        self._code: dict[Any, UserCode] = collections.defaultdict(UserCode)
        self._checked: dict[int | None, FolderJob] = {}
        self.until_end = contextlib.ExitStack()

    def __getstate__(self) -> dict[str, Any]:
        """For a launcher's workers, which import the users' code for themselves."""
        code: dict[Any, UserCode] = collections.defaultdict(UserCode)
        return vars(self) | {"_code": code, "_checked": {}, "until_end": None}

    def __call__(self, config: DictConfig) -> float:
        hydra = HydraConfig.get()
        with output_folder():
            job = self.jobs.get(hydra.job.num) or self._job(config, hydra)
            job = job._replace(environment=dict(hydra.job.env_set))
            return self.sign * job.train(self.code(job))

    def compose(self, number: int, overrides: Sequence[str]) -> DictConfig:
        return self.context.config_loader.load_job_config(self.config, number, overrides)  # type: ignore[attr-defined]

    def plan(self, number: int, overrides: Sequence[str]) -> PlannedJob:
        if number in self.jobs:
            return self.jobs[number]
        config = self.compose(number, overrides)
        return self._job(config, config.hydra)

    def code(self, job: PlannedJob) -> UserCode:
        """A file may read the environment as it is imported, so each one has its own import."""
        return self._code[tuple(job.environment.items())]

    def checked(self, jobs: Sequence[PlannedJob]) -> "list[FolderJob]":
        # Setting JAX up for device=cpu hides the GPU, unless another job has found it by then.
        for job in sorted(jobs, key=lambda job: job.value("device") == "cpu"):
            if job.number not in self._checked:
                job.set_up(runs_here=self.runs_here)
                if not self._checked:
                    from sane_jax.engine.afresh import unchanging_code

                    self.until_end.enter_context(unchanging_code())
                self._checked[job.number] = job.checked(self.code(job), runs_here=self.runs_here)
        return [self._checked[job.number] for job in jobs]

    def _job(self, config: DictConfig, hydra: Any) -> PlannedJob:
        record, number, environment = self.record, hydra.job.num, dict(hydra.job.env_set)
        if record.jobs:
            subdir, overrides, settings = map(
                record.jobs[number].get, ("folder", "overrides", "config")
            )
        else:
            overrides = typed_overrides(hydra)
            with env_override(environment):
                settings = job_settings(config, overrides, Path(record.started_in))
                subdir = str(hydra.sweep.subdir)
            if number in self._started:
                subdir = str(self._started[number][0].relative_to(self.folder))
        folder = self.folder / subdir
        if self.folder.resolve() not in folder.resolve().parents:
            problem = "must give each job a folder of its own, inside the sweep's."
            raise SettingError("hydra.sweep.subdir", problem)
        if self.resumed:
            hosts = OmegaConf.to_container(config.distributed, resolve=True)
            settings = record.to_resume(settings, self.folder, folder) | {"distributed": hosts}
        return PlannedJob(settings, folder, overrides, environment, True, number, subdir)


@contextlib.contextmanager
def sweeping(record: SweepRecord, config: DictConfig, context: HydraContext) -> Iterator[Sweep]:
    # Hydra finds plugins by listing folders, which misses those of an editable install.
    ours = importlib.import_module("hydra_plugins.sane_jax_launcher")
    Plugins.instance().register(ours.BatchLauncher)
    Plugins.instance().register(ours.CheckedSweeper)
    sweep = Sweep(record, config, context)
    if OmegaConf.select(config, "distributed.coordinator") is not None and sweep.runs_here:
        with env_override(config.hydra.job.env_set):
            set_up_jax(config.device, config.compilation_cache, config.distributed)
            import jax

            sweep.writes = jax.process_index() == 0
    if not sweep.writes:
        with sweep.until_end:
            yield sweep
        return
    folder, objective = sweep.folder, record.changes.get("objective", config.objective)
    if not sweep.resumed:
        files.check_unused("hydra.sweep.dir", folder)
    with files.locked(folder), hint_to_resume(folder), sweep.until_end:
        if not sweep.resumed:
            files.check_unused("hydra.sweep.dir", folder)  # again, now that no one else can take it
            record.save(folder)
        try:
            yield sweep
        except Exception:
            if not sweep.resumed and not started_jobs(folder):
                _release(folder)
            elif sweep.jobs or not sweep.resumed:
                with contextlib.suppress(SaneJaxError):
                    conclude(folder, sweep.jobs, sweep.errors, objective)
            raise
        record.save(folder)
        conclude(folder, sweep.jobs, sweep.errors, objective)


def _release(folder: Path) -> None:
    """Leave no trace of a sweep that was refused, so that the mended command can use the folder."""
    with contextlib.suppress(OSError):
        for name in (files.SWEEP_FILE, files.HYDRA_SWEEP_FILE, files.LOCK_FILE):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
