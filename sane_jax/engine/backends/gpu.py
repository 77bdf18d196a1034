"""A GPU: blocks as wide as the card's memory allows."""

import dataclasses
from typing import Any, ClassVar

from sane_jax import trees
from sane_jax.engine.compiler.fused import Fused
from sane_jax.engine.compiler.steppers import Hoisted, Plain, Stepper, Unrolled
from sane_jax.engine.schedule import Backend, Schedule
from sane_jax.engine.tracing import TracedJob

_LANES = 2**18  # an H100 keeps about this many threads resident
_COHORT_SLOTS = 2**22
_MOST_SHARED_STARTS = 128
_FEWEST_SHARED_BYTES = 2**12  # of parameters, below which sharing them saves little


@dataclasses.dataclass(frozen=True)
class GPU(Backend):
    platform = "cuda"
    compilers = 6
    compiler_options: ClassVar[dict[str, Any]] = {}

    memory: int  # the bytes that JAX may take on the card

    def schedule(self, job: TracedJob, runs: int, kernel: str, replicas: int = 1) -> Schedule:
        shapes, stepper = job.shapes, _stepper(job, kernel)
        # A quarter of the card goes to the runs, and a quarter to the block that is being stepped.
        room = max(self.memory - trees.count_bytes(list(job.data)), 0) // 4
        most_runs = max(1, min(_COHORT_SLOTS // shapes.slots, room // shapes.working_bytes))
        cohorts = -(-runs // most_runs)
        cohort_size = min(most_runs, _rounded_up(-(-runs // cohorts)))

        granule, all_slots = stepper.granule, -(-cohort_size * shapes.slots // replicas)
        most_lanes = max(1, min(_LANES, room // job.lane_bytes))
        blocks = -(-all_slots // most_lanes)
        lanes = granule * -(-all_slots // (blocks * granule))
        # A second, narrower width spares the last long episodes a block of mostly idle lanes.
        few_lanes = granule * -(-max(cohort_size, _LANES // 16) // granule)
        return Schedule(
            backend=self,
            stepper=stepper,
            cohort_size=cohort_size,
            group_size=max(1, min(_LANES // shapes.slots, cohort_size)),
            lanes=lanes,
            few_lanes=few_lanes if 2 * few_lanes < lanes else lanes,
            steps_per_check=32 if isinstance(stepper, Unrolled) else 8,
            longest_burst=2**15 if stepper.stops_by_itself else 2**12,
            replicas=replicas,
        )


def _stepper(job: TracedJob, kernel: str) -> Stepper:
    if kernel == "fused":
        return Fused()
    if kernel == "plain":
        return Plain()
    if job.can_unroll:
        return Unrolled(on_cpu=False)
    if trees.count_bytes(job.shapes.player.parameters) < _FEWEST_SHARED_BYTES:
        return Hoisted()
    # A genome's starts share its parameters, which makes its layers matrix products.
    starts = job.shapes.job.starts_per_genome
    divisors = (each for each in range(1, _MOST_SHARED_STARTS + 1) if starts % each == 0)
    return Hoisted(starts=max(divisors))


def _rounded_up(count: int) -> int:
    """To three binary digits, so that similar numbers of runs share one program."""
    unit = 1 << max(count.bit_length() - 3, 0)
    return unit * -(-count // unit)
