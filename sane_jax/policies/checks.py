"""Checking a user's own Policy, without running it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.failures import describe_failure
from sane_jax.protocols.policy import Parameters, Policy


def check_policy(policy: Policy) -> Parameters:
    """The first parameters of a policy that is fitted to a task, once they are seen to work."""
    try:
        first = policy.initial_parameters()
        parameters = jax.tree.map(lambda leaf: np.asarray(leaf, jnp.result_type(float)), first)
        if not type(policy).__module__.startswith("sane_jax."):
            jax.eval_shape(lambda each: _check_step(policy, each), parameters)
    except SaneJaxError:
        raise
    except Exception as error:
        raise SettingError("policy", f"fails on this task: {describe_failure(error)}") from error
    return parameters


def _check_step(policy: Any, parameters: Parameters) -> None:
    key, memory = jax.random.key(0), policy.reset(parameters)
    action, after = policy.act(parameters, memory, jnp.zeros(policy.normalizer.size), key)
    expected = policy.action_space.sample(key)
    require_alike("policy", "must return an action like those of the task", action, expected)
    require_alike("policy", "must return a memory like that of its reset", after, memory)


def require_alike(key: str, problem: str, found: Any, expected: Any) -> None:
    """Refuse a pytree that differs from another in its structure or in its shapes."""
    import chex  # slow to import, and this package's own parts are checked by its tests

    try:
        chex.assert_trees_all_equal_structs(found, expected)
        chex.assert_trees_all_equal_shapes(*jax.tree.map(jnp.asarray, (found, expected)))
    except AssertionError:
        found, expected = (jax.tree.map(jnp.shape, tree) for tree in (found, expected))
        shapes = f"of shape {expected}, not {found}."
        raise SettingError(key, f"{problem}: {shapes}") from None
