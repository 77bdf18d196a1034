"""Packing the running episodes of all runs into blocks, and giving each block a burst of steps.

Young episodes go first, since most end soon. Old ones wait until only they are left, and so
advance together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.layout import Layout as MemoryLayout
from jax.experimental.layout import with_layout_constraint
from jaxtyping import Array, Bool, Float, Int

from sane_jax import trees
from sane_jax.engine.jobs import Batch, Job
from sane_jax.engine.layout import DEVICE_AXIS, Layout
from sane_jax.engine.player import Player
from sane_jax.engine.scheduling.burst import REGROUPING_COST, Patience, burst
from sane_jax.engine.scheduling.queues import for_each_block
from sane_jax.protocols.task import Episode

OLD_AGE = 1_024


class Slots(NamedTuple):
    """Each field has the leading axes (run, slot)."""

    episodes: Episode  # one that has taken no step is yet to be reset
    running: Bool[Array, "runs slots"]
    fitness: Float[Array, "runs slots"]
    succeeded: Bool[Array, "runs slots"]


def play_round(
    layout: Layout, jobs: Job, batches: Batch, slots: Slots
) -> tuple[Slots, Int[Array, ""]]:
    """The slots after one burst for each block, and about how many steps of a block that took."""
    chosen, age = _choose(layout, batches, slots)
    chosen = chosen.ravel()
    if layout.sharers > 1:
        chosen &= jnp.arange(len(chosen)) % layout.sharers == lax.axis_index(DEVICE_AXIS)
    count = chosen.sum()

    def play_in_blocks_of(lanes: int) -> tuple[Slots, Array]:
        # With one block, regrouping helps only the runs that wait for their next batch.
        unhurried = (count <= lanes) & (age == OLD_AGE)
        patience = Patience(jnp.where(unhurried, 2 * lanes * REGROUPING_COST, 0), age)

        def play(index: Array, carry: tuple[Slots, Array]) -> tuple[Slots, Array]:
            slots, steps = _play_block(layout, jobs, batches, carry[0], index, patience)
            return slots, carry[1] + steps + REGROUPING_COST

        return for_each_block(chosen, lanes, play, (slots, jnp.int32(0)))

    if layout.few_lanes == layout.lanes:
        played, steps = play_in_blocks_of(layout.lanes)
    else:
        played, steps = lax.cond(
            count <= layout.few_lanes,
            lambda: play_in_blocks_of(layout.few_lanes),
            lambda: play_in_blocks_of(layout.lanes),
        )
    if layout.sharers > 1:
        played = jax.tree.map(lambda leaf: _from_owners(leaf, layout.sharers), played)
        steps = lax.pmax(steps, DEVICE_AXIS)
    return played, steps


def _choose(
    layout: Layout, batches: Batch, slots: Slots
) -> tuple[Bool[Array, "runs slots"], Int[Array, ""]]:
    """The episodes to step next, and the age at which they no longer hold a block open."""
    young = slots.running & (slots.episodes.steps < OLD_AGE)

    def oldest_first() -> tuple[Array, Array]:
        # A run's later episodes matter only if its first fails, so they get only spare lanes.
        share = jnp.maximum(layout.few_lanes // jnp.maximum(slots.running.any(axis=1).sum(), 1), 1)
        rank = jnp.cumsum(slots.running & batches.decisive, axis=1)
        return slots.running & (rank <= share), jnp.int32(jnp.iinfo(jnp.int32).max)

    def young_first() -> tuple[Array, Array]:
        all_fit = slots.running.sum() <= layout.few_lanes  # so the old ones ride for free
        return jnp.where(all_fit, slots.running, young), jnp.int32(OLD_AGE)

    return lax.cond(young.any(), young_first, oldest_first)


def _from_owners(leaf: Array, devices: int) -> Array:
    """Every device's copy of the slots, with each slot as the device that plays it has it."""
    flat = lax.collapse(leaf, 0, 2)
    own = jnp.arange(0, len(flat), devices) + lax.axis_index(DEVICE_AXIS)
    shared = lax.all_gather(flat[jnp.minimum(own, len(flat) - 1)], DEVICE_AXIS, axis=1)
    return lax.collapse(shared, 0, 2)[: len(flat)].reshape(leaf.shape)


def _play_block(
    layout: Layout,
    jobs: Job,
    batches: Batch,
    slots: Slots,
    index: Int[Array, " lanes"],
    patience: Patience,
) -> tuple[Slots, Int[Array, ""]]:
    """Give one burst to the slots at a flat `index`, and return how many steps it took."""
    width = slots.running.shape[1]
    real = index < slots.running.size

    def locate(index: Array) -> tuple[Array, Array]:
        return lax.div(index, width), lax.rem(index, width)

    def move_lanes(tree: Any, source: int, destination: int) -> Any:
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, source, destination), tree)

    def gather(jobs: Job, batches: Batch, stored: Episode, index: Array, real: Array) -> Any:
        run, slot = layout.materialize(locate(jnp.where(real, index, index[0])))
        genome_index, keys, step_limits, learning = layout.materialize(
            trees.gather(batches[1:5], (run, slot))
        )
        gathered = (
            *trees.gather((jobs.task, jobs.encoding), run),
            layout.materialize(trees.gather(batches.genomes, (run, genome_index))),
            (keys, jnp.where(real, step_limits, 0), learning),
            trees.gather(stored, (run, slot)),
        )
        task, encoding, genomes, fixed, episodes = move_lanes(gathered, 0, layout.lane_axis)
        decode = layout.across_lanes(type(encoding).decode)
        parameters = _in_row_order(decode(encoding, _in_row_order(genomes)))
        players = Player(task, encoding.policy, parameters, *fixed)
        reset = layout.across_lanes(
            lambda player, episode: trees.select(episode.steps == 0, player.begin(), episode)
        )
        fresh = jnp.any(episodes.steps == 0)
        return players, lax.cond(fresh, reset, lambda _, episodes: episodes, players, episodes)

    players, episodes = gather(jobs, batches, slots.episodes, index, real)
    episodes, steps = burst(layout, players, episodes, patience)
    running = players.is_running(episodes)
    fitness, succeeded = layout.across_lanes(Player.judge)(players, episodes)
    played = Slots(
        move_lanes(episodes, layout.lane_axis, 0), running, fitness, succeeded & ~running
    )
    if layout.platform != "cpu":
        return trees.put(slots, locate(index), played), steps

    # One loop for all the arrays, which unlike their scatters can join a single function.
    def put_lane(lane: Int[Array, ""], slots: Slots) -> Slots:
        return trees.put_one(slots, *trees.gather((places, played), lane))

    places = locate(index)
    return lax.fori_loop(0, real.sum(), put_lane, slots), steps


def _in_row_order(tree: Any) -> Any:
    """Makes XLA really move the lanes, where it would only relabel the axes."""

    def constrain(leaf: Array) -> Array:
        return with_layout_constraint(leaf, MemoryLayout(tuple(range(leaf.ndim))))

    return jax.tree.map(constrain, tree)
