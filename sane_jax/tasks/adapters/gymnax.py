"""Any gymnax environment as a task."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax.component import Options
from sane_jax.errors import SettingError, suggest
from sane_jax.protocols.task import FAST_KEYS
from sane_jax.spaces import ActionSpace, Box, Discrete
from sane_jax.tasks.adapters.outside import (
    TargetTask,
    blaming_options,
    check_mapping,
    import_extra,
    observation_box,
)

# gymnax stores these beside what they come from, and leaves them stale when that changes.
_DERIVED = {
    "CartPole-v1": {
        "total_mass": lambda params: params.masscart + params.masspole,
        "polemass_length": lambda params: params.masspole * params.length,
    }
}


class GymnaxState(NamedTuple):
    environment: Any
    observation: Float[Array, " inputs"]


class _Made(NamedTuple):
    environment: Any
    params: Any
    observation_space: Any
    action_space: Any


class GymnaxTask(TargetTask):
    """A gymnax environment, stepped without its automatic reset and its time limit.

    The limit is only the default of `max_steps`, which may be longer. Observations are flattened,
    with discrete ones one-hot.
    """

    name: str = "CartPole-v1"
    #: Changes to the environment's EnvParams. Their values are traced, so they sweep freely.
    params: Mapping[str, Any] = Options()
    #: Arguments of gymnax.make.
    options: Mapping[str, Any] = Options()

    def __post_init__(self) -> None:
        check_mapping("params", self.params)
        check_mapping("options", self.options)
        defaults = _make(str(self.name), Options(self.options)).params
        vars(self)["params"] = {
            name: _as_parameter(name, value, defaults) for name, value in self.params.items()
        }
        super().__post_init__()

    @property
    def skip_checks(self) -> bool:
        from_gymnax = type(self._made.environment).__module__.startswith("gymnax.")
        return super().skip_checks and from_gymnax

    @property
    def key_type(self) -> str:  # type: ignore[override]
        # gymnax's own environments draw nothing that the quick keys refuse.
        return FAST_KEYS if self.skip_checks else super().key_type

    @property
    def default_max_steps(self) -> int:  # type: ignore[override]
        return int(self.environment_params.max_steps_in_episode)

    @functools.cached_property
    def observation_space(self) -> Box:  # type: ignore[override]
        space = self._made.environment.observation_space(self.environment_params)
        return observation_box(*np.concatenate(_bounds(space), axis=1))

    @functools.cached_property
    def action_space(self) -> ActionSpace:  # type: ignore[override]
        space = self._made.environment.action_space(self.environment_params)
        if hasattr(space, "spaces"):
            raise SettingError("name", f"={self.name} has nested actions, which aren't supported.")
        return Discrete(int(space.n)) if hasattr(space, "n") else Box(*_bounds(space)[0])

    @property
    def environment_params(self) -> Any:
        params = self._made.params.replace(**self.params)
        rules = _DERIVED.get(self.name, {}) if self.params else {}
        derived = {name: rule(params) for name, rule in rules.items() if name not in self.params}
        return params.replace(**derived)

    def reset(self, key: PRNGKeyArray) -> GymnaxState:
        return self._state(*self._made.environment.reset_env(key, self.environment_params))

    def observe(self, state: GymnaxState) -> Float[Array, " inputs"]:
        return state.observation

    def step(
        self, state: GymnaxState, action: Array, key: PRNGKeyArray
    ) -> tuple[GymnaxState, Float[Array, ""], Bool[Array, ""]]:
        action = action.reshape(self._made.action_space.shape)
        observation, after, reward, terminated, _ = self._made.environment.step_env(
            key, state.environment, action, self.environment_params
        )
        ended = jnp.asarray(terminated, bool).reshape(())
        return self._state(observation, after), jnp.reshape(reward, ()), ended

    @property
    def _made(self) -> _Made:
        return _make(self.name, self.options)

    def _state(self, observation: Any, state: Any) -> GymnaxState:
        parts = _flatten(self._made.observation_space, observation)
        return GymnaxState(jax.tree.map(jnp.asarray, state), jnp.concatenate(parts, dtype=float))


@functools.cache
def _make(name: str, options: Options) -> _Made:
    gymnax = import_extra("gymnax")
    if name not in gymnax.registered_envs:
        advice = suggest(name, gymnax.registered_envs)
        raise SettingError("name", f"must be a gymnax environment, not {name}. {advice}")
    with blaming_options(name):
        environment, params = gymnax.make(name, **options)
    spaces = environment.observation_space(params), environment.action_space(params)
    return _Made(environment, params, *spaces)


def _as_parameter(name: str, value: Any, defaults: Any) -> Any:
    """The value as an array of the type and shape of the one that it replaces."""
    known = [field.name for field in dataclasses.fields(defaults)]
    if name not in known:
        raise SettingError(f"params.{name}", f"is not a parameter. {suggest(name, known)}")
    if isinstance(value, jax.core.Tracer):
        return value
    default, given = np.asarray(getattr(defaults, name)), np.asarray(value)
    if given.dtype.kind in "bif" and given.shape == default.shape and np.isfinite(given).all():
        converted = given.astype(jax.dtypes.canonicalize_dtype(default.dtype))
        if default.dtype.kind == "f" or np.array_equal(converted, given):
            return converted
    raise SettingError(f"params.{name}", f"must be like its default, {default}, not {value!r}.")


def _children(space: Any) -> Mapping[Any, Any]:
    return space.spaces if isinstance(space.spaces, Mapping) else dict(enumerate(space.spaces))


def _bounds(space: Any) -> list[Float[np.ndarray, "2 size"]]:
    if hasattr(space, "spaces"):
        return [part for child in _children(space).values() for part in _bounds(child)]
    low, high, shape = (
        (0, 1, space.n) if hasattr(space, "n") else (space.low, space.high, space.shape)
    )
    return [np.array([np.broadcast_to(bound, shape).ravel() for bound in (low, high)], float)]


def _flatten(space: Any, value: Any) -> list[Array]:
    if hasattr(space, "spaces"):
        children = _children(space).items()
        return [part for name, child in children for part in _flatten(child, value[name])]
    return [
        jnp.ravel(jax.nn.one_hot(value, space.n) if hasattr(space, "n") else jnp.asarray(value))
    ]
