"""Any Gymnasium environment as a task, for simulators that aren't JAX."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from sane_jax.component import Options
from sane_jax.errors import SettingError
from sane_jax.layouts import ArrayLayout, Layout
from sane_jax.protocols.task import HostTask, Simulator, Task
from sane_jax.spaces import ActionSpace, Box
from sane_jax.tasks.adapters.foreign_spaces import Leaf, actions_of, discrete, observations_of, real
from sane_jax.tasks.adapters.outside import TargetTask, blaming_options, check_mapping, import_extra


class _Description(NamedTuple):
    observation_space: Box
    action_space: ActionSpace
    action_layout: Layout
    time_limit: int | None
    reward_threshold: float | None


class GymnasiumTask(HostTask, TargetTask):
    """A Gymnasium environment, stepped on the host without its TimeLimit wrapper.

    The registered limit is only the default of `max_steps`, and the registered reward threshold
    the default of `target`, unless an option, a wrapper or another limit has changed the returns.
    Champions take the environment's own observations, and give its own actions.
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
        _describe.cache_clear()  # the environment's code may have changed since it was last made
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
    def action_layout(self) -> Layout:  # type: ignore[override]
        return self._description.action_layout

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return self._description.time_limit or Task.default_max_steps

    @property
    def target_return(self) -> float | None:  # type: ignore[override]
        if self.target is None and self._step_limit in (None, self.default_max_steps):
            return self._description.reward_threshold
        return self.target

    def simulator(self, max_steps: int) -> Simulator:
        environment = _make(self.name, self.factory, Options(self.options))
        return _Copy(environment, self.action_layout, 0 if self.may_truncate else max_steps)

    @property
    def _description(self) -> _Description:
        registered = import_extra("gymnasium").registry.get(self.name.rpartition(":")[2])
        return _describe(self.name, id(registered), self.factory, Options(self.options))

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        """The step limit decides the target, so it goes with the task into traced code."""
        children, (kind, traced, static) = super()._flatten()
        return children, (kind, traced, (*static, ("_step_limit", self._step_limit)))


class _Copy:
    def __init__(self, environment: Any, actions: Layout, promised_steps: int) -> None:
        self._environment, self._promised_steps, self._steps = environment, promised_steps, 0
        self._convert = _converter(actions)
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
def _describe(
    name: str, registration: int, factory: Callable[..., Any] | None, options: Options
) -> _Description:
    """`registration` tells apart the environments that users' files register under one name."""
    gymnasium = import_extra("gymnasium")
    with contextlib.closing(_make(name, factory, options)) as environment:
        if not environment.observation_space.is_np_flattenable:
            raise SettingError("name", "has observations of no fixed size, which aren't supported.")
        spec = environment.spec
        registered = spec and gymnasium.registry.get(spec.id, spec)
        limit = spec and (registered if factory is None else spec).max_episode_steps
        is_as_registered = (
            spec
            and limit == registered.max_episode_steps
            and _is_unchanged(environment, registered)
        )
        return _Description(
            observations_of(environment.observation_space, _observed_leaf),
            *actions_of(environment.action_space, _action_leaf),
            limit,
            spec.reward_threshold if is_as_registered else None,
        )


def _is_unchanged(environment: Any, registered: Any) -> bool:
    """Whether the environment surely pays as the one for which its threshold was set."""
    gymnasium = import_extra("gymnasium")
    parameters = inspect.signature(type(environment.unwrapped)).parameters
    usual = {name: each.default for name, each in parameters.items()} | registered.kwargs
    for name, value in environment.unwrapped.spec.kwargs.items():
        if name != "render_mode" and not (name in usual and repr(value) == repr(usual[name])):
            return False
    wrappers = gymnasium.wrappers
    harmless = wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit
    own = {wrapper.name for wrapper in registered.additional_wrappers}
    while environment is not environment.unwrapped:
        is_harmless = isinstance(environment, (*harmless, gymnasium.ObservationWrapper))
        if not is_harmless and environment.class_name() not in own:
            return False
        environment = environment.env
    return True


def _observed_leaf(space: Any) -> Leaf:
    """In the order of `gymnasium.spaces.flatten`."""
    spaces = import_extra("gymnasium.spaces")
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _action_leaf(space)
    flat = spaces.flatten_space(space)
    shape = space.shape if isinstance(space, spaces.Box | spaces.MultiBinary) else flat.shape
    return real(flat.low.reshape(shape), flat.high.reshape(shape), shape)


def _action_leaf(space: Any) -> Leaf:
    spaces = import_extra("gymnasium.spaces")
    if isinstance(space, spaces.Discrete):
        return discrete(space.n, space.start, space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return discrete(space.nvec, space.start, space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return discrete(np.full(space.shape, 2), 0, space.dtype)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return real(space.low, space.high, space.shape, space.dtype)
    if isinstance(space, spaces.Box) and space.is_bounded():
        low = space.low.astype(np.int64)
        return discrete(space.high - low + 1, low, space.dtype)._replace(ordered=True)
    raise SettingError("name", f"has the actions {space}, which are not bounded numbers.")


def _converter(layout: Layout) -> Callable[[np.ndarray], Any]:
    """From a policy's action to the environment's. It runs at every step of every copy."""
    if not isinstance(layout, ArrayLayout):
        return lambda action: layout.restore(action.ravel())
    if layout.choices and not layout.shape:
        return lambda action: int(action.item()) + layout.start[0]
    return layout.decode
