"""Holding a user's own policy or method to the shapes that the protocols ask for.

All of it happens while tracing. This package's own parts are left to its tests, which keeps chex,
a slow import, off their path.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sane_jax.component import is_own
from sane_jax.errors import SettingError
from sane_jax.policies.modules import blaming_policy
from sane_jax.protocols.algorithm import Algorithm, Encoding, Proposal, SearchState
from sane_jax.protocols.policy import Parameters, Policy


def check_policy(policy: Policy) -> Parameters:
    """The first parameters of a policy that is fitted to a task, once they are seen to work."""
    with blaming_policy():
        first = policy.initial_parameters()
        parameters = jax.tree.map(lambda leaf: np.asarray(leaf, jnp.result_type(float)), first)
        if not is_own(type(policy)):
            jax.eval_shape(lambda each: _check_step(policy, each), parameters)
    return parameters


def check_proposal(algorithm: Algorithm, encoding: Encoding, proposal: Proposal) -> None:
    if is_own(type(algorithm)):
        return
    name = f"{type(algorithm).__name__}.ask"
    if not isinstance(proposal, Proposal):
        raise SettingError(name, f"must return a Proposal, not {type(proposal).__name__}.")
    [count, *_] = *np.shape(jax.tree.leaves(proposal.genomes)[0]), 1
    sampled = jax.eval_shape(lambda: encoding.sample(jax.random.key(0), count))
    _require(name, "genomes like the encoding's samples", proposal.genomes, sampled)
    if proposal.starts is not None:
        _require(name, "starts for each genome", proposal.starts, np.zeros(count), types=False)


def check_state(algorithm: Algorithm, before: SearchState, after: SearchState) -> None:
    if not is_own(type(algorithm)):
        _require(f"{type(algorithm).__name__}.tell", "a state like that of init", after, before)


def _check_step(policy: Any, parameters: Parameters) -> None:
    key, memory = jax.random.key(0), policy.reset(parameters)
    action, after = policy.act(parameters, memory, jnp.zeros(policy.normalizer.size), key)
    name, sample = f"{type(policy).__name__}.act", policy.action_space.sample(key)
    _require(name, "an action like those of the task", action, sample, types=False)
    _require(name, "a memory like that of reset", after, memory)


def _require(name: str, what: str, found: Any, expected: Any, types: bool = True) -> None:
    import chex

    trees = jax.eval_shape(lambda *trees: trees, expected, found)
    try:
        chex.assert_trees_all_equal_structs(*trees)
        chex.assert_trees_all_equal_shapes(*trees)
        if types:
            chex.assert_trees_all_equal_dtypes(*trees)
    except AssertionError:
        expected, found = jax.tree.map(
            lambda x: f"{x.dtype if types else ''}{list(x.shape)}", trees
        )
        raise SettingError(name, f"must return {what}: {expected}, not {found}.") from None
