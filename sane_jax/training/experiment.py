"""What to train, on what, and for how long."""

import functools

import numpy as np

from sane_jax.component import Component, setting
from sane_jax.engine.backends.devices import find_devices, free_bytes, free_host_bytes
from sane_jax.engine.shapes import Shapes, begin, propose, shapes_of, signature
from sane_jax.errors import SettingError
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.protocols.task import Task
from sane_jax.training.checks import check_before_use
from sane_jax.training.loop import Search
from sane_jax.trees import count_bytes

LARGEST_COUNT = 2_000_000_000  # counters are 32-bit
MOST_RUNS = 1_000_000


class Experiment(Component):
    """Independent runs of one algorithm on one task. A setting left as None is the task's own."""

    algorithm: Algorithm
    task: Task
    seed: int = setting(default=0, minimum=0, maximum=2**32 - MOST_RUNS)
    runs: int = setting(default=1, minimum=1, maximum=MOST_RUNS)
    goal: str | None = setting(default=None, choices=("first_success", "robust"))
    max_episodes: int | None = setting(default=None, minimum=1, maximum=LARGEST_COUNT)
    max_steps: int | None = setting(default=None, minimum=1, maximum=LARGEST_COUNT)
    #: Episodes for each genome in a generation: 1, or the task's `default_starts` if robust.
    starts: int | None = setting(default=None, minimum=1, maximum=100_000)
    #: The fixed starts on which goal=robust picks the champion.
    validation_starts: int = setting(default=64, minimum=1, maximum=100_000)
    #: If false, goal=first_success goes on evolving after it has its champion.
    stop_at_success: bool = True
    #: "fused" plays each episode in one GPU kernel. "auto" is "portable", which runs everywhere.
    kernel: str = setting(default="auto", choices=("auto", "portable", "fused"))
    #: What is spread over several devices: whole runs, or each generation's episodes.
    shard: str = setting(default="runs", choices=("runs", "population"))

    def check(self) -> None:
        for key, kind, example in (("algorithm", Algorithm, "SANE"), ("task", Task, "CartPole")):
            if not isinstance(getattr(self, key), kind):
                problem = f"must be an instance of a sane_jax.{kind.__name__}, such as {example}()."
                raise SettingError(key, problem)

    @property
    def seeds(self) -> np.ndarray:
        return self.seed + np.arange(self.runs)

    @functools.cached_property
    def search(self) -> Search:
        """The first seed's job."""
        task = self.task
        robust = (self.goal or task.default_goal) == "robust"
        max_steps = self.max_steps or (robust and task.test_steps) or task.default_max_steps
        starts, trials = 1, int(bool(task.confirmation_steps))
        if robust:
            trials = 1 if task.deterministic else self.validation_starts
            starts = 1 if task.deterministic else task.default_starts
        return Search(
            algorithm=self.algorithm,
            task=task,
            encoding=self.algorithm.encoding(task),
            robust=robust,
            starts=self.starts or starts,
            nominee_trials=trials,
            seed=np.uint32(self.seed),
            max_episodes=np.int32(self.max_episodes or task.default_max_episodes),
            max_steps=np.int32(max_steps),
            trial_steps=np.int32(max_steps if robust else task.confirmation_steps or 0),
            stop_at_success=np.bool_(self.stop_at_success and not robust),
        )

    @functools.cached_property
    def shapes(self) -> Shapes:
        return shapes_of(signature(self.search))

    def check_fits(self, device: str) -> None:
        """Refuse, before any long work, a faulty task and sizes beyond the budget or memory."""
        check_before_use(self.task, self.max_steps)
        search, shapes = self.search, self.shapes
        too_large = "settings need {} for one run, and {} is free. Lower algo.population_size, "
        too_large += "algo.hidden_units or starts."
        needed, free = shapes.working_bytes, free_bytes(find_devices(device)[0])
        if needed > free:
            raise SettingError("algo", too_large.format(_gigabytes(needed), _gigabytes(free)))

        needed, free = 2 * self.runs * count_bytes(shapes.run), free_host_bytes()
        if needed > free:
            problem = (
                f"need {_gigabytes(needed)} for their results, and {_gigabytes(free)} is free."
            )
            raise SettingError("runs", f"{problem} Lower runs or algo.population_size.")

        generation = shapes.slots - search.nominee_trials
        if search.max_episodes < generation and shapes.batch.plan[1] is not None:
            # The method leaves some genomes out, so only asking it tells how many it plays.
            ample = search.replace(max_episodes=np.int32(LARGEST_COUNT))
            generation = int(np.count_nonzero(propose(ample, begin(ample)).step_limits))
        if search.max_episodes < generation:
            problem = f"must cover one generation of {generation:,} episodes"
            raise SettingError("max_episodes", f"{problem}, not {search.max_episodes:,}.")


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
