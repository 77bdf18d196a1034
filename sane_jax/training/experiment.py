"""What to train, on what, and for how long."""

import copy
import functools
from typing import Any, Self

import numpy as np

from sane_jax.component import Component, setting
from sane_jax.engine.afresh import call_afresh
from sane_jax.engine.backends.devices import find_devices, free_bytes, free_host_bytes, gigabytes
from sane_jax.engine.tracing import Shapes, trace_job
from sane_jax.errors import SettingError
from sane_jax.protocols.algorithm import Algorithm, Encoding
from sane_jax.protocols.task import Task
from sane_jax.training.assessment import length_of_test
from sane_jax.training.checks import check_before_use
from sane_jax.training.goals import ConfirmedSuccess, FirstSuccess, Goal, Refinement, Robust
from sane_jax.training.loop import Search
from sane_jax.training.pairing import pair
from sane_jax.training.settings import described
from sane_jax.trees import count_bytes

LARGEST_COUNT = 2_000_000_000  # counters are 32-bit
MOST_RUNS = 1_000_000


class Experiment(Component):
    """Independent runs of one algorithm on one task. A setting left as None is the task's own."""

    algorithm: Algorithm
    task: Task
    #: The network: a Policy, or a Flax or Equinox module. None is the algorithm's own.
    policy: Any = None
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
    #: "fused" plays each episode in one GPU kernel, "portable" runs everywhere, and "plain" is
    #: ordinary vmap. "auto" is fused on a card where that matches plain JAX, and else portable.
    kernel: str = setting(default="auto", choices=("auto", "portable", "fused", "plain"))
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
        task = self.task.limited_to(self.max_steps)
        if (self.goal or task.default_goal) == "robust":
            max_steps = self.max_steps or length_of_test(task)
            goal: Goal = Robust(
                starts=self.starts or (1 if task.deterministic else task.default_starts),
                trials=1 if task.deterministic else self.validation_starts,
                trial_steps=np.int32(max_steps),
            )
        else:
            max_steps = self.max_steps or task.default_max_steps
            goal = (ConfirmedSuccess if task.confirmation_steps else FirstSuccess)(
                starts=self.starts or 1,
                trial_steps=np.int32(task.confirmation_steps or 0),
                stop_at_success=np.bool_(self.stop_at_success),
            )
        return Search(
            algorithm=self.algorithm,
            task=task,
            encoding=self._own_encoding,
            goal=goal,
            seed=np.uint32(self.seed),
            max_episodes=np.int32(self.max_episodes or task.default_max_episodes),
            max_steps=np.int32(max_steps),
        )

    @functools.cached_property
    def _own_encoding(self) -> Encoding:
        return pair(self.algorithm, self.task, self.policy, max_steps=self.max_steps).encoding

    @property
    def tested_task(self) -> Task:
        tested = self.task.for_testing()
        return tested.limited_to(length_of_test(tested, int(self.search.max_steps)))

    def keeping(self, encoding: Encoding, *, refining: bool = False) -> Self:
        """A copy that searches an earlier run's encoding, and so scales its inputs alike.

        If `refining`, it begins with a genome that the user gave.
        """
        search = self.search.replace(encoding=encoding)
        if refining and isinstance(search.goal, FirstSuccess):
            search = search.replace(goal=Refinement.of(search.goal, search.max_steps))
        kept = copy.copy(self)
        vars(kept)["search"] = search
        vars(kept).pop("shapes", None)
        return kept

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """As they run, in plain values, by the command line's keys."""
        search, goal, tested = self.search, self.search.goal, self.task.for_testing()
        return {
            **dict(described("algo", self.algorithm)),
            **dict(described("task", self.task)),
            **({} if self.policy is None else _network_settings(search.encoding)),
            "seed": self.seed,
            "runs": self.runs,
            "goal": goal.name,
            "max_episodes": int(search.max_episodes),
            "max_steps": int(search.max_steps),
            "starts": goal.starts,
            "validation_starts": goal.trials if isinstance(goal, Robust) else None,
            "stop_at_success": bool(goal.stop_at_success),
            "test_steps": length_of_test(tested, int(search.max_steps)),
            "test_episodes": int(tested.test_episodes),
        }

    @property
    def inherited_settings(self) -> dict[str, Any]:
        """Those of a network that init_from has brought in place of the method's own."""
        network = _network_settings(self.search.encoding)
        return {} if network == _network_settings(self._own_encoding) else network

    @functools.cached_property
    def shapes(self) -> Shapes:
        return trace_job(self.search).shapes

    def check_fits(self, device: str) -> None:
        """Refuse, before any long work, a faulty task and sizes beyond the budget or memory."""
        check_before_use(self.task, self.max_steps)
        search, shapes = self.search, self.shapes
        too_large = "settings need {} for one run, and {} is free. Lower algo.population_size, "
        too_large += "algo.hidden_units or starts."
        needed, free = shapes.working_bytes, free_bytes(find_devices(device)[0])
        if needed > free:
            raise SettingError("algo", too_large.format(gigabytes(needed), gigabytes(free)))

        needed, free = 2 * self.runs * count_bytes(shapes.run), free_host_bytes()
        if needed > free:
            problem = f"need {gigabytes(needed)} for their results, and {gigabytes(free)} is free."
            raise SettingError("runs", f"{problem} Lower runs or algo.population_size.")

        generation = shapes.slots - search.goal.trials
        if search.max_episodes < generation and shapes.batch.plan[1] is not None:
            # The method leaves some genomes out, so only asking it tells how many it plays.
            ample = search.replace(max_episodes=np.int32(LARGEST_COUNT))
            limits = call_afresh(lambda job: job.propose(job.begin()).step_limits, ample)
            generation = int(np.count_nonzero(limits))
        if search.max_episodes < generation:
            problem = f"must cover one generation of {generation:,} episodes"
            raise SettingError("max_episodes", f"{problem}, not {search.max_episodes:,}.")


def _network_settings(encoding: Encoding) -> dict[str, Any]:
    """Empty for a network that its method builds, whose settings are the method's."""
    if encoding.policy.layout is None:
        return {}
    # These come from the task or from init_from, and are saved with the encoding.
    derived = ("policy.normalizer", "policy.action_space", "policy.layout", "policy.statistics")
    settings = described("policy", encoding.policy)
    return {key: value for key, value in settings if not key.startswith(derived)}
