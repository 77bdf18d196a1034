"""The ways to run a function of one episode on a block of them, behind one interface.

`Plain` is ordinary `vmap`. The others rewrite the step, and must give its results.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from sane_jax.engine.compiler import jaxprs, unroll
from sane_jax.engine.compiler.functions import sine
from sane_jax.engine.compiler.lanes import call_across_lanes
from sane_jax.engine.compiler.single_function import materialize
from sane_jax.engine.compiler.straighten import straightened
from sane_jax.engine.player import Player
from sane_jax.protocols.task import Episode

CPU_OVERRIDES: jaxprs.Overrides = {
    "optimization_barrier": materialize,
    "sin": lambda angles: materialize([sine(angle) for angle in angles]),
    "cos": lambda angles: materialize([sine(angle, quarter_turns=1) for angle in angles]),
}


class Stepping(NamedTuple):
    """A block under way. `carried` is its episodes, in the form that suits `advance`."""

    carried: Any
    advance: Callable[[Any, Int[Array, ""]], Any]  # by a number of steps
    episodes: Callable[[Any], Episode] = lambda carried: carried


@dataclasses.dataclass(frozen=True)
class Stepper:
    #: The axis of a block's arrays that counts its episodes.
    lane_axis: ClassVar[int]
    #: What `results.json` calls it.
    path: ClassVar[str] = "portable"
    #: Whether an episode that ends stops costing time, so that nothing is gained by checking.
    stops_by_itself: ClassVar[bool] = False

    #: Consecutive lanes that have one genome, whose parameters a block then holds once.
    starts: int = 1

    @property
    def granule(self) -> int:
        """A block's lanes are a multiple of this."""
        return self.starts

    def map(self, traced: jaxprs.Traced, *arguments: Any) -> Any:
        return self.vmap(functools.partial(jaxprs.call, traced))(*arguments)

    def vmap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.vmap(function, in_axes=self.lane_axis, out_axes=self.lane_axis)

    def play(self, traced: jaxprs.Traced, players: Player, *episodes: Episode) -> Any:
        """`map`, for a function of a player."""
        return self.map(traced, players, *episodes)

    def begin(self, step: jaxprs.Traced, players: Player, episodes: Episode) -> Stepping:
        return Stepping(episodes, _repeated(functools.partial(self.play, step, players)))


@dataclasses.dataclass(frozen=True)
class Plain(Stepper):
    """Ordinary `vmap`. With several `starts`, a genome's products serve all of them at once."""

    lane_axis = 0
    path = "plain"

    def play(self, traced: jaxprs.Traced, players: Player, *episodes: Episode) -> Any:
        if self.starts == 1:
            return self.map(traced, players, *episodes)

        def play_starts(genome: tuple[Any, ...], own: tuple[Any, ...]) -> Any:
            return jax.vmap(lambda own: jaxprs.call(traced, genome, own))(own)

        own = jax.tree.map(
            lambda leaf: leaf.reshape(len(leaf) // self.starts, self.starts, *leaf.shape[1:]),
            (players[3:], episodes),
        )
        played = jax.vmap(play_starts)(players[:3], own)
        return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), played)


@dataclasses.dataclass(frozen=True)
class Hoisted(Plain):
    """Does the work that needs only an episode's constants before the loop."""

    path = "portable"

    def begin(self, step: jaxprs.Traced, players: Player, episodes: Episode) -> Stepping:
        if self.starts > 1:  # it would be done, and kept, for each start
            return super().begin(step, players, episodes)
        before, inside = jaxprs.hoist(step, len(jax.tree.leaves(players)))
        constants = self.map(before, players)
        return Stepping(episodes, _repeated(functools.partial(self.map, inside, constants)))


@dataclasses.dataclass(frozen=True)
class LanesLast(Stepper):
    """For a CPU: the step keeps its arrays, and the vectors run along the lanes."""

    lane_axis = -1

    def begin(self, step: jaxprs.Traced, players: Player, episodes: Episode) -> Stepping:
        before, inside = jaxprs.hoist(step, len(jax.tree.leaves(players)))
        constants = call_across_lanes(before, CPU_OVERRIDES, players)
        one_step = functools.partial(call_across_lanes, inside, CPU_OVERRIDES, constants)
        return Stepping(episodes, _repeated(one_step))


@dataclasses.dataclass(frozen=True)
class Unrolled(Stepper):
    """The step becomes arithmetic on scalars, each of which is a vector across the lanes."""

    lane_axis = -1

    on_cpu: bool = True

    def begin(self, step: jaxprs.Traced, players: Player, episodes: Episode) -> Stepping:
        overrides = CPU_OVERRIDES if self.on_cpu else {}
        before, inside = jaxprs.hoist(straightened(step), len(jax.tree.leaves(players)))
        constants = call_across_lanes(before, overrides, players)

        @self.vmap
        def one_step(constants: list[Array], carried: list[Array]) -> list[Array]:
            scalars = [*unroll.to_scalars(constants), *carried]
            return unroll.call_on_scalars(inside, scalars, overrides)

        def pack(scalars: list[Array]) -> Episode:
            return self.vmap(lambda each: unroll.from_scalars(each, step.outputs))(scalars)

        # A GPU launches kernels at every trip, so there a trip holds several steps.
        advance = _repeated(functools.partial(one_step, constants), 1 if self.on_cpu else 4)
        return Stepping(self.vmap(unroll.to_scalars)(episodes), advance, pack)


def _repeated(step: Callable[[Any], Any], per_trip: int = 1) -> Callable[[Any, Any], Any]:
    def trip(carry: tuple[Any, Any]) -> tuple[Any, Any]:
        carried = carry[1]
        for _ in range(per_trip):
            carried = step(carried)
        return carry[0] + per_trip, carried

    # In one function, a fori_loop keeps its body as a call, and hands it every array at every step.
    @jax.named_scope(f"steps_of_{per_trip}")  # by which the loop is found in compiled code
    def advance(carried: Any, steps: Any) -> Any:
        return lax.while_loop(lambda carry: carry[0] < steps, trip, (jnp.int32(0), carried))[1]

    return advance
