"""Whether the fused kernel may play a job. It must first match plain JAX on the card."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from sane_jax import trees
from sane_jax.engine.backends.devices import platform_name
from sane_jax.engine.compiler import fused
from sane_jax.engine.compiler.fused import THREADS, Fused
from sane_jax.engine.compiler.steppers import Plain
from sane_jax.engine.player import Player
from sane_jax.engine.tracing import TracedJob, stack_jobs
from sane_jax.protocols.task import Episode

OLDEST_JAX = (0, 11, 2)
OLDEST_CARD = 9.0  # Hopper
_MOST_LANE_BYTES = 2**20
_STEPS = 32
_TOLERANCE = 1e-3
_LEAST_AGREEMENT = 0.98  # rounding can tip a choice between two actions


def why_not(job: TracedJob, device: jax.Device) -> str | None:
    """What keeps the kernel from playing this step on this device, if anything."""
    if device.platform != "gpu" or float(device.compute_capability) < OLDEST_CARD:
        return f"needs an NVIDIA Hopper GPU or newer, not {device.device_kind}"
    if jax.__version_info__ < OLDEST_JAX:
        return f"needs JAX {'.'.join(map(str, OLDEST_JAX))} or newer, and so Python 3.12"
    if job.lane_bytes > _MOST_LANE_BYTES:  # even its narrowest block has THREADS lanes
        return "is for small episodes, and not for a network that meets a data set"
    if not job.allows_lanes_last:
        return "can't hold a bitcast to another width"
    try:
        fused.scalar_step(job.functions.step, len(jax.tree.leaves(job.shapes.player)))
    except NotImplementedError as error:
        return f"can't hold a step that {error}"
    return None


def prepare(traced: TracedJob, device: jax.Device) -> tuple[jax.stages.Lowered, tuple[Any, ...]]:
    """A program that gives the share of steps in which the two agree, and its arguments."""
    plain, tree = Plain(), jax.tree.structure(traced.example)

    def agreement(data: list[Array], leaves: list[Array]) -> Float[Array, ""]:
        functions, job = traced.functions.with_data(data), jax.tree.unflatten(tree, leaves)

        def for_each_lane(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (THREADS, *leaf.shape)), tree)

        genomes = job.encoding.sample(jax.random.key(0), THREADS)
        task, encoding, limit, learning = for_each_lane(
            (job.task, job.encoding, jnp.int32(_STEPS), jnp.array(True))
        )
        keys = jnp.arange(2 * THREADS, dtype=np.uint32).reshape(THREADS, 2)
        parameters = plain.map(functions.decode, encoding, genomes)
        players = Player(task, encoding.policy, parameters, keys, limit, learning)

        # Each pair of steps starts from plain JAX's state, since a chaotic task magnifies rounding.
        def compare(episodes: Episode, _: None) -> tuple[Episode, tuple[Array, Array]]:
            expected = plain.play(functions.step, players, episodes)
            expected = plain.play(functions.step, players, expected)  # the loop's second trip
            stepping = Fused().begin(functions.step, *trees.move_axis((players, episodes), 0, -1))
            found = trees.move_axis(stepping.advance(stepping.carried, jnp.int32(2)), -1, 0)
            # `reward_rest` is itself a rounding error, so the two need not agree on it.
            agrees = _are_close(found._replace(reward_rest=()), expected._replace(reward_rest=()))
            return expected, (agrees, players.is_running(episodes))

        first = plain.play(functions.reset, players)
        agrees, counts = lax.scan(compare, first, length=_STEPS // 2)[1]
        return jnp.mean(agrees, where=counts)

    sharding = jax.sharding.SingleDeviceSharding(device)
    arguments = list(traced.data), trees.take(jax.tree.leaves(stack_jobs([traced.example])), 0)
    program = jax.jit(agreement, in_shardings=sharding).trace(*trees.shapes(arguments))
    return program.lower(lowering_platforms=(platform_name(device),)), arguments


def failure(check: jax.stages.Lowered, arguments: tuple[Any, ...]) -> str | None:
    """How the kernel fails its check, if it does."""
    try:
        share = float(check.compile()(*arguments))
    except jax.errors.JaxRuntimeError as error:
        return f"can't run on this card: {str(error).splitlines()[0]}"
    if share >= _LEAST_AGREEMENT:
        return None
    return f"differs from plain JAX in {1 - share:.0%} of the steps that were tried"


def _are_close(found: Any, expected: Any) -> Bool[Array, " lanes"]:
    def close(first: Array, second: Array) -> Bool[Array, " lanes"]:
        near = jnp.isclose(first, second, _TOLERANCE, _TOLERANCE, equal_nan=True)
        return near.all(axis=range(1, near.ndim))

    return jnp.all(jnp.stack(jax.tree.leaves(jax.tree.map(close, found, expected))), axis=0)
