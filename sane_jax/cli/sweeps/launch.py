"""The work of the checking sweeper and of the batching launcher."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.plugins.launcher import Launcher
from omegaconf import OmegaConf

from sane_jax.cli.folders import check_unused
from sane_jax.cli.jobs import Job
from sane_jax.cli.settings import user_targets
from sane_jax.cli.sweeps.sweep import Sweep
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import HYDRA_SWEEP_FILE, atomic_write

if TYPE_CHECKING:
    from sane_jax.training.result import Result

Overrides = Sequence[str]
_READ_ONCE = ("JAX_", "XLA_", "CUDA_")  # variables that a process reads as it starts JAX


def sweep_grid(sweep: Sweep, launcher: Launcher, grid: list[Overrides], size: int | None) -> None:
    """List and check every job, and then launch them `size` at a time."""
    record = sweep.record
    if record.jobs:
        grid = [job["overrides"] if record.is_own else [] for job in record.jobs]
    jobs = list(itertools.starmap(sweep.plan, enumerate(grid)))
    if len({job.folder for job in jobs}) < len(jobs):
        raise SettingError("hydra.sweep.subdir", "must give each job a folder of its own.")
    for job in jobs if sweep.writes and not sweep.resumed else ():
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
    for first in range(0, len(grid), size or len(grid)):
        try:
            returns = launcher.launch(grid[first : first + (size or len(grid))], first)
        except (SaneJaxError, OSError):
            raise
        except Exception as error:  # how joblib and submitit tell of a job that was killed
            returns, sweep.errors[None] = [], error
        for number, returned in enumerate(returns, first):
            if returned.status == JobStatus.FAILED:
                sweep.errors[number] = returned._return_value  # the property prints and raises


def launch_as_batch(sweep: Sweep, numbered: Mapping[int, Overrides]) -> list[JobReturn]:
    jobs = {number: sweep.plan(number, overrides) for number, overrides in numbered.items()}
    returns = {n: JobReturn(job.overrides, working_dir=str(job.folder)) for n, job in jobs.items()}
    for name in {name for job in jobs.values() for name in job.environment}:
        values = {job.environment.get(name) for job in (*jobs.values(), *sweep.jobs.values())}
        if name.startswith(_READ_ONCE) and len(values) > 1:
            problem = "can't differ between the jobs of one process. Use hydra/launcher=joblib."
            raise SettingError(f"hydra.job.env_set.{name}", problem)
    configs, callbacks = {}, sweep.context.callbacks
    for number, job in jobs.items() if sweep.config.hydra.callbacks else ():
        config = configs[number] = copy.deepcopy(sweep.compose(number, numbered[number]))
        config.hydra.runtime.output_dir = str(job.folder)
        returns[number].cfg = OmegaConf.create(job.settings)
        with env_override(job.environment):
            callbacks.on_job_start(config=config, task_function=sweep)

    def report(number: int, outcome: "Result | Exception") -> None:
        job, returned = jobs[number], returns[number]
        if isinstance(outcome, Exception):
            returned.status, returned.return_value = JobStatus.FAILED, job.as_typed(outcome)
        else:
            returned.status = JobStatus.COMPLETED
            returned.return_value = sweep.sign * job.cost(outcome)
        if configs:
            callbacks.on_job_end(config=configs[number], job_return=returned)

    # With max_failure_rate, Optuna allows trials with bad settings.
    for number, job in jobs.items() if sweep.config.hydra.sweeper.get("max_failure_rate") else ():
        try:
            sweep.checked([job])
        except SaneJaxError as error:
            report(number, error)
    runnable = [job for n, job in jobs.items() if returns[n].status == JobStatus.UNKNOWN]
    sweep.checked(runnable)
    groups: dict[tuple[object, ...], list[Job]] = defaultdict(list)
    for job in runnable:
        groups[job.value("device"), *job.environment.items(), *user_targets(job.settings)].append(
            job
        )

    from sane_jax.cli.progress import describe_progress, status_line
    from sane_jax.storage.durable import train_each_into_folder

    def progress_line(batch: Sequence) -> str:
        ended = sum(each.status != JobStatus.UNKNOWN for each in returns.values())
        span = f"{ended + 1:,} to {ended + len(batch):,} of {len(jobs):,}"
        return f"Jobs {span}: {describe_progress(batch)}"

    with status_line("Compiling") as show:
        for group in groups.values():
            with group[0].running(sweep.code(group[0])):
                train_each_into_folder(
                    sweep.checked(group),
                    lambda index, outcome, group=group: report(group[index].number, outcome),  # type: ignore
                    device=group[0].value("device"),
                    observe=lambda batch: show(progress_line(batch)),
                )
    return list(returns.values())
