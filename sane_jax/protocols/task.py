"""A task is the problem to solve."""

import abc
import functools
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from sane_jax.component import Component, setting
from sane_jax.errors import SaneJaxError
from sane_jax.protocols.policy import Memory, PolicyFunction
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


class Task(Component, abc.ABC):
    """A problem. Subclasses give `action_space`, `reset` and `step`; fields are its settings."""

    def _unbounded_observations(self) -> Box:
        key = jax.eval_shape(lambda: jax.random.key(0, impl=self.key_type))
        size = jax.eval_shape(lambda key: self.observe(self.reset(key)), key).size
        return Box(np.full(size, -np.inf), np.inf)

    #: The usual range of each observation. Those left unbounded are measured before training.
    observation_space: ClassVar[Box] = functools.cached_property(  # type: ignore[assignment]
        lambda self: self._unbounded_observations()
    )
    action_space: ClassVar[ActionSpace]

    default_goal: ClassVar[str] = "robust"
    default_max_episodes: ClassVar[int] = 100_000
    default_max_steps: ClassVar[int] = 1_000
    #: The starts that each genome meets in a generation under goal=robust.
    default_starts: ClassVar[int] = 8
    #: Whether all starts are alike, so that goal=robust needs only one.
    deterministic: ClassVar[bool] = False
    #: Whether episodes are stepped by Python on the host, for a simulator that isn't JAX.
    runs_on_host: ClassVar[bool] = False
    #: For summaries: "the champion ... 48 of 100 fresh starts".
    success_verb: ClassVar[str] = "succeeds from"
    #: The kind of random key that `reset` and `step` get.
    key_type: ClassVar[str] = "threefry2x32"
    #: The length of test episodes, where it differs from that of training ones.
    test_steps: ClassVar[int | None] = None
    #: How many fresh episodes a champion is tested on.
    test_episodes: ClassVar[int] = 100
    #: If set, a success counts only once the genome has also passed an episode of this length.
    confirmation_steps: ClassVar[int | None] = None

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

    def observe(self, state: TaskState) -> Float[Array, " inputs"]:
        """What the policy sees: by default, the whole state."""
        return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(state)], dtype=float)

    def fitness(self, episode: Episode) -> Float[Array, ""]:
        return episode.total_reward

    def succeeded(self, episode: Episode) -> Bool[Array, ""] | None:
        """Whether a finished episode is a success, or None if the task has no such notion."""
        return None

    def for_testing(self) -> Self:
        """The task on which champions are tested."""
        return self

    @property
    def skip_checks(self) -> bool:
        """Whether training starts without `check_task`, as it does for this package's tasks."""
        return type(self).__module__.startswith("sane_jax.")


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
