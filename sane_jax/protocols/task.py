"""A task is the problem to solve."""

import abc
import copy
import dataclasses
import os
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax.component import Component, is_own, setting
from sane_jax.errors import SaneJaxError
from sane_jax.layouts import Layout, Observation, as_inputs, layout_of
from sane_jax.protocols.policy import Memory, PolicyFunction
from sane_jax.protocols.vocabulary import Vocabulary
from sane_jax.spaces import ActionSpace, Box

# Ten times quicker on a CPU than JAX's default keys, but jax.random.poisson refuses them.
FAST_KEYS = "philox4x32"

TaskState: TypeAlias = Any  # a pytree of arrays, shaped as the task likes


class Episode(NamedTuple):
    """An episode under way, or as it ended."""

    state: TaskState
    memory: Memory
    steps: Int[Array, ""]
    total_reward: Float[Array, ""]
    terminated: Bool[Array, ""]  # by the task; running out of time leaves this false
    reward_rest: Any = 0.0  # what rounding has taken from `total_reward`


class _Inferred:
    """The default `observation_space`. Unlike a property, it lets a subclass make that a field."""

    def __get__(self, task: "Task | None", owner: type) -> Any:
        return self if task is None else task._unbounded_observations()


class Task(Component, abc.ABC):
    """A problem. Subclasses give `action_space`, `reset` and `step`; fields are its settings.

    All else is optional. Each class variable may also be a property.
    """

    action_space: ClassVar[ActionSpace]
    #: The usual range of each observation. Those left unbounded are measured before training.
    observation_space: ClassVar[Box] = _Inferred()  # type: ignore[assignment]
    #: The form in which champions give actions, where it isn't that of `action_space`.
    action_layout: ClassVar[Layout | None] = None
    #: One name for each input and for each output, for diagrams, rules and exports.
    observation_names: ClassVar[Sequence[str] | None] = None
    action_names: ClassVar[Sequence[str] | None] = None
    #: Whether the observation hides part of the state, so that a policy needs a memory.
    partially_observed: ClassVar[bool] = False
    #: Whether all starts are alike, so that goal=robust needs only one.
    deterministic: ClassVar[bool] = False
    #: If set, goal=robust counts a run as solved when its champion's mean return reaches this.
    target_return: ClassVar[float | None] = None

    default_goal: ClassVar[str] = "robust"
    default_max_episodes: ClassVar[int] = 100_000
    default_max_steps: ClassVar[int] = 1_000
    #: The starts that each genome meets in a generation under goal=robust.
    default_starts: ClassVar[int] = 8
    #: The length of test episodes, where it differs from that of training ones.
    test_steps: ClassVar[int | None] = None
    #: How many fresh episodes a champion is tested on.
    test_episodes: ClassVar[int] = 100
    #: If set, a success counts only once the genome has also passed an episode of this length.
    confirmation_steps: ClassVar[int | None] = None

    #: The words in which rules see the task. By default its spaces are divided evenly.
    vocabulary: ClassVar[Vocabulary | None] = None
    #: The rule files from which rule sets start.
    seed_rules: ClassVar[Sequence[str | os.PathLike[str]]] = ()
    #: The payoff that a new rule expects.
    typical_payoff: ClassVar[float] = 0.0
    #: If set, an episode is a trial of this many shorter ones. Each of those ends with a nonzero
    #: reward, which is its payoff divided by this number.
    episodes_per_trial: ClassVar[int | None] = None

    #: Whether episodes are stepped by Python on the host, for a simulator that isn't JAX.
    runs_on_host: ClassVar[bool] = False
    #: The kind of random key that `reset` and `step` get.
    key_type: ClassVar[str] = "threefry2x32"
    _step_limit: ClassVar[int | None] = None

    @abc.abstractmethod
    def reset(self, key: PRNGKeyArray) -> TaskState:
        """The state at the start of an episode."""

    @abc.abstractmethod
    def step(
        self, state: TaskState, action: Array, key: PRNGKeyArray
    ) -> tuple[TaskState, Float[Array, ""], Bool[Array, ""]]:
        """The next state, the reward, and whether the episode has ended."""

    def reset_with(self, key: PRNGKeyArray, network: PolicyFunction) -> TaskState:
        """`reset`, for a task that calls the policy itself."""
        return self.reset(key)

    def observe(self, state: TaskState) -> Observation:
        """What the policy sees, as an array or a pytree. By default, the whole state, flat."""
        return as_inputs(state)

    def fitness(self, episode: Episode) -> Float[Array, ""]:
        return episode.total_reward

    def succeeded(self, episode: Episode) -> Bool[Array, ""] | None:
        """Whether a finished episode is a success, or None if the task has no such notion."""
        return None

    def metrics(self, episode: Episode) -> dict[str, Float[Array, ""]]:
        """The user's own numbers about a finished episode, by name."""
        return {}

    def for_testing(self) -> Self:
        """The task on which champions are tested."""
        return self

    def for_episode(self, number: UInt32[Array, ""]) -> Self:
        """The task of one episode, for a task that takes a list of starts in turn.

        The episodes of a test have consecutive numbers, which may begin anywhere.
        """
        return self

    def limited_to(self, max_steps: int | None) -> Self:
        """A copy that knows that its episodes last for at most `max_steps`."""
        limited = copy.copy(self)
        vars(limited)["_step_limit"] = max_steps
        return limited

    @property
    def skip_checks(self) -> bool:
        """Whether training starts without `check_task`, as it does for this package's tasks."""
        return is_own(type(self))

    def _unbounded_observations(self) -> Box:
        key = jax.eval_shape(lambda: jax.random.key(0, impl=self.key_type))
        shapes = jax.eval_shape(lambda task, key: task.observe(task.reset(key)), self, key)
        layout = layout_of(shapes)
        return Box(np.full(layout.size, -np.inf), np.inf, layout=layout)


@dataclasses.dataclass(frozen=True)
class Interface:
    """All that a champion needs to know of its task in order to be used without it."""

    observation: Layout
    action: Layout | None = None
    observation_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, task: Task) -> Self:
        names = tuple(map(str, task.observation_names or ()))
        return cls(task.observation_space.layout, task.action_layout, names)


class Simulator(Protocol):
    """One copy of a simulator that is stepped by Python."""

    def reset(self, seed: int) -> Float[np.ndarray, " inputs"]: ...

    def step(self, action: np.ndarray) -> tuple[Float[np.ndarray, " inputs"], float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was cut short."""

    def close(self) -> None: ...


class HostTask(Task):
    """A task whose simulator isn't JAX. All that JAX sees of its state is the last observation."""

    #: Simulators open at once. The policy acts for all of them in one call.
    copies: int = setting(default=32, minimum=1, maximum=4_096)

    runs_on_host = True

    @abc.abstractmethod
    def simulator(self, max_steps: int) -> Simulator:
        """A new copy, for episodes of up to `max_steps`."""

    def reset(self, key: PRNGKeyArray) -> Float[Array, " inputs"]:
        return jnp.zeros(self.observation_space.size)

    def step(self, state: TaskState, action: Array, key: PRNGKeyArray) -> NoReturn:
        raise SaneJaxError(f"{type(self).__name__} is stepped on the host, and not inside JAX.")
