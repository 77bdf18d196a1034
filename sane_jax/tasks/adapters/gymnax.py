"""Any gymnax environment as a task."""

import contextlib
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
from sane_jax.layouts import Layout
from sane_jax.protocols.task import FAST_KEYS
from sane_jax.spaces import ActionSpace, Box
from sane_jax.tasks.adapters.foreign_spaces import Leaf, actions_of, discrete, observations_of, real
from sane_jax.tasks.adapters.outside import TargetTask, blaming_options, check_mapping, import_extra

# gymnax stores these beside what they come from, and leaves them stale when that changes.
_DERIVED = {
    "CartPole-v1": {
        "total_mass": lambda params: params.masscart + params.masspole,
        "polemass_length": lambda params: params.masspole * params.length,
    }
}
# gymnax mixes types in these, and so fails, if they are stepped in double precision.
_SINGLE_PRECISION = (
    "DiscountingChain-bsuite",
    "Freeway-MinAtar",
    "GaussianBandit-misc",
    "MetaMaze-misc",
)


class GymnaxState(NamedTuple):
    environment: Any
    observation: Float[Array, " inputs"]


class _Made(NamedTuple):
    environment: Any
    params: Any
    observations: Layout
    actions: Layout


class GymnaxTask(TargetTask):
    """A gymnax environment, stepped without its automatic reset and its time limit.

    The limit is only the default of `max_steps`, which may be longer. Champions take the
    environment's own observations, and give its own actions.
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
        with _precision(self.name):
            vars(self)["params"] = {
                name: _as_parameter(name, value, defaults) for name, value in self.params.items()
            }
        super().__post_init__()

    def check(self) -> None:
        if not self.skip_checks:
            _made_in.cache_clear()  # a user's environment may have changed since it was last made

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

    @property
    def observation_space(self) -> Box:  # type: ignore[override]
        with jax.ensure_compile_time_eval():
            space = self._made.environment.observation_space(self.environment_params)
        return observations_of(space, _leaf)

    @property
    def action_space(self) -> ActionSpace:  # type: ignore[override]
        with jax.ensure_compile_time_eval():
            space = self._made.environment.action_space(self.environment_params)
        return actions_of(space, _leaf)[0]

    @property
    def action_layout(self) -> Layout:  # type: ignore[override]
        return self._made.actions

    @property
    def environment_params(self) -> Any:
        params = self._made.params.replace(**self.params)
        rules = _DERIVED.get(self.name, {}) if self.params else {}
        derived = {name: rule(params) for name, rule in rules.items() if name not in self.params}
        return params.replace(**derived)

    def reset(self, key: PRNGKeyArray) -> GymnaxState:
        with _precision(self.name):
            observation, state = self._made.environment.reset_env(key, self.environment_params)
            state = jax.tree.map(jnp.asarray, state)
        return self._state(observation, state)

    def observe(self, state: GymnaxState) -> Float[Array, " inputs"]:
        return state.observation

    def step(
        self, state: GymnaxState, action: Array, key: PRNGKeyArray
    ) -> tuple[GymnaxState, Float[Array, ""], Bool[Array, ""]]:
        action = self._made.actions.restore(jnp.ravel(action))
        with _precision(self.name):
            observation, after, reward, terminated, _ = self._made.environment.step_env(
                key, state.environment, action, self.environment_params
            )
        # In double precision, some environments mix types from one step to the next.
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, state.environment)
        ended = jnp.asarray(terminated, bool).reshape(())
        return self._state(observation, after), jnp.reshape(reward, ()), ended

    @property
    def _made(self) -> _Made:
        return _make(self.name, Options(self.options))

    def _state(self, observation: Any, state: Any) -> GymnaxState:
        layout = self._made.observations
        # Some environments declare a shape that has the right size and nothing more.
        arrays = zip(layout.split(observation), layout.arrays(), strict=True)
        shaped = layout.join(jnp.reshape(value, array.shape) for value, (_, array) in arrays)
        return GymnaxState(state, layout.flatten(shaped))


def _make(name: str, options: Options) -> _Made:
    registered = import_extra("gymnax.registration")._registry.get(name)
    return _made_in(jnp.result_type(float), name, registered, options)


@functools.cache
def _made_in(precision: np.dtype, name: str, registered: Any, options: Options) -> _Made:
    """`registered` tells apart the environments that users' files register under one name."""
    gymnax = import_extra("gymnax")
    if registered is None:
        advice = suggest(name, gymnax.registered_envs)
        raise SettingError("name", f"must be a gymnax environment, not {name}. {advice}")
    with jax.ensure_compile_time_eval():  # what is cached must outlive any trace
        with blaming_options(name), _precision(name):
            environment, params = gymnax.make(name, **options)
        observations = observations_of(environment.observation_space(params), _leaf).layout
        actions = actions_of(environment.action_space(params), _leaf)[1]
    return _Made(environment, params, observations, actions)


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


def _precision(name: str) -> contextlib.AbstractContextManager[Any]:
    return jax.enable_x64(False) if name in _SINGLE_PRECISION else contextlib.nullcontext()


def _leaf(space: Any) -> Leaf:
    if isinstance(space, import_extra("gymnax.environments.spaces").Discrete):
        return discrete(space.n, 0, np.int32)
    dtype = space.dtype if np.dtype(space.dtype).kind == "f" else np.float32
    return real(space.low, space.high, space.shape, dtype)
