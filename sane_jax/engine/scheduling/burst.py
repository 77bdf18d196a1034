"""Stepping a block of episodes together until it pays to regroup them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from sane_jax.engine.compiler import jaxprs
from sane_jax.engine.player import Player
from sane_jax.engine.schedule import Schedule
from sane_jax.protocols.task import Episode

REGROUPING_COST = 64  # of moving one episode to another block, in steps


class Patience(NamedTuple):
    """When a burst ends, besides when its episodes do."""

    idle_steps: Int[Array, ""]  # that finished episodes may waste, beyond regrouping's own cost
    age: Int[Array, ""]  # stop once every running episode has taken this many steps


class _Tally(NamedTuple):
    carried: Any
    steps: Int[Array, ""]
    idle: Int[Array, ""]
    running: Int[Array, ""]
    youngest: Int[Array, ""]


def burst(
    schedule: Schedule, step: jaxprs.Traced, players: Player, episodes: Episode, patience: Patience
) -> tuple[Episode, Int[Array, ""]]:
    """The episodes further on, and the number of steps taken."""
    stepping = schedule.stepper.begin(step, players, episodes)

    def census(carried: Any) -> tuple[Int[Array, ""], Int[Array, ""]]:
        # An Episode ends in its four scalars, whether or not it has been unpacked.
        counters = Episode((), (), *carried[-4:])
        running = players.is_running(counters)
        return running.sum(dtype=jnp.int32), jnp.where(running, counters.steps, patience.age).min()

    at_first, youngest = census(stepping.carried)
    if schedule.stepper.stops_by_itself:
        most = jnp.clip(patience.age - youngest, 1, schedule.longest_burst)
        after = stepping.episodes(stepping.advance(stepping.carried, most))
        return after, jnp.max(after.steps - episodes.steps)

    def worth_continuing(tally: _Tally) -> Bool[Array, ""]:
        cheap = tally.idle <= tally.running * REGROUPING_COST + patience.idle_steps
        return (tally.youngest < patience.age) & cheap & (tally.steps < schedule.longest_burst)

    def advance(tally: _Tally) -> _Tally:
        # An episode tends to last as long again, so checks grow rarer with the youngest one's age.
        stride = jnp.clip(
            tally.youngest // 16, schedule.steps_per_check, 16 * schedule.steps_per_check
        )
        carried = stepping.advance(tally.carried, stride)
        idle = tally.idle + (at_first - tally.running) * stride
        return _Tally(carried, tally.steps + stride, idle, *census(carried))

    start = _Tally(stepping.carried, jnp.int32(0), jnp.int32(0), at_first, youngest)
    end = lax.while_loop(worth_continuing, advance, start)
    return stepping.episodes(end.carried), end.steps
