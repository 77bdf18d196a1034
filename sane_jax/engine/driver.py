"""The host's side: deals jobs into cohorts, keeps the device busy, and reports back often."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from sane_jax import trees
from sane_jax.engine.backends.devices import free_host_bytes, usable_cores
from sane_jax.engine.backends.host import HostRunner
from sane_jax.engine.jobs import Amend, Job, Runner, Update
from sane_jax.engine.program import Program, program_for
from sane_jax.engine.shapes import Signature, outline

SECONDS_PER_UPDATE = 0.25


def runner_for(
    job_signature: Signature,
    devices: Sequence[jax.Device],
    runs: int,
    kernel: str = "auto",
    shard: str = "runs",
) -> Runner:
    """Its compilation goes on in the background."""
    if outline(job_signature).task.runs_on_host:
        return HostRunner(job_signature)
    return DeviceRunner(program_for(job_signature, devices, runs, kernel, shard))


class DeviceRunner(NamedTuple):
    program: Program

    @property
    def path(self) -> str:
        return "fused" if self.program.layout.fused else "portable"

    def wait(self) -> None:
        self.program.wait()

    def drive(self, jobs: Job, amend: Amend | None = None) -> Iterator[Update]:
        program, count = self.program, trees.length(jobs)
        workers = min(count, usable_cores() if program.on_one_cpu else 1)
        if workers > 1:
            workers = int(np.clip(free_host_bytes() // program.working_bytes, 1, workers))
        cohorts = min(count, workers * math.ceil(count / (workers * program.places)))
        queue = deque(
            _drive_cohort(program, jobs, positions, amend)
            for positions in np.array_split(np.arange(count), cohorts)
        )
        if workers == 1:
            for cohort in queue:
                yield from cohort
            return

        # XLA lets go of the interpreter while it runs, so each thread keeps a core busy.
        with ThreadPoolExecutor(workers, thread_name_prefix="sane_jax_cohort") as pool:
            under_way: dict[Future[Update], Iterator[Update]] = {}
            while queue or under_way:
                while queue and len(under_way) < workers:
                    cohort = queue.popleft()
                    under_way[pool.submit(next, cohort)] = cohort
                for finished in wait(under_way, return_when=FIRST_COMPLETED).done:
                    cohort, update = under_way.pop(finished), finished.result()
                    if update.active.any():
                        under_way[pool.submit(next, cohort)] = cohort
                    yield update


def _drive_cohort(
    program: Program, all_jobs: Job, positions: Int[np.ndarray, " cohort"], amend: Amend | None
) -> Iterator[Update]:
    seats = program.seat(len(positions))
    padded = np.full(program.places, positions[0])
    padded[seats] = positions
    active = np.isin(np.arange(program.places), seats)
    jobs = program.send(trees.take(all_jobs, padded))
    cohort = program.open(jobs, program.send(active))
    if amend:
        cohort = cohort._replace(runs=program.send(amend(padded, program.fetch(cohort.runs))))

    while active.any():
        began = time.perf_counter()
        quota = int(np.clip(program.speed * SECONDS_PER_UPDATE, 1, 2**28))
        cohort, log = program.advance(jobs, cohort, quota)
        runs, active, log = program.fetch((cohort.runs, cohort.active, log))
        if spent := int(log.spent.max()):
            program.speed = spent / (time.perf_counter() - began)

        # Each device has logged into its own stretch of the rows.
        [rows] = np.nonzero(log.run_index >= 0)
        device = rows // (len(log.run_index) // program.cohorts)
        logged = padded[device * program.layout.cohort_size + log.run_index[rows]]
        records = trees.take(log.records, rows)
        yield Update(positions, trees.take(runs, seats), active[seats], logged, records)
