"""A plain fitness function of a network, as a task."""

import abc
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax.component import setting
from sane_jax.errors import SettingError
from sane_jax.protocols.policy import PolicyFunction
from sane_jax.spaces import ActionSpace, Box
from sane_jax.tasks.adapters.outside import TargetTask


class FitnessTask(TargetTask):
    """A task with no episode. Subclasses give the two spaces and `score`; `of` wraps a function.

    Each evaluation counts as one episode. With a `target`, the search stops on reaching it.

    >>> import sane_jax
    >>> inputs, xor = jnp.array([[0, 0], [0, 1], [1, 0], [1, 1]]), jnp.array([0, 1, 1, 0])
    >>> task = FitnessTask.of(
    ...     lambda network: jnp.sum(network(inputs) == xor),
    ...     observation_space=sane_jax.Box([0, 0], [1, 1]),
    ...     action_space=sane_jax.Discrete(2),
    ...     target=4,
    ... )
    >>> sane_jax.train(sane_jax.ES(), task).solved.tolist()
    [True]
    """

    default_max_steps = 1

    @abc.abstractmethod
    def score(self, network: PolicyFunction, *key: Any) -> Float[Array, ""]:
        """Higher is better. A noisy score takes a random key as its second argument."""

    @staticmethod
    def of(
        function: Callable[..., Any],
        *,
        observation_space: Box,
        action_space: ActionSpace,
        target: float | None = None,
    ) -> "FitnessTask":
        """The task of maximizing `function(network)` or `function(network, key)`."""
        return FunctionTask(
            function=function,
            observation_space=observation_space,
            action_space=action_space,
            target=target,
        )

    @property
    def default_goal(self) -> str:  # type: ignore[override]
        return "first_success" if self.deterministic and self.target is not None else "robust"

    @property
    def deterministic(self) -> bool:  # type: ignore[override]
        return not _takes_key(self.score)

    @property
    def skip_checks(self) -> bool:
        return False

    def _unbounded_observations(self) -> Box:
        raise SettingError(
            "observation_space", "is missing. Give a Box with a range for each input."
        )

    def reset(self, key: PRNGKeyArray) -> Float[Array, ""]:
        return jnp.zeros(())

    def reset_with(self, key: PRNGKeyArray, network: PolicyFunction) -> Float[Array, ""]:
        """The state is the score, which the one step then pays out."""
        score = self.score(network) if self.deterministic else self.score(network, key)
        return jnp.asarray(score, float)

    def observe(self, state: Float[Array, ""]) -> Float[Array, " inputs"]:
        return jnp.zeros(self.observation_space.size)

    def step(
        self, state: Float[Array, ""], action: Array, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], Float[Array, ""], Bool[Array, ""]]:
        return state, state, jnp.array(True)


class FunctionTask(FitnessTask):
    function: Callable[..., Any]
    observation_space: Box = setting()  # type: ignore[misc]
    action_space: ActionSpace = setting()  # type: ignore[misc]

    def check(self) -> None:
        if not callable(self.function):
            raise SettingError("function", f"must be a function, not {self.function!r}.")

    @property
    def deterministic(self) -> bool:  # type: ignore[override]
        return not _takes_key(self.function)

    def score(self, network: PolicyFunction, *key: Any) -> Float[Array, ""]:
        return self.function(network, *key)


def _takes_key(function: Callable[..., Any]) -> bool:
    later = list(inspect.signature(function).parameters.values())[1:]
    return any(each.name == "key" or each.default is each.empty for each in later)
