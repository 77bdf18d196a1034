"""Running experiments."""

import operator
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from sane_jax import trees
from sane_jax.engine.backends.devices import find_devices
from sane_jax.engine.driver import runner_for
from sane_jax.engine.jobs import Update
from sane_jax.engine.tracing import stack_jobs, trace_job, unchanging_code
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.protocols.task import Task
from sane_jax.training.assessment import Assessment, assess
from sane_jax.training.experiment import Experiment
from sane_jax.training.loop import Generation, Run
from sane_jax.training.progress import History, Progress, Seconds
from sane_jax.training.result import Result

Observer = Callable[[Sequence[Progress]], None]


@unchanging_code()
def train(
    algorithm: Algorithm,
    task: Task,
    *,
    device: str = "auto",
    init_from: Result | None = None,
    observe: Observer | None = None,
    **settings: Any,
) -> Result:
    """Evolve a controller. `settings` are the other fields of Experiment, such as seed and runs.

    `init_from` starts from the final populations of an earlier result. `observe` is called a few
    times a second.

    >>> import sane_jax
    >>> result = train(sane_jax.SANE(), sane_jax.CartPole(pole_length=1.0), seed=7, runs=3)
    >>> result.seeds.tolist(), int(result.champion(0)([0.0, 0.0, 0.1, 0.5]))
    ([7, 8, 9], 1)
    """
    progress = Progress(_fitting(Experiment(algorithm=algorithm, task=task, **settings), device))
    if init_from is not None:
        progress.start_from(init_from.state.search)
    return dict(continue_training([progress], device=device, observe=observe))[0]


@unchanging_code()
def train_many(
    experiments: Sequence[Experiment], *, device: str = "auto", observe: Observer | None = None
) -> list[Result]:
    """Experiments that differ only in numbers share one compilation and one device batch."""
    fresh = [Progress(_fitting(experiment, device)) for experiment in experiments]
    results = dict(continue_training(fresh, device=device, observe=observe))
    return [results[index] for index in range(len(fresh))]


def continue_training(
    progresses: Sequence[Progress], *, device: str = "auto", observe: Observer | None = None
) -> Iterator[tuple[int, Result]]:
    """Take each experiment to its end, and yield its index and result a device batch at a time."""
    for indices in device_batches([progress.experiment for progress in progresses]):
        members = [progresses[index] for index in indices]
        results = _train_together(members, find_devices(device), observe or (lambda _: None))
        yield from zip(indices, results, strict=True)


@unchanging_code()
def device_batches(experiments: Sequence[Experiment]) -> list[list[int]]:
    """The indices of the experiments, grouped by the program that they share."""
    batches = defaultdict(list)
    for index, experiment in enumerate(experiments):
        batches[trace_job(experiment.search), experiment.kernel, experiment.shard].append(index)
    return list(batches.values())


def _fitting(experiment: Experiment, device: str) -> Experiment:
    experiment.check_fits(device)
    return experiment


@unchanging_code()
def _train_together(
    progresses: Sequence[Progress], devices: Sequence[jax.Device], observe: Observer
) -> list[Result]:
    began = time.perf_counter()
    experiments = [progress.experiment for progress in progresses]
    owner = np.repeat(np.arange(len(experiments)), [each.runs for each in experiments])
    run_number = np.concatenate([np.arange(each.runs) for each in experiments])
    seeds = np.concatenate([each.seeds for each in experiments]).astype(np.uint32)

    def for_each_run(jobs: list[Any]) -> Any:
        return trees.take(stack_jobs(jobs), owner).replace(seed=seeds)

    first, assessments = experiments[0], list(map(_blank_assessment, progresses))
    runner = runner_for(trace_job(first.search), devices, len(owner), first.kernel, first.shard)
    tester = runner_for(trace_job(assessments[0]), devices, len(owner), first.kernel)
    runner.wait()
    tester.wait()
    compiled = searched = time.perf_counter()
    earlier = [progress.seconds for progress in progresses]

    def clock(index: int, now: float) -> None:
        spent = (compiled - began, searched - compiled, now - began)
        progresses[index].seconds = Seconds(*map(operator.add, earlier[index], spent))

    def amend(positions: np.ndarray, runs: Run) -> Run:
        for index in np.unique(owner[positions]):
            places = np.flatnonzero(owner[positions] == index)
            progresses[index].restore(run_number[positions[places]], runs, places)
        return runs

    def record(update: Update) -> None:
        for index in np.unique(owner[update.positions]):
            places = np.flatnonzero(owner[update.positions] == index)
            rows = np.flatnonzero(owner[update.record_positions] == index)
            clock(index, searched)
            progresses[index].record(
                run_number[update.positions[places]],
                trees.take(update.runs, places),
                ~update.active[places],
                History(
                    run_number[update.record_positions[rows]],
                    Generation(*trees.take(update.records, rows)),
                ),
            )

    searches = for_each_run([each.search for each in experiments])
    all_new = all(progress.is_new for progress in progresses)
    for update in runner.drive(searches, None if all_new else amend):
        searched = time.perf_counter()
        record(update)
        observe(progresses)

    champions = jax.tree.map(
        lambda *leaves: np.concatenate(leaves), *(each.state.champion for each in progresses)
    )
    scores = assess(tester, assessments[0], for_each_run(assessments).replace(genome=champions))
    tested = time.perf_counter()

    def result(index: int, progress: Progress) -> Result:
        crowned = np.isfinite(progress.state.champion_score)
        test_return, generalization = (
            np.where(crowned, column[owner == index], np.nan) for column in scores
        )
        clock(index, tested)
        return Result.of(
            progress,
            test_return=test_return,
            generalization=generalization,
            device=runner.device,
            path=runner.path,
        )

    return [result(index, progress) for index, progress in enumerate(progresses)]


def _blank_assessment(progress: Progress) -> Assessment:
    search = progress.experiment.search
    return Assessment(
        task=search.task.for_testing(),
        encoding=search.encoding,
        genome=trees.take(progress.state.champion, 0),
        seed=search.seed,
        max_steps=np.int32(search.task.test_steps or search.max_steps),
    )
