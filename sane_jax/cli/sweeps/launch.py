"""The work of the checking sweeper and of the batching launcher."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.plugins.launcher import Launcher
from omegaconf import OmegaConf

from sane_jax.cli.jobs import PlannedJob
from sane_jax.cli.settings import user_targets
from sane_jax.cli.sweeps.sweep import Sweep
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import HYDRA_SWEEP_FILE, atomic_write, check_unused

if TYPE_CHECKING:
    from sane_jax.training.result import Result

Overrides = Sequence[str]
_READ_ONCE = ("JAX_", "XLA_", "CUDA_")  # variables that a process reads as it starts JAX


def sweep_grid(sweep: Sweep, launcher: Launcher, grid: list[Overrides], size: int | None) -> None:
    """List and check every job, and then launch them `size` at a time."""
    record = sweep.record
    if record.jobs:
        grid = [job["overrides"] if record.is_own else [] for job in record.jobs]
    jobs = [sweep.plan(number, overrides) for number, overrides in enumerate(grid)]
    if len({job.folder for job in jobs}) < len(jobs):
        raise SettingError("hydra.sweep.subdir", "must give each job a folder of its own.")
    if sweep.writes and not sweep.resumed:
        for job in jobs:
            check_unused("hydra.sweep.dir", job.folder)
    works = sweep.checked(jobs)
    sweep.jobs = dict(enumerate(jobs))
    record.jobs = record.jobs or [
        {"folder": job.subdir, "overrides": job.overrides, "config": work.config}
        for job, work in zip(jobs, works, strict=True)
    ]
    if sweep.writes:
        record.save(sweep.folder)
        if not sweep.resumed:
            with atomic_write(sweep.folder / HYDRA_SWEEP_FILE) as file:
                file.write(OmegaConf.to_yaml(sweep.config))
    size = size if size and size > 0 else len(grid)
    for first in range(0, len(grid), size):
        try:
            returns = launcher.launch(grid[first : first + size], first)
        except (SaneJaxError, OSError):
            raise
        except Exception as error:  # how joblib and submitit tell of a job that was killed
            returns, sweep.errors[None] = [], error
        for number, returned in enumerate(returns, first):
            if returned.status == JobStatus.FAILED:
                sweep.errors[number] = returned._return_value  # the property prints and raises


def launch_as_batch(sweep: Sweep, numbered: Mapping[int, Overrides]) -> list[JobReturn]:
    jobs = {number: sweep.plan(number, overrides) for number, overrides in numbered.items()}
    _check_one_process_suffices([*jobs.values(), *sweep.jobs.values()])
    returns = {n: JobReturn(job.overrides, working_dir=str(job.folder)) for n, job in jobs.items()}
    configs, callbacks = {}, sweep.context.callbacks
    if sweep.config.hydra.callbacks:  # only they need each job's whole config
        for number, job in jobs.items():
            config = configs[number] = copy.deepcopy(sweep.compose(number, numbered[number]))
            config.hydra.runtime.output_dir = str(job.folder)
            returns[number].cfg = OmegaConf.create(job.settings)
            with env_override(job.environment):
                callbacks.on_job_start(config=config, task_function=sweep)

    def report(job: PlannedJob, outcome: "Result | Exception") -> None:
        assert job.number is not None
        returned = returns[job.number]
        if isinstance(outcome, Exception):
            returned.status, returned.return_value = JobStatus.FAILED, job.as_typed(outcome)
        else:
            returned.status = JobStatus.COMPLETED
            returned.return_value = sweep.sign * job.cost(outcome)
        if configs:
            callbacks.on_job_end(config=configs[job.number], job_return=returned)

    if sweep.config.hydra.sweeper.get("max_failure_rate"):  # Optuna then allows bad settings
        for job in jobs.values():
            try:
                sweep.checked([job])
            except SaneJaxError as error:
                report(job, error)
    _train(
        sweep, [job for n, job in jobs.items() if returns[n].status == JobStatus.UNKNOWN], report
    )
    return list(returns.values())


def _train(sweep: Sweep, jobs: list[PlannedJob], report: Callable[[PlannedJob, Any], None]) -> None:
    """Jobs can share a batch only if they share a device, an environment and the users' files."""
    sweep.checked(jobs)  # which sets JAX up

    from sane_jax.cli.progress import describe_progress, status_line
    from sane_jax.storage.durable import train_each_into_folder

    groups, ended = defaultdict(list), 0
    for job in jobs:
        shared = job.value("device"), *job.environment.items(), *user_targets(job.settings)
        groups[shared].append(job)

    def count(group: list[PlannedJob], index: int, outcome: "Result | Exception") -> None:
        nonlocal ended
        ended += 1
        report(group[index], outcome)

    def observe(batch: Sequence[Any]) -> None:
        span = f"{ended + 1:,} to {ended + len(batch):,} of {len(jobs):,}"
        show(f"Jobs {span}: {describe_progress(batch)}")

    with status_line("Compiling") as show:
        for group in groups.values():
            with group[0].running(sweep.code(group[0])):
                hear, device = functools.partial(count, group), group[0].value("device")
                train_each_into_folder(sweep.checked(group), hear, device=device, observe=observe)


def _check_one_process_suffices(jobs: list[PlannedJob]) -> None:
    for name in {name for job in jobs for name in job.environment if name.startswith(_READ_ONCE)}:
        if len({job.environment.get(name) for job in jobs}) > 1:
            problem = "can't differ between the jobs of one process. Give each value its own sweep."
            raise SettingError(f"hydra.job.env_set.{name}", problem)
