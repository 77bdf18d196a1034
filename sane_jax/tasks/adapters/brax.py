"""Any Brax environment as a task."""

import contextlib
import functools
import io
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax.component import Options, setting
from sane_jax.errors import SettingError, suggest
from sane_jax.layouts import Observation
from sane_jax.spaces import Box
from sane_jax.tasks.adapters.outside import TargetTask, blaming_options, check_mapping, import_extra


class BraxTask(TargetTask):
    """A Brax environment with none of its wrappers, so `max_steps` is the only time limit.

    Actions lie in -1..1, as Brax's own learners assume. Observations have no stated range, so it
    is measured.
    """

    name: str = "hopper"
    #: The physics engine; by default, the environment's own.
    backend: str | None = setting(
        default=None, choices=("generalized", "spring", "positional", "mjx")
    )
    #: Other arguments of the environment's constructor.
    options: Mapping[str, Any] = Options()

    default_max_episodes = 10_000
    default_starts = 1  # its starts differ only by a little noise

    def check(self) -> None:
        check_mapping("options", self.options)
        if not self.skip_checks:
            _make.cache_clear()  # a user's environment may have changed since it was last made
            vars(self).pop("observation_space", None)
        _ = self._environment  # so that a wrong option is refused now

    @property
    def skip_checks(self) -> bool:
        return super().skip_checks and _class_of(self.name).__module__.startswith("brax.")

    @property
    def action_space(self) -> Box:  # type: ignore[override]
        return Box(np.full(self._environment.action_size, -1), 1)

    def reset(self, key: PRNGKeyArray) -> Any:
        # Some environments keep their key in the state, where it must be a plain array.
        return jax.tree.map(jnp.asarray, self._environment.reset(jax.random.key_data(key)))

    @functools.cached_property
    def observation_space(self) -> Box:  # type: ignore[override]
        return self._unbounded_observations()  # which traces the physics, so it is done once

    def observe(self, state: Any) -> Observation:
        return state.obs

    def step(
        self, state: Any, action: Float[Array, " actions"], key: PRNGKeyArray
    ) -> tuple[Any, Float[Array, ""], Bool[Array, ""]]:
        # Brax updates the state's dictionaries in place, so it gets a copy of them.
        after = self._environment.step(jax.tree.map(lambda leaf: leaf, state), action)
        after = after.replace(metrics={name: after.metrics[name] for name in state.metrics})
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), after, state)
        return after, after.reward, after.done > 0

    @property
    def _environment(self) -> Any:
        backend = {} if self.backend is None else {"backend": self.backend}
        return _make(self.name, _class_of(self.name), Options({**self.options, **backend}))


def _class_of(name: str) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # MJX prints which back ends it lacks
        registered = import_extra("brax.envs")._envs
    if name not in registered:
        advice = suggest(name, registered)
        raise SettingError("name", f"must be a Brax environment, not {name}. {advice}")
    return registered[name]


@functools.cache
def _make(name: str, kind: Any, options: Options) -> Any:
    with blaming_options(name), jax.ensure_compile_time_eval():  # it must outlive any trace
        return kind(**options)
