"""Choosing how wide to work, from the size of one job and the kind of device."""

import dataclasses
import functools
from typing import Any

import jax

from sane_jax import trees
from sane_jax.engine.backends.fused import THREADS
from sane_jax.engine.compiler import cpu, jaxprs, unroll
from sane_jax.engine.compiler.lanes import call_across_lanes
from sane_jax.engine.player import Player
from sane_jax.engine.shapes import Signature, outline, shapes_of
from sane_jax.errors import SettingError

DEVICE_AXIS = "devices"

_MOST_SMALL_EQUATIONS = 2_000
_CPU_VECTOR = 16  # floats, with AVX-512
_CPU_LANES = 2 * _CPU_VECTOR  # enough to hide the latency of a step
_CPU_CACHE_BYTES = 2**21
_CPU_COHORT_SLOTS = 2**14
_CPU_COHORT_BYTES = 2**25
_GPU_LANES = 2**18  # an H100 keeps about this many threads resident
_GPU_BLOCK_BYTES = 2**30
_GPU_COHORT_SLOTS = 2**22
_GPU_COHORT_BYTES = 2**32


@dataclasses.dataclass(frozen=True)
class Layout:
    """On the CPU nothing here depends on the number of runs. Any number of them then goes through
    the very same machine code, which is why a seed's result is the same in any company.
    """

    platform: str
    cohort_size: int  # runs held by one device at a time
    group_size: int  # runs that ask and tell together
    lanes: int  # episodes that step together
    few_lanes: int  # the same, when no more than these are running
    lane_axis: int
    steps_per_check: int  # of whether to go on, which on a GPU is a trip to the host
    longest_burst: int  # in steps, so that the host hears from the device often
    unrolled: bool
    fused: bool = False
    sharers: int = 1  # devices that hold the same runs and share out their episodes

    @property
    def overrides(self) -> jaxprs.Overrides:
        return cpu.STEP_OVERRIDES if self.platform == "cpu" else {}

    def materialize(self, tree: Any) -> Any:
        return cpu.materialize(tree) if self.platform == "cpu" else tree

    def across_lanes(self, function: Any) -> Any:
        return jax.vmap(function, in_axes=self.lane_axis, out_axes=self.lane_axis)

    def call(self, traced: jaxprs.Traced, *arguments: Any) -> Any:
        """A function of one lane, applied to a block."""
        if self.lane_axis == 0:
            return jax.vmap(functools.partial(jaxprs.call, traced))(*arguments)
        return call_across_lanes(traced, self.overrides, *arguments)

    def one_lane(self, tree: Any) -> Any:
        """The shapes of a single lane of a block."""
        kept = slice(None, -1) if self.lane_axis else slice(1, None)
        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[kept], leaf.dtype), tree)


@functools.lru_cache(maxsize=256)
def choose_layout(
    job_signature: Signature, platform: str, runs: int, fused: bool = False, sharers: int = 1
) -> Layout:
    """`runs` is the number that each device is to do."""
    shapes = shapes_of(job_signature)
    step = jaxprs.trace(Player.step, shapes.player, shapes.episode)
    primitives = [equation.primitive.name for equation in jaxprs.equations(step.jaxpr)]
    unrolled = unroll.can_unroll(step)
    if fused and (not unrolled or jaxprs.RANDOM.intersection(primitives)):
        problem = "=fused needs a small step of plain arithmetic, with no random draws."
        raise SettingError("kernel", f"{problem} Use kernel=portable.")
    lane_bytes = trees.count_bytes((shapes.player, shapes.episode))

    if platform == "cpu":
        lanes = _power_of_two(_CPU_CACHE_BYTES // lane_bytes, 8, _CPU_LANES)
        fitting = min(_CPU_COHORT_SLOTS // shapes.slots, _CPU_COHORT_BYTES // shapes.run_bytes)
        cohort_size = _power_of_two(fitting, 1, _CPU_LANES)
        small = lanes == _CPU_LANES and len(primitives) < _MOST_SMALL_EQUATIONS
        # A lone learner's table fills the vector units by itself, and lanes would mostly idle.
        lone = jax.tree.leaves(shapes.batch.genomes)[0].shape[0] <= 2  # with its nominee
        if small and lone and trees.count_bytes(shapes.episode.memory) >= 1_024:
            lanes = 1
        elif unrolled and outline(job_signature).ends_alone:
            lanes = _CPU_VECTOR
        return Layout(
            platform=platform,
            cohort_size=cohort_size,
            group_size=1,
            lanes=lanes,
            few_lanes=lanes,
            lane_axis=-1 if small or unrolled else 0,
            steps_per_check=8 if unrolled else 2,
            longest_burst=2**15 if unrolled else 2**12,
            unrolled=unrolled,
            sharers=sharers,
        )

    fitting = min(_GPU_COHORT_SLOTS // shapes.slots, _GPU_COHORT_BYTES // shapes.run_bytes)
    cohort_size = _power_of_two(fitting, 1, 2 * runs - 1)
    all_slots = 2 * cohort_size * shapes.slots // sharers - 1
    lanes = _power_of_two(_GPU_BLOCK_BYTES // lane_bytes, THREADS, min(_GPU_LANES, all_slots))
    return Layout(
        platform=platform,
        cohort_size=cohort_size,
        group_size=_power_of_two(4 * _GPU_LANES // shapes.slots, 1, cohort_size),
        lanes=lanes,
        few_lanes=min(lanes, max(cohort_size, _GPU_LANES // 16)),
        lane_axis=-1 if unrolled else 0,
        steps_per_check=32 if unrolled else 8,
        longest_burst=2**12,
        unrolled=unrolled,
        fused=fused,
        sharers=sharers,
    )


def _power_of_two(wanted: int, least: int, most: int) -> int:
    return 1 << max(least, min(wanted, most)).bit_length() - 1
