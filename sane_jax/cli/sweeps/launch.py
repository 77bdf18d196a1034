"""The work of the checking sweeper and of the batching launcher."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.jobs import Job
from sane_jax.cli.sweeps.plan import Planner
from sane_jax.cli.sweeps.sweep import Sweep, current_sweep, runs_here
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import HYDRA_SWEEP_FILE, atomic_write, earlier_work, shown

if TYPE_CHECKING:
    from sane_jax.storage.durable import Report
    from sane_jax.training.result import Result

Overrides = Sequence[str]


def sweep_grid(planner: Planner, launcher: Launcher, batches: list[list[Overrides]]) -> None:
    sweep = current_sweep()
    jobs = [planner.job(*numbered) for numbered in enumerate(itertools.chain(*batches))]
    _check_folders(jobs, sweep)
    planner.check(range(len(jobs)), runs_here=runs_here(planner.config))
    if sweep.writes and not (sweep.folder / HYDRA_SWEEP_FILE).exists():
        with atomic_write(sweep.folder / HYDRA_SWEEP_FILE) as file:
            file.write(OmegaConf.to_yaml(planner.config))
    sweep.jobs = jobs
    first = 0
    for batch in batches:
        try:
            returns = launcher.launch(batch, initial_job_idx=first)
        except (SaneJaxError, OSError):
            raise
        except Exception as error:  # how joblib and submitit tell of a job that was killed
            returns = []
            sweep.launcher_errors.append(error)
        for number, returned in enumerate(returns, first):
            if returned.status == JobStatus.FAILED:
                sweep.errors[number] = returned._return_value  # the property prints and raises
        first += len(batch)


def launch_as_batch(
    planner: Planner,
    numbered: Mapping[int, Overrides],
    context: HydraContext,
    task_function: TaskFunction,
) -> list[JobReturn]:
    hydra = planner.config.hydra
    jobs = {number: planner.job(number, overrides) for number, overrides in numbered.items()}
    returns = {
        number: JobReturn(job.overrides, job.config, working_dir=str(job.folder))
        for number, job in jobs.items()
    }
    configs: dict[int, DictConfig] = {}
    if len(hydra.callbacks) > 1:  # only the user's own need each job's whole config
        for number, overrides in numbered.items():
            config = configs[number] = copy.deepcopy(planner.compose(number, overrides))
            config.hydra.runtime.output_dir = str(jobs[number].folder)
            context.callbacks.on_job_start(config=config, task_function=task_function)

    def report(number: int, outcome: "Result | Exception") -> None:
        job, returned = jobs[number], returns[number]
        if isinstance(outcome, Exception):
            returned.status, returned.return_value = JobStatus.FAILED, job.as_typed(outcome)
        else:
            returned.status, returned.return_value = JobStatus.COMPLETED, job.objective(outcome)
        if configs:
            context.callbacks.on_job_end(config=configs[number], job_return=returned)

    with env_override(hydra.job.env_set):
        runnable = list(jobs)
        if hydra.sweeper.get("max_failure_rate"):  # Optuna then allows trials with bad settings
            for number in jobs:
                try:
                    planner.checked(number)
                except SaneJaxError as error:
                    report(number, error)
                    runnable.remove(number)
        planner.check(runnable)
        by_device = defaultdict(list)
        for number in runnable:
            by_device[jobs[number].config.device].append(number)
        for device, numbers in by_device.items():
            _train(planner, numbers, device, report)
    return list(returns.values())


def _train(planner: Planner, numbers: list[int], device: str, report: "Report") -> None:
    from sane_jax.cli.progress import describe_progress, status_line
    from sane_jax.storage.durable import train_each_into_folder

    ended = 0

    def count(index: int, outcome: "Result | Exception") -> None:
        nonlocal ended
        ended += 1
        report(numbers[index], outcome)

    with status_line("Compiling") as show:
        train_each_into_folder(
            [planner.checked(number) for number in numbers],
            count,
            device=device,
            observe=lambda batch: show(
                f"Jobs {ended + 1:,} to {ended + len(batch):,} of {len(numbers):,}: "
                + describe_progress(batch)
            ),
        )


def _check_folders(jobs: Sequence[Job], sweep: Sweep) -> None:
    if len({sweep.folder, *(job.folder for job in jobs)}) <= len(jobs):
        raise SettingError("hydra.sweep.subdir", "must give each job a folder of its own.")
    for job in jobs:
        if sweep.writes and not sweep.resumed and (kind := earlier_work(job.folder)):
            problem = f"already holds a {kind}: {shown(job.folder)}. Choose another."
            raise SettingError("hydra.sweep.dir", problem)
