"""The fused path: a Mosaic GPU kernel with the time loop inside it.

Each thread plays one episode, with its weights and state in registers, and stops when that episode
does. The kernel knows nothing of what it steps: it is handed the same scalar arithmetic as a CPU.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from sane_jax.engine.compiler import jaxprs, unroll
from sane_jax.engine.compiler.lanes import call_across_lanes
from sane_jax.engine.compiler.steppers import Stepper, Stepping
from sane_jax.engine.compiler.straighten import straightened
from sane_jax.engine.player import Player
from sane_jax.protocols.task import Episode

THREADS = 128
MOST_OPERATIONS = 4_000
MOST_NUMBERS = 192  # weights and state, which must fit in a thread's 255 registers


class ScalarStep(NamedTuple):
    before: jaxprs.Traced  # (player) -> constants
    #: (the scalars of the constants, those of an episode) -> the episode's next ones
    inside: jaxprs.Traced


@dataclasses.dataclass(frozen=True)
class Fused(Stepper):
    lane_axis = -1
    path = "fused"
    stops_by_itself = True

    @property
    def granule(self) -> int:
        return THREADS

    def begin(self, step: jaxprs.Traced, players: Player, episodes: Episode) -> Stepping:
        from sane_jax.engine.compiler import mosaic

        before, inside = scalar_step(step, len(jax.tree.leaves(players)))
        constants = call_across_lanes(before, {}, players)

        def advance(episodes: Episode, steps: Int[Array, ""]) -> Episode:
            last = episodes.steps + jnp.minimum(players.step_limit - episodes.steps, steps)
            leaves, tree = jax.tree.flatten(episodes)

            def goes_on(last: Any, scalars: list[Any]) -> Any:
                # An Episode ends in four scalars, which are all that this test needs.
                counters = Episode((), (), *scalars[-4:])
                return ~counters.terminated & (counters.steps < last)

            scalars = unroll.scalar_shapes(step.outputs)
            test = jaxprs.trace(goes_on, np.int32(), scalars)
            return jax.tree.unflatten(
                tree, mosaic.while_loop(test, [last], inside, constants, leaves, THREADS)
            )

        return Stepping(episodes, advance)


def scalar_step(step: jaxprs.Traced, player_leaves: int) -> ScalarStep:
    """Raises NotImplementedError, with the reason, for a step that the kernel can't hold."""
    from sane_jax.engine.compiler import mosaic, random_words

    before, inside = jaxprs.hoist(straightened(step), player_leaves)
    inside = jaxprs.without_unused_constants(inside)  # such as a table that only `before` reads
    if reason := unroll.obstacle(inside, MOST_OPERATIONS):
        raise NotImplementedError(reason)
    arguments = unroll.scalar_shapes(jaxprs.argument_shapes(inside))
    if len(arguments) > MOST_NUMBERS:
        raise NotImplementedError(f"has over {MOST_NUMBERS} numbers in its weights and state")
    if not all(isinstance(each.dtype, np.dtype) for each in arguments):
        raise NotImplementedError("keeps a random key in its state")
    scalars = jaxprs.trace(functools.partial(random_words.call_on_scalars, inside), arguments)
    mosaic.check(scalars)
    return ScalarStep(before, scalars)
