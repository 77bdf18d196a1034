"""A job's functions, traced once. The rest of the engine never calls a task or a method."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from sane_jax import trees
from sane_jax.component import Component, is_own
from sane_jax.engine.afresh import remembered, trace_afresh
from sane_jax.engine.compiler import jaxprs, lanes, unroll
from sane_jax.engine.compiler.data import Data, fill_in, with_data, without_data
from sane_jax.engine.compiler.digest import Digest, digest
from sane_jax.engine.compiler.straighten import straightened
from sane_jax.engine.jobs import Batch, Job, JobState, Outcomes, Record
from sane_jax.engine.player import Judgement, Player
from sane_jax.engine.recent import Recent
from sane_jax.protocols.task import Episode, Task

AnyJob = TypeVar("AnyJob", bound=Job)


class Shapes(NamedTuple):
    """One job's arrays, as shapes and types alone."""

    job: Job
    run: JobState
    batch: Batch
    player: Player
    episode: Episode
    judgement: Judgement

    @property
    def slots(self) -> int:
        return self.batch.step_limits.shape[0]

    @property
    def genomes(self) -> int:
        return jax.tree.leaves(self.batch.genomes)[0].shape[0]

    @property
    def episode_bytes(self) -> int:
        return trees.count_bytes((self.player, self.episode))

    @property
    def outcomes(self) -> Outcomes:
        one = Outcomes.of(self.episode.terminated, self.episode, self.judgement)
        return trees.stacked_shapes(one, self.slots)

    @property
    def run_bytes(self) -> int:
        episodes = self.slots * trees.count_bytes((self.episode, self.judgement))
        return trees.count_bytes((self.run, self.batch)) + episodes

    @property
    def working_bytes(self) -> int:
        """With the copies that are alive at once while a run breeds."""
        return 4 * self.run_bytes


class Functions(NamedTuple):
    begin: jaxprs.Traced  # (job) -> run
    propose: jaxprs.Traced  # (job, run) -> batch
    conclude: jaxprs.Traced  # (job, run, batch, outcomes) -> (run, record)
    decode: jaxprs.Traced  # (encoding, genome) -> parameters
    reset: jaxprs.Traced  # (player) -> episode
    step: jaxprs.Traced  # (player, episode) -> episode
    judge: jaxprs.Traced  # (player, episode) -> judgement

    @property
    def of_an_episode(self) -> tuple[jaxprs.Traced, ...]:
        return self.decode, self.reset, self.step, self.judge

    def with_data(self, data: Sequence[Any]) -> "Functions":
        return Functions(*(with_data(each, data) for each in self))


class TracedJob:
    """It stands for all jobs that differ from this one only in numbers.

    Large arrays, whether the task holds them or its code closes over them, are set aside as
    `data`, which all runs and episodes share.
    """

    def __init__(self, job: Job, fields: Data, trace: Callable[..., jaxprs.Traced]) -> None:
        """`job` has placeholders for the `fields`."""
        self._tracer = trace
        self.example, self._fields, job = job, fields, trees.shapes(job)
        self._begin = self._trace(lambda job: job.begin(), job)
        self._propose = self._trace(propose, job, self._begin.outputs)
        batch = self._propose.outputs
        columns = (batch.genomes, batch.keys, batch.step_limits, batch.learning)
        genome, *slot = trees.one_row(columns)
        self._decode = self._trace(lambda each, genome: each.decode(genome), job.encoding, genome)
        player = Player(job.task, batch.policy, self._decode.outputs, *slot)
        self._reset = self._trace(Player.begin, player)
        episode = self._reset.outputs
        self._judge = self._trace(Player.judge, player, episode)
        self.shapes = Shapes(job, self._begin.outputs, batch, player, episode, self._judge.outputs)

    @property
    def functions(self) -> Functions:
        return self._separated[0]

    @property
    def data(self) -> Data:
        return self._separated[1]

    @property
    def record(self) -> Record:
        return self._conclude.outputs[1]

    @functools.cached_property
    def lane_bytes(self) -> int:
        """About the most that one episode needs while it is reset and stepped."""
        largest = max(map(jaxprs.largest_array_bytes, self.functions.of_an_episode))
        return 2 * (self.shapes.episode_bytes + largest)

    @functools.cached_property
    def step_equations(self) -> int:
        return sum(1 for _ in jaxprs.equations(self.functions.step.jaxpr))

    @functools.cached_property
    def allows_lanes_last(self) -> bool:
        return all(map(lanes.allows_lanes_last, self.functions.of_an_episode))

    @functools.cached_property
    def can_unroll(self) -> bool:
        return self.allows_lanes_last and unroll.can_unroll(straightened(self.functions.step))

    @functools.cached_property
    def digest(self) -> Digest:
        code = [(each.jaxpr, each.constants) for each in self.functions]
        groups = (*self.shapes.batch, *self.shapes.player, *self.shapes.episode)
        return digest(code, [len(jax.tree.leaves(group)) for group in groups])

    def with_fields(self, job: Job) -> Job:
        """One of the jobs that `stack_jobs` stacked, as it was before."""
        return fill_in(job, self._fields)

    # Traced only after the sizes have been checked, since a method may allocate as it is traced.
    @functools.cached_property
    def _conclude(self) -> jaxprs.Traced:
        shapes = self.shapes
        return self._trace(conclude, shapes.job, shapes.run, shapes.batch, shapes.outcomes)

    @functools.cached_property
    def _separated(self) -> tuple[Functions, Data]:
        step, data = self._trace(Player.step, self.shapes.player, self.shapes.episode), Data()
        search = (self._begin, self._propose, self._conclude)
        whole = (*search, self._decode, self._reset, step, self._judge)
        return Functions(*(without_data(each, data) for each in whole)), data

    def _trace(self, function: Callable[..., Any], *arguments: Any) -> jaxprs.Traced:
        def whole(fields: list[Any], *arguments: Any) -> Any:
            return function(*fill_in(arguments, fields))

        fields = list(self._fields)
        traced = self._tracer(whole, trees.shapes(fields), *arguments)
        return jaxprs.without_unused_constants(
            jaxprs.Traced(traced.jaxpr, traced.constants + fields, trees.shapes(traced.outputs))
        )


def propose(job: Job, run: JobState) -> Batch:
    return job.propose(run)


def conclude(job: Job, run: JobState, batch: Batch, outcomes: Outcomes) -> tuple[JobState, Record]:
    run, record = job.conclude(run, batch, outcomes)
    return run, tuple(record)


_own_jobs: Recent[Any, TracedJob] = Recent(256)


def trace_job(job: Job) -> TracedJob:
    """Jobs that can share a device batch get the same object, within `unchanging_code`."""
    fields = Data()
    job = _without_fields(job, fields)
    key = (trees.signature(job), fields, repr(jax.config.values))
    if not fields and _never_changes(job):
        return _own_jobs.get(key, lambda: TracedJob(job, fields, jaxprs.trace))
    return remembered(key, lambda: TracedJob(job, fields, trace_afresh))


def stack_jobs(jobs: Sequence[AnyJob]) -> AnyJob:
    """Jobs that share a device batch, as a runner takes them: without their tasks' large arrays."""
    return trees.stack_on_host([_without_fields(job, Data()) for job in jobs])


def _without_fields(job: AnyJob, fields: Data) -> AnyJob:
    def is_task(node: Any) -> bool:
        return isinstance(node, Task)

    return jax.tree.map(
        lambda node: fields.set_aside(node) if is_task(node) else node, job, is_leaf=is_task
    )


def _never_changes(value: Any) -> bool:
    """Whether all the code that it may run is this package's."""
    if isinstance(value, Component):
        trusted = not isinstance(value, Task) or value.skip_checks
        return trusted and is_own(type(value)) and _never_changes(value.fields())
    if isinstance(value, dict):
        return all(map(_never_changes, value.values()))
    if isinstance(value, tuple):
        return all(map(_never_changes, value))
    plain = bool | int | float | str | None | np.ndarray | np.generic | jax.Array
    return isinstance(value, plain) or is_own(type(value))
