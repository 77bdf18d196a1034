"""Running experiments."""

import operator
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from sane_jax import trees
from sane_jax.engine.afresh import unchanging_code
from sane_jax.engine.backends.devices import find_devices
from sane_jax.engine.jobs import Update
from sane_jax.engine.runners import runner_for
from sane_jax.engine.tracing import stack_jobs, trace_job
from sane_jax.training.assessment import Assessment, assess, length_of_test
from sane_jax.training.experiment import Experiment
from sane_jax.training.progress import History, Progress, Seconds
from sane_jax.training.result import Result
from sane_jax.training.run import Generation, Run

Observer = Callable[[Sequence[Progress]], None]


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
            members = np.flatnonzero(owner[positions] == index)
            progresses[index].restore(run_number[positions[members]], runs, members)
        return runs

    def record(update: Update) -> None:
        for index in np.unique(owner[update.positions]):
            members = np.flatnonzero(owner[update.positions] == index)
            rows = np.flatnonzero(owner[update.record_positions] == index)
            clock(index, searched)
            progresses[index].record(
                run_number[update.positions[members]],
                trees.take(update.runs, members),
                ~update.active[members],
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

    genomes, normalizers = jax.tree.map(
        lambda *leaves: np.concatenate(leaves),
        *((each.state.champion, each.state.normalizer) for each in progresses),
    )
    tests = for_each_run(assessments).replace(genome=genomes, normalizer=normalizers)
    scores = assess(tester, assessments[0], tests)
    tested = time.perf_counter()

    def result(index: int, progress: Progress) -> Result:
        clock(index, tested)
        return Result.of(progress, trees.take(scores, owner == index), runner.device, runner.path)

    return [result(index, progress) for index, progress in enumerate(progresses)]


def _blank_assessment(progress: Progress) -> Assessment:
    search, task = progress.experiment.search, progress.experiment.tested_task
    return Assessment(
        task=task,
        encoding=search.encoding,
        genome=trees.take(progress.state.champion, 0),
        normalizer=search.encoding.policy.normalizer,
        seed=search.seed,
        max_steps=np.int32(length_of_test(task, int(search.max_steps))),
    )
