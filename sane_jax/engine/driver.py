"""The host's side: deals jobs into cohorts, keeps the device busy, and reports back often."""

import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

import jax
import numpy as np
from jaxtyping import Int

from sane_jax import trees
from sane_jax.engine.backends.devices import free_bytes, gigabytes, on_any_host
from sane_jax.engine.jobs import Amend, Deferred, Job, JobState, Update
from sane_jax.engine.program import Leaves, program_for
from sane_jax.engine.schedule import Schedule
from sane_jax.engine.scheduling import scheduler
from sane_jax.engine.threads import Threads
from sane_jax.engine.tracing import TracedJob
from sane_jax.errors import SettingError

SECONDS_PER_UPDATE = 0.25


class DeviceRunner:
    def __init__(self, job: TracedJob, schedule: Schedule, devices: tuple[jax.Device, ...]) -> None:
        self._job, self.program = job, program_for(job, schedule, devices)
        self.device = schedule.backend.platform
        self.path = schedule.stepper.path

    def wait(self) -> None:
        """A program that turns out not to fit is compiled again, for narrower blocks."""
        devices = self.program.devices
        # The program's needs include the data, of which some is on the device already.
        held = trees.count_bytes([each for each in self._job.data if isinstance(each, jax.Array)])
        while on_any_host(self.program.needed_bytes > (free := free_bytes(devices[0]) + held)):
            narrower = self.program.schedule.narrower()
            if narrower is None:
                raise SettingError(
                    "task",
                    f"needs {gigabytes(self.program.needed_bytes)} for the smallest block of "
                    f"episodes, and {gigabytes(free)} is free. Use a smaller network or less data.",
                )
            self.program = program_for(self._job, narrower, devices)

    def drive(self, jobs: Job, amend: Amend | None = None) -> Iterator[Update]:
        self.wait()
        program, count = self.program, trees.length(jobs)
        workers = min(count, program.schedule.backend.workers(len(program.devices)))
        if workers > 1:
            fitting = free_bytes(program.devices[0]) // program.needed_bytes
            workers = int(np.clip(fitting, 1, workers))
        cohorts = min(count, workers * math.ceil(count / (workers * program.capacity)))
        data = program.share(list(self._job.data))
        queue = deque(
            self._drive_cohort(data, jobs, positions, amend)
            for positions in np.array_split(np.arange(count), cohorts)
        )
        if workers == 1 and (self.device == "cpu" or jax.process_count() > 1):
            for cohort in queue:
                yield from cohort
            return

        # XLA lets go of the interpreter while it runs. So each thread keeps a core or the card
        # busy, while this one deals with the last update.
        with Threads(workers, thread_name_prefix="sane_jax_cohort") as pool:
            under_way: dict[Future[Update], Iterator[Update]] = {}

            def go_on(cohort: Iterator[Update]) -> None:
                under_way[pool.submit(next, cohort)] = cohort

            for _ in range(workers):
                go_on(queue.popleft())
            while under_way:
                for finished in wait(under_way, return_when=FIRST_COMPLETED).done:
                    cohort, update = under_way.pop(finished), finished.result()
                    if update.active.any() or queue:
                        go_on(cohort if update.active.any() else queue.popleft())
                    yield update

    def _drive_cohort(
        self, data: Leaves, stack: Job, positions: Int[np.ndarray, " cohort"], amend: Amend | None
    ) -> Iterator[Update]:
        program, rows = self.program, self.program.rows_for(len(positions))
        cohort_tree = jax.tree.structure(scheduler.one_run(self._job.shapes))
        log_tree = jax.tree.structure(scheduler.Log(0, 0, 0, self._job.record))  # type: ignore[arg-type]
        # The program's shapes are fixed, so spare rows hold inactive copies of the first job.
        padded = np.full(program.capacity, positions[0])
        padded[rows] = positions
        active = np.isin(np.arange(program.capacity), rows)
        jobs = program.send(trees.take(jax.tree.leaves(stack), padded))
        cohort = jax.tree.unflatten(cohort_tree, program.open(data, jobs, program.send(active)))
        if amend:
            cohort = cohort._replace(runs=program.send(amend(padded, program.fetch(cohort.runs))))

        while active.any():
            began = time.perf_counter()
            quota = int(np.clip(program.speed * SECONDS_PER_UPDATE, 1, 2**28))
            after, entries = program.advance(data, jobs, jax.tree.leaves(cohort), quota)
            cohort, log = (
                jax.tree.unflatten(cohort_tree, after),
                jax.tree.unflatten(log_tree, entries),
            )
            active, log = program.fetch((cohort.active, log))
            if spent := int(log.spent.max()):
                program.speed = spent / (time.perf_counter() - began)

            # Each device has logged into its own stretch of the entries.
            [used] = np.nonzero(log.run_index >= 0)
            device = used // (len(log.run_index) // program.cohorts)
            logged = padded[device * program.schedule.cohort_size + log.run_index[used]]
            records = trees.take(log.records, used)
            runs = self._fetch(cohort.runs, rows, whole=not active.any())
            yield Update(positions, runs, active[rows], logged, records)

    def _fetch(self, runs: JobState, rows: Int[np.ndarray, " cohort"], whole: bool) -> JobState:
        """A card doesn't wait while populations are copied that no checkpoint will need."""
        if whole or self.device == "cpu" or jax.process_count() > 1:
            return trees.take(self.program.fetch(runs), rows)
        leaves, tree = jax.tree.flatten(runs)
        scalars = iter(self.program.fetch([leaf for leaf in leaves if leaf.ndim == 1]))
        # The next call reuses the arrays' memory, so the card keeps a copy.
        others = iter(self.program.send([leaf for leaf in leaves if leaf.ndim > 1]))
        news = [
            next(scalars)[rows] if x.ndim == 1 else Deferred(next(others), rows) for x in leaves
        ]
        return jax.tree.unflatten(tree, news)
