"""The program that runs on the device: a cohort of runs, each going at its own pace.

Each round, the runs whose batch is done conclude it and propose the next. Then the running episodes
of all the runs are played together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from sane_jax import trees
from sane_jax.engine.compiler import jaxprs
from sane_jax.engine.jobs import Batch, Job, JobState, Outcomes, Record
from sane_jax.engine.schedule import Schedule
from sane_jax.engine.scheduling.blocks import Slots, play_round
from sane_jax.engine.scheduling.queues import for_each_block
from sane_jax.engine.tracing import Functions, Shapes

LOG_ROWS = 4_096


class Cohort(NamedTuple):
    runs: JobState
    active: Bool[Array, " runs"]
    proposed: Bool[Array, " runs"]
    batches: Batch
    slots: Slots


class Log(NamedTuple):
    """The batches concluded during one call, in order."""

    spent: Int[Array, " 1"]  # of the quota
    rows: Int[Array, " 1"]
    run_index: Int[Array, " capacity"]  # -1 where unused
    records: Record


def one_run(shapes: Shapes) -> Cohort:
    """The shapes of what a cohort holds for each run."""
    flag = shapes.episode.terminated
    slots = trees.stacked_shapes(Slots(shapes.episode, flag, shapes.judgement), shapes.slots)
    return Cohort(shapes.run, flag, flag, shapes.batch, slots)


def open_cohort(
    schedule: Schedule, functions: Functions, like: Cohort, jobs: Job, active: Bool[Array, " runs"]
) -> Cohort:
    """New runs for a stack of jobs. Those that aren't `active` are padding."""
    begin = jax.vmap(lambda job: jaxprs.call(functions.begin, job))

    def begin_group(index: Int[Array, " group"], runs: JobState) -> JobState:
        real = jnp.where(index < len(active), index, index[0])
        return trees.put(runs, index, begin(trees.gather(jobs, real)))

    blank = trees.zeros(like, active.shape)
    runs = for_each_block(active, schedule.group_size, begin_group, blank.runs)
    return blank._replace(runs=runs, active=active)


def advance(
    schedule: Schedule, functions: Functions, jobs: Job, cohort: Cohort, quota: Int[Array, " runs"]
) -> tuple[Cohort, Log]:
    """Work until all runs end, the log is full, or about `quota` steps of a block are spent."""
    capacity = max(LOG_ROWS, 8 * schedule.cohort_size)
    records = trees.zeros(functions.conclude.outputs[1], (capacity,))

    def unfinished(carry: tuple[Cohort, Log]) -> Bool[Array, ""]:
        cohort, log = carry
        room = log.rows[0] + schedule.cohort_size < capacity  # the last row takes what isn't logged
        return cohort.active.any() & room & (log.spent[0] < quota[0])

    def one_round(carry: tuple[Cohort, Log]) -> tuple[Cohort, Log]:
        cohort, log = carry
        cohort, log = for_each_block(
            cohort.active & ~cohort.slots.running.any(axis=1),
            schedule.group_size,
            lambda index, carry: _turn_over(schedule, functions, jobs, index, *carry),
            (cohort, log),
        )
        slots, steps = play_round(schedule, functions, jobs, cohort.batches, cohort.slots)
        slots = slots._replace(running=slots.running & _needed(cohort.batches, slots))
        return cohort._replace(slots=slots), log._replace(spent=log.spent + steps)

    none = jnp.zeros(1, jnp.int32)
    log = Log(none, none, jnp.full(capacity, -1, jnp.int32), records)
    return lax.while_loop(unfinished, one_round, (cohort, log))


def _needed(batch: Batch, slots: Slots) -> Bool[Array, "*runs slots"]:
    """The slots in use, up to and including the first decisive success."""
    order = lax.broadcasted_iota(jnp.int32, slots.running.shape, slots.running.ndim - 1)
    decided = jnp.where(slots.judgements.succeeded & batch.decisive, order, order.shape[-1])
    return (batch.step_limits > 0) & (order <= decided.min(axis=-1, keepdims=True))


def _turn_over(
    schedule: Schedule,
    functions: Functions,
    jobs: Job,
    index: Int[Array, " group"],
    cohort: Cohort,
    log: Log,
) -> tuple[Cohort, Log]:
    """Conclude the batches of a group of runs, and start their next ones."""

    def turn(job: Job, run: JobState, proposed: Array, batch: Batch, slots: Slots) -> Any:
        outcomes = Outcomes.of(_needed(batch, slots), slots.episodes, slots.judgements)
        run, record = lax.cond(
            proposed,
            lambda: jaxprs.call(functions.conclude, job, run, batch, outcomes),
            lambda: (run, jax.tree.map(jnp.zeros_like, trees.take(log.records, 0))),
        )
        return run, record, jaxprs.call(functions.propose, job, run)

    real = index < schedule.cohort_size
    group = (jobs, cohort.runs, cohort.proposed, cohort.batches, cohort.slots)
    if schedule.group_size == 1:  # without vmap, a branch that isn't taken costs nothing
        index, real, put = index[0], real[0], trees.put_one
        runs, records, batches = turn(*trees.gather(group, index))
    else:
        put = trees.put
        runs, records, batches = jax.vmap(turn)(
            *trees.gather(group, jnp.where(real, index, index[0]))
        )

    logged = real & cohort.proposed[index]
    spare = len(log.run_index) - 1
    row = jnp.where(
        logged, log.rows[0] + jnp.cumsum(logged, dtype=jnp.int32).reshape(logged.shape) - 1, spare
    )
    entries = (jnp.where(logged, index, -1), records)
    log = Log(log.spent, log.rows + logged.sum(dtype=jnp.int32), *put(log[2:], row, entries))

    in_use = batches.step_limits > 0
    old = cohort.slots
    steps, running, succeeded = put(
        (old.episodes.steps, old.running, old.judgements.succeeded), index, (0, in_use, False)
    )
    slots = Slots(
        old.episodes._replace(steps=steps), running, old.judgements._replace(succeeded=succeeded)
    )
    updated = put(cohort[:4], index, (runs, in_use.any(axis=-1), True, batches))
    return Cohort(*updated, slots), log
