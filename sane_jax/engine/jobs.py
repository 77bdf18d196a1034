"""What the engine asks of the work that it is given."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from sane_jax.engine.player import Judgement
from sane_jax.protocols.algorithm import Encoding, Genomes
from sane_jax.protocols.policy import Memory, Policy
from sane_jax.protocols.task import Episode, Task

JobState: TypeAlias = Any  # a job's state between two batches
Record: TypeAlias = Any  # a tuple of scalars, logged for each batch


class Batch(NamedTuple):
    """Episodes to play, one to a slot. A batch with no slot in use ends its run."""

    genomes: Genomes
    genome_index: Int[Array, " slots"]
    keys: UInt32[Array, "slots 2"]
    step_limits: Int[Array, " slots"]  # 0 marks a slot that is not in use
    learning: Bool[Array, " slots"]
    decisive: Bool[Array, " slots"]  # whether a success here makes all later slots needless
    policy: Policy
    plan: Any = ()


class Outcomes(NamedTuple):
    """How a batch went. Slots that are not `counted` hold no meaningful values."""

    counted: Bool[Array, " slots"]  # in use, and not after a decisive success
    fitness: Float[Array, " slots"]
    succeeded: Bool[Array, " slots"]
    steps: Int[Array, " slots"]
    total_reward: Float[Array, " slots"]
    memory: Memory
    #: What rounding took from `fitness` and `total_reward`: the exact value is each plus its rest.
    fitness_rest: Float[Array, " slots"]
    reward_rest: Float[Array, " slots"]
    metrics: dict[str, Float[Array, " slots"]]

    @classmethod
    def of(
        cls, counted: Bool[Array, " slots"], episodes: Episode, judgements: Judgement
    ) -> "Outcomes":
        return cls(
            counted=counted,
            steps=episodes.steps,
            total_reward=episodes.total_reward,
            reward_rest=episodes.reward_rest,
            memory=episodes.memory,
            **judgements._asdict(),
        )


class Job(Protocol):
    """A pytree that proposes batches of episodes and hears how they went."""

    @property
    def task(self) -> Task: ...

    @property
    def encoding(self) -> Encoding: ...

    @property
    def ends_alone(self) -> bool:
        """Whether a run tends to end with one long episode, which a narrow block plays sooner."""

    @property
    def starts_per_genome(self) -> int:
        """A batch's slots come in groups of this many, each of which has a single genome."""

    def begin(self) -> JobState: ...

    def propose(self, run: JobState) -> Batch: ...

    def conclude(
        self, run: JobState, batch: Batch, outcomes: Outcomes
    ) -> tuple[JobState, Record]: ...


Amend = Callable[[Int[np.ndarray, " cohort"], JobState], JobState]


class Deferred:
    """Rows of an array on a card, which are copied to the host only if NumPy asks for them."""

    def __init__(self, array: Array, rows: Int[np.ndarray, " rows"]) -> None:
        self._array, self._rows = array, rows

    def __getitem__(self, index: Any) -> "Deferred":
        return Deferred(self._array, self._rows[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._array, dtype)[self._rows]


class Update(NamedTuple):
    """News of one cohort, in NumPy arrays. Positions count along the stack of jobs."""

    positions: Int[np.ndarray, " cohort"]
    runs: JobState  # until they end, all but their scalars may be Deferred
    active: Bool[np.ndarray, " cohort"]
    record_positions: Int[np.ndarray, " rows"]
    records: Record  # of the batches concluded since the last update


class Runner(Protocol):
    """Does jobs of one shape."""

    device: str  # the kind that it computes on
    path: str  # how it plays episodes

    def wait(self) -> None:
        """Return once it is compiled."""

    def drive(self, jobs: Job, amend: Amend | None = None) -> Iterator[Update]:
        """Run what `stack_jobs` made to its end. `amend` may change the runs before they start."""
