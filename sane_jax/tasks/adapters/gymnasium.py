"""Any Gymnasium environment as a task, for simulators that aren't JAX."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from sane_jax.component import Options
from sane_jax.errors import SettingError
from sane_jax.protocols.task import HostTask, Simulator, Task
from sane_jax.spaces import ActionSpace, Box, Discrete, MultiDiscrete
from sane_jax.tasks.adapters.outside import (
    TargetTask,
    blaming_options,
    check_mapping,
    import_extra,
    observation_box,
)


class _Description(NamedTuple):
    observation_space: Box
    action_space: ActionSpace
    time_limit: int | None
    reward_threshold: float | None


class GymnasiumTask(HostTask, TargetTask):
    """A Gymnasium environment, stepped on the host without its TimeLimit wrapper.

    The registered limit is only the default of `max_steps`, and the registered reward threshold
    the default of `target`. Observations are flattened by `gymnasium.spaces.flatten`.
    """

    #: A registered id. "module:Name-v0" imports the module that registers it.
    name: str = "CartPole-v1"
    #: Makes the environment in place of gymnasium.make: a gymnasium.Env's class, for example.
    factory: Callable[..., Any] | None = None
    #: Arguments of gymnasium.make, or of the factory.
    options: Mapping[str, Any] = Options()
    #: Whether the environment may truncate an episode before `max_steps`.
    may_truncate: bool = False

    default_max_episodes = 10_000
    default_starts = 2

    def check(self) -> None:
        check_mapping("options", self.options)
        if "max_episode_steps" in self.options:
            raise SettingError("options.max_episode_steps", "has no effect. Set max_steps.")
        _ = self._description  # so that a wrong name is refused now

    @property
    def skip_checks(self) -> bool:
        return False

    @property
    def observation_space(self) -> Box:  # type: ignore[override]
        return self._description.observation_space

    @property
    def action_space(self) -> ActionSpace:  # type: ignore[override]
        return self._description.action_space

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return self._description.time_limit or Task.default_max_steps

    @property
    def target_return(self) -> float | None:  # type: ignore[override]
        return self._description.reward_threshold if self.target is None else self.target

    def simulator(self, max_steps: int) -> Simulator:
        environment = _make(self.name, self.factory, Options(self.options))
        return _Copy(environment, 0 if self.may_truncate else max_steps)

    @property
    def _description(self) -> _Description:
        return _describe(self.name, self.factory, Options(self.options))


class _Copy:
    def __init__(self, environment: Any, promised_steps: int) -> None:
        self._environment, self._promised_steps, self._steps = environment, promised_steps, 0
        self._convert = _actions(environment.action_space)[1]
        space, spaces = environment.observation_space, import_extra("gymnasium.spaces")
        is_box = isinstance(space, spaces.Box)
        self._flatten = np.ravel if is_box else functools.partial(spaces.flatten, space)

    def reset(self, seed: int) -> Float[np.ndarray, " inputs"]:
        self._steps = 0
        return self._flatten(self._environment.reset(seed=seed)[0])

    def step(self, action: np.ndarray) -> tuple[Float[np.ndarray, " inputs"], float, bool, bool]:
        shown, reward, terminated, truncated, _ = self._environment.step(self._convert(action))
        self._steps += 1
        if truncated and not terminated and self._steps < self._promised_steps:
            raise SettingError(
                "max_steps",
                f"is {self._promised_steps:,}, but the environment truncated an episode after "
                f"{self._steps:,} steps. Lower it, or set task.may_truncate=true.",
            )
        return self._flatten(shown), np.asarray(reward).item(), terminated, truncated

    def close(self) -> None:
        self._environment.close()


def _make(name: str, factory: Callable[..., Any] | None, options: Options) -> Any:
    gymnasium = import_extra("gymnasium")
    try:
        with blaming_options(name if factory is None else "the factory"):
            if factory is not None:
                return factory(**options)
            return gymnasium.make(name, max_episode_steps=-1, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise SettingError("name", f"can't be made: {error}") from error


@functools.cache
def _describe(name: str, factory: Callable[..., Any] | None, options: Options) -> _Description:
    gymnasium = import_extra("gymnasium")
    with contextlib.closing(_make(name, factory, options)) as environment:
        spec = environment.spec
        if factory is None:
            spec = gymnasium.spec(spec.id)  # as it was before the limit was taken off
        if not environment.observation_space.is_np_flattenable:
            raise SettingError("name", "has observations of no fixed size, which aren't supported.")
        flat = gymnasium.spaces.flatten_space(environment.observation_space)
        return _Description(
            observation_box(flat.low, flat.high),
            _actions(environment.action_space)[0],
            spec and spec.max_episode_steps,
            spec and spec.reward_threshold,
        )


def _actions(space: Any) -> tuple[ActionSpace, Callable[[np.ndarray], Any]]:
    """This package's space, and the function from its actions to the environment's."""
    spaces = import_extra("gymnasium.spaces")

    def shaped(action: np.ndarray) -> np.ndarray:
        return action.reshape(space.shape).astype(space.dtype)

    if isinstance(space, spaces.Discrete):
        first = int(space.start)
        return Discrete(int(space.n)), lambda action: int(action) + first
    if isinstance(space, spaces.MultiDiscrete):
        return MultiDiscrete(space.nvec.ravel()), lambda action: shaped(action) + space.start
    if isinstance(space, spaces.MultiBinary):
        return MultiDiscrete([2] * int(np.prod(space.shape))), shaped
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return Box(space.low, space.high), shaped
    problem = f"has the actions {space}. Use Discrete, MultiDiscrete, MultiBinary or a float Box."
    raise SettingError("name", problem)
