"""How wide the engine works, and the back end that decides it for one kind of device."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from jaxtyping import Array, Bool, Int

from sane_jax import trees
from sane_jax.engine.compiler.steppers import Stepper
from sane_jax.engine.tracing import TracedJob

DEVICE_AXIS = "devices"


@dataclasses.dataclass(frozen=True)
class Schedule:
    backend: "Backend"
    stepper: Stepper
    cohort_size: int  # runs held by one device at a time
    group_size: int  # runs that ask and tell together
    lanes: int  # episodes that step together
    few_lanes: int  # the same, when no more than these are running
    steps_per_check: int  # of whether the block should go on
    longest_burst: int  # in steps, so that the host hears from the device often
    replicas: int = 1  # devices that hold the same runs and share out their episodes

    def narrower(self) -> "Schedule | None":
        """A schedule that needs about half the memory, if there is one."""
        granule = self.stepper.granule
        lanes = granule * max(1, self.lanes // granule // 2)
        half = dataclasses.replace(
            self,
            cohort_size=-(-self.cohort_size // 2),
            group_size=-(-self.group_size // 2),
            lanes=lanes,
            few_lanes=min(lanes, self.few_lanes),
        )
        return None if half == self else half


@dataclasses.dataclass(frozen=True)
class Backend(abc.ABC):
    """All that the scheduler does differently on one kind of device."""

    platform: ClassVar[str]
    compilers: ClassVar[int]  # programs that are compiled at once
    compiler_options: ClassVar[Mapping[str, Any]] = {}

    @abc.abstractmethod
    def schedule(self, job: TracedJob, runs: int, kernel: str, replicas: int = 1) -> Schedule:
        """`runs` is the number that each device is to do."""

    def workers(self, devices: int) -> int:
        """How many cohorts can usefully be under way at once."""
        return 1

    def rewrite(self, program: Callable[..., Any], schedule: Schedule) -> Callable[..., Any]:
        """The whole program, in the form that the device's compiler does best with."""
        return program

    def materialize(self, tree: Any) -> Any:
        """Keeps the compiler from working the values out again for each of their users."""
        return tree

    def either(
        self, test: Bool[Array, ""], if_true: Callable[[], Any], if_false: Callable[[], Any]
    ) -> Any:
        """A choice between two cheap results. A branch would make a card wait for the host."""
        return trees.select(test, if_true(), if_false())

    def store(self, slots: Any, slot_index: Any, block: Any, count: Int[Array, ""]) -> Any:
        """The slots with a block put back. Only `count` of its lanes have a place among them."""
        return trees.put(slots, slot_index, block)
