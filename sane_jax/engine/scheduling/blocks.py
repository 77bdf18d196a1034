"""Packing the running episodes of all runs into blocks, and giving each block a burst of steps.

Young episodes go first, since most end soon. Old ones wait until only they are left, and so
advance together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Bool, Int

from sane_jax import trees
from sane_jax.engine.jobs import Batch, Job
from sane_jax.engine.player import Judgement, Player
from sane_jax.engine.schedule import DEVICE_AXIS, Schedule
from sane_jax.engine.scheduling.burst import REGROUPING_COST, Patience, burst
from sane_jax.engine.scheduling.queues import for_each_block
from sane_jax.engine.tracing import Functions
from sane_jax.protocols.task import Episode

OLD_AGE = 1_024


class Slots(NamedTuple):
    """Each field has the leading axes (run, slot)."""

    episodes: Episode  # one that has taken no step is yet to be reset
    running: Bool[Array, "runs slots"]
    judgements: Judgement


def play_round(
    schedule: Schedule, functions: Functions, jobs: Job, batches: Batch, slots: Slots
) -> tuple[Slots, Int[Array, ""]]:
    """The slots after one burst for each block, and about how many steps of a block that took."""
    chosen, age = _choose(schedule, batches, slots)
    chosen, starts = chosen.ravel(), schedule.stepper.starts
    if schedule.replicas > 1:
        owner = jnp.arange(len(chosen)) // starts % schedule.replicas
        chosen &= owner == lax.axis_index(DEVICE_AXIS)
    genomes = chosen.reshape(-1, starts).any(axis=1)
    count = starts * genomes.sum(dtype=jnp.int32)

    def play_in_blocks_of(
        lanes: int, genomes: Array, start: tuple[Slots, Array]
    ) -> tuple[Slots, Array]:
        # With one block, regrouping helps only the runs that wait for their next batch.
        unhurried = (count <= lanes) & (age == OLD_AGE)
        patience = Patience(jnp.int32(2 * lanes * REGROUPING_COST) * unhurried, age)

        def play(index: Array, carry: tuple[Slots, Array]) -> tuple[Slots, Array]:
            if starts > 1:
                index = jnp.ravel(index[:, None] * starts + jnp.arange(starts, dtype=jnp.int32))
                index = jnp.where(
                    chosen.at[index].get(mode="fill", fill_value=False), index, len(chosen)
                )
            slots, steps = _play_block(
                schedule, functions, jobs, batches, carry[0], index, patience
            )
            return slots, carry[1] + steps + REGROUPING_COST

        return for_each_block(genomes, lanes // starts, play, start)

    played, steps = slots, jnp.int32(0)
    if schedule.few_lanes < schedule.lanes:
        # One loop after another, of which only one has work. A branch would copy all the slots.
        few = count <= schedule.few_lanes
        played, steps = play_in_blocks_of(schedule.few_lanes, genomes & few, (played, steps))
        genomes &= ~few
    played, steps = play_in_blocks_of(schedule.lanes, genomes, (played, steps))
    if schedule.replicas > 1:
        played = jax.tree.map(lambda leaf: _from_owners(leaf, schedule.replicas, starts), played)
        steps = lax.pmax(steps, DEVICE_AXIS)
    return played, steps


def _choose(
    schedule: Schedule, batches: Batch, slots: Slots
) -> tuple[Bool[Array, "runs slots"], Int[Array, ""]]:
    """The episodes to step next, and the age at which they no longer hold a block open."""
    young = slots.running & (slots.episodes.steps < OLD_AGE)

    def oldest_first() -> tuple[Array, Array]:
        # A run's later episodes matter only if its first fails, so they get only spare lanes.
        share = jnp.maximum(
            schedule.few_lanes // jnp.maximum(slots.running.any(axis=1).sum(), 1), 1
        )
        rank = jnp.cumsum(slots.running & batches.decisive, axis=1, dtype=jnp.int32)
        return slots.running & (rank <= share), jnp.int32(jnp.iinfo(jnp.int32).max)

    def young_first() -> tuple[Array, Array]:
        all_fit = slots.running.sum() <= schedule.few_lanes  # so the old ones ride for free
        return jnp.where(all_fit, slots.running, young), jnp.int32(OLD_AGE)

    return schedule.backend.either(young.any(), young_first, oldest_first)


def _from_owners(leaf: Array, devices: int, starts: int) -> Array:
    """Every device's copy of the slots, with each slot as the device that plays it has it."""
    flat = leaf.reshape(leaf.shape[0] * leaf.shape[1] // starts, starts, *leaf.shape[2:])
    own = jnp.arange(0, len(flat), devices) + lax.axis_index(DEVICE_AXIS)
    shared = lax.all_gather(flat[jnp.minimum(own, len(flat) - 1)], DEVICE_AXIS, axis=1)
    return lax.collapse(shared, 0, 2)[: len(flat)].reshape(leaf.shape)


def _play_block(
    schedule: Schedule,
    functions: Functions,
    jobs: Job,
    batches: Batch,
    slots: Slots,
    index: Int[Array, " lanes"],
    patience: Patience,
) -> tuple[Slots, Int[Array, ""]]:
    """Give one burst to the slots at a flat `index`, and return how many steps it took."""
    stepper, width = schedule.stepper, np.int32(slots.running.shape[1])
    real = index < slots.running.size
    players, episodes = _gather(schedule, functions, jobs, batches, slots.episodes, index, real)

    def reset() -> Episode:
        choose = stepper.vmap(lambda new, old: trees.select(old.steps == 0, new, old))
        return choose(stepper.play(functions.reset, players), episodes)

    # A kernel's burst is long enough for its block to be reset whether it needs it or not.
    fresh = jnp.any(episodes.steps == 0)
    episodes = reset() if stepper.stops_by_itself else lax.cond(fresh, reset, lambda: episodes)
    episodes, steps = burst(schedule, functions.step, players, episodes, patience)
    running = players.is_running(episodes)
    judgements = stepper.play(functions.judge, players, episodes)
    judgements = judgements._replace(succeeded=judgements.succeeded & ~running)
    played = Slots(trees.move_axis(episodes, stepper.lane_axis, 0), running, judgements)
    slot_index = lax.div(index, width), lax.rem(index, width)
    return schedule.backend.store(slots, slot_index, played, real.sum(dtype=jnp.int32)), steps


def _gather(
    schedule: Schedule,
    functions: Functions,
    jobs: Job,
    batches: Batch,
    stored: Episode,
    index: Int[Array, " lanes"],
    real: Bool[Array, " lanes"],
) -> tuple[Player, Episode]:
    """A block's players and episodes. Lanes that aren't `real` have a step limit of 0."""
    stepper, materialize = schedule.stepper, schedule.backend.materialize

    def locate(index: Int[Array, " some"]) -> tuple[Array, Array]:
        width = np.int32(stored.steps.shape[1])
        index = jnp.where(index < stored.steps.size, index, 0)
        return materialize((lax.div(index, width), lax.rem(index, width)))

    slot_index = run, slot = locate(index)
    if stepper.starts > 1:
        run, slot = locate(index.reshape(-1, stepper.starts).min(axis=1))
    genome_index, keys, step_limits, learning = materialize(
        (
            trees.gather(batches.genome_index, (run, slot)),
            *trees.gather((batches.keys, batches.step_limits, batches.learning), slot_index),
        )
    )
    gathered = (
        *trees.gather((jobs.task, jobs.encoding, batches.policy), run),
        materialize(trees.gather(batches.genomes, (run, genome_index))),
        (keys, jnp.where(real, step_limits, 0), learning),
        trees.gather(stored, slot_index),
    )
    task, encoding, policy, genomes, own, episodes = trees.move_axis(gathered, 0, stepper.lane_axis)
    parameters = _in_row_order(stepper.map(functions.decode, encoding, _in_row_order(genomes)))
    return Player(task, policy, parameters, *own), episodes


def _in_row_order(tree: Any) -> Any:
    """Makes XLA really move the lanes, where it would only relabel the axes."""

    def constrain(leaf: Array) -> Array:
        return with_layout_constraint(leaf, Layout(tuple(range(leaf.ndim))))

    return jax.tree.map(constrain, tree)
