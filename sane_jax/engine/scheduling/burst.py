"""Stepping a block of episodes together until it pays to regroup them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from sane_jax.engine.backends import fused
from sane_jax.engine.compiler import jaxprs, unroll
from sane_jax.engine.layout import Layout
from sane_jax.engine.player import Player
from sane_jax.protocols.task import Episode

REGROUPING_COST = 64  # of moving one episode to another block, in steps


class Patience(NamedTuple):
    """When a burst ends, besides when its episodes do."""

    idle_steps: Int[Array, ""]  # that finished episodes may waste, beyond regrouping's own cost
    age: Int[Array, ""]  # stop once every running episode has taken this many steps


class _Stepper(NamedTuple):
    step: Callable[[Any, Any], Any]
    constants: list[Array]
    carried: Any  # the episodes, in `step`'s form
    pack: Callable[[Any], Episode] = lambda tree: tree


class _Tally(NamedTuple):
    carried: Any
    steps: Int[Array, ""]
    idle: Int[Array, ""]
    running: Int[Array, ""]
    youngest: Int[Array, ""]


def burst(
    layout: Layout, players: Player, episodes: Episode, patience: Patience
) -> tuple[Episode, Int[Array, ""]]:
    """The episodes further on, and the number of steps taken. Lanes are on `layout.lane_axis`."""
    stepper = _stepper(layout, players, episodes)
    step = functools.partial(stepper.step, stepper.constants)

    def outline(carried: Any) -> Episode:
        # An Episode ends in its three scalars, whether or not it has been unpacked.
        return Episode((), (), *carried[-3:])

    def census(carried: Any) -> tuple[Int[Array, ""], Int[Array, ""]]:
        running = players.is_running(outline(carried))
        return running.sum(), jnp.where(running, outline(carried).steps, patience.age).min()

    def worth_continuing(tally: _Tally) -> Bool[Array, ""]:
        cheap = tally.idle <= tally.running * REGROUPING_COST + patience.idle_steps
        return (tally.youngest < patience.age) & cheap & (tally.steps < layout.longest_burst)

    def advance(tally: _Tally) -> _Tally:
        stride: Any = layout.steps_per_check
        # An episode tends to last as long again, so checks grow rarer with the youngest one's age.
        if layout.platform == "cpu":
            stride = jnp.clip(tally.youngest // 16, stride, 16 * stride)
        if layout.fused:
            stride = jnp.clip(tally.youngest, stride, layout.longest_burst)
            running = players.is_running(outline(tally.carried))
            carried = fused.repeat(stepper.step, stepper.constants, tally.carried, running, stride)
        else:
            carried = _repeat(layout, step, tally.carried, stride)
        idle = tally.idle + (at_first - tally.running) * stride
        return _Tally(carried, tally.steps + stride, idle, *census(carried))

    at_first, youngest = census(stepper.carried)
    start = _Tally(stepper.carried, jnp.int32(0), jnp.int32(0), at_first, youngest)
    end = lax.while_loop(worth_continuing, advance, start)
    return stepper.pack(end.carried), end.steps


def _repeat(layout: Layout, step: Callable[[Any], Any], carried: Any, times: int) -> Any:
    if layout.platform != "cpu":
        # A GPU launches kernels at every trip, so there a trip holds several steps.
        per_trip = 4 if layout.unrolled else 1
        return lax.fori_loop(0, times, lambda _, each: step(each), carried, unroll=per_trip)
    # In one function, a fori_loop keeps its body as a call, and hands it every array at every step.
    start = (jnp.int32(0), carried)
    return lax.while_loop(lambda c: c[0] < times, lambda c: (c[0] + 1, step(c[1])), start)[1]


def _stepper(layout: Layout, players: Player, episodes: Episode) -> _Stepper:
    example = layout.one_lane(episodes)
    whole = jaxprs.trace(Player.step, layout.one_lane(players), example)
    prelude, traced = jaxprs.hoist(whole, len(jax.tree.leaves(players)))
    constants = layout.call(prelude, players)
    if not layout.unrolled:
        return _Stepper(functools.partial(layout.call, traced), constants, episodes)

    def step(constants: list[Array], carried: list[Array]) -> list[Array]:
        scalars = [*unroll.to_scalars(constants), *carried]
        return unroll.call_on_scalars(traced, scalars, layout.overrides)

    unpack = layout.across_lanes(unroll.to_scalars)
    return _Stepper(
        layout.across_lanes(step),
        # A kernel holds scalars in registers. A loop is quicker with a few whole arrays.
        unpack(constants) if layout.fused else constants,
        unpack(episodes),
        layout.across_lanes(lambda scalars: unroll.from_scalars(scalars, example)),
    )
