"""The CPU: narrow blocks that stay in cache, and a thread for each core."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from sane_jax import trees
from sane_jax.engine.backends.devices import usable_cores
from sane_jax.engine.compiler import single_function
from sane_jax.engine.compiler.steppers import Hoisted, LanesLast, Plain, Stepper, Unrolled
from sane_jax.engine.schedule import Backend, Schedule
from sane_jax.engine.tracing import TracedJob

COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Level 3 unrolls short loops over lanes before it can vectorize them, and compiles for longer.
    "xla_backend_optimization_level": 2,
    # XLA would hand large reductions to a library, which a single function can't call.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Or split them into windows, which take several times as long as one vectorized pass.
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
# XLA's older code generator, while it lasts, compiles in far less time and memory.
LEAN_COMPILER = jax.__version_info__ < (0, 11)
if LEAN_COMPILER:
    COMPILER_OPTIONS["xla_cpu_use_fusion_emitters"] = False

_MOST_SMALL_EQUATIONS = 2_000
_VECTOR = 16  # floats, with AVX-512
_LANES = 2 * _VECTOR  # enough to hide the latency of a step
_CACHE_BYTES = 2**21
_BLOCK_BYTES = 2**28
_COHORT_SLOTS = 2**14
_COHORT_BYTES = 2**25


@dataclasses.dataclass(frozen=True)
class CPU(Backend):
    """A schedule never depends on the number of runs. Any number of them then goes through the very
    same machine code, which is why a seed's result is the same in any batch.
    """

    platform = "cpu"
    # With the newer code generator, a second compilation at once would add some 250 MB.
    compilers = 2 if LEAN_COMPILER else 1
    compiler_options = COMPILER_OPTIONS

    def schedule(self, job: TracedJob, runs: int, kernel: str, replicas: int = 1) -> Schedule:
        shapes = job.shapes
        cached = max(_CACHE_BYTES // shapes.episode_bytes, 8)
        lanes = _power_of_two(min(cached, _BLOCK_BYTES // job.lane_bytes))
        small = (
            job.allows_lanes_last and lanes == _LANES and job.step_equations < _MOST_SMALL_EQUATIONS
        )
        unrolled = kernel != "plain" and job.can_unroll
        stepper: Stepper = Unrolled() if unrolled else LanesLast() if small else Hoisted()

        # A lone learner's table fills the vector units by itself, and lanes would mostly idle.
        lone = shapes.genomes <= 2  # with the candidate for champion
        if small and lone and trees.count_bytes(shapes.episode.memory) >= 1_024:
            lanes = 1
        elif unrolled and shapes.job.ends_alone:
            lanes = min(lanes, _VECTOR)
        fitting = min(_COHORT_SLOTS // shapes.slots, _COHORT_BYTES // shapes.run_bytes)
        return Schedule(
            backend=self,
            stepper=Plain() if kernel == "plain" else stepper,
            cohort_size=_power_of_two(fitting),
            group_size=1,
            lanes=lanes,
            few_lanes=lanes,
            steps_per_check=8 if unrolled else 2,
            longest_burst=2**15 if unrolled else 2**12,
            replicas=replicas,
        )

    def workers(self, devices: int) -> int:
        return usable_cores() if devices == 1 else 1

    def rewrite(self, program: Callable[..., Any], schedule: Schedule) -> Callable[..., Any]:
        return single_function.in_few_functions(program) if schedule.stepper.lane_axis else program

    def materialize(self, tree: Any) -> Any:
        return single_function.materialize(tree)

    def either(
        self, test: Bool[Array, ""], if_true: Callable[[], Any], if_false: Callable[[], Any]
    ) -> Any:
        return lax.cond(test, if_true, if_false)

    def store(self, slots: Any, slot_index: Any, block: Any, count: Int[Array, ""]) -> Any:
        # One loop for all the arrays, which unlike their scatters can join a single function.
        def put_lane(lane: Int[Array, ""], slots: Any) -> Any:
            return trees.put_one(slots, *trees.gather((slot_index, block), lane))

        return lax.fori_loop(jnp.int32(0), count, put_lane, slots)


def _power_of_two(wanted: int) -> int:
    return 1 << max(1, min(wanted, _LANES)).bit_length() - 1
