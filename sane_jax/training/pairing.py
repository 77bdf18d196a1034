"""Bringing a method, a policy and any first weights together on a task."""

from typing import Any, NamedTuple

import jax
import numpy as np

from sane_jax.engine.afresh import call_afresh
from sane_jax.errors import SettingError
from sane_jax.policies.libraries import library_of, like
from sane_jax.policies.modules import Module, built
from sane_jax.policies.scaling import fit_policy
from sane_jax.protocols.algorithm import Algorithm, Encoding, Genome, genome_shapes
from sane_jax.protocols.policy import Parameters, Policy
from sane_jax.protocols.task import Task
from sane_jax.training.contracts import check_policy
from sane_jax.training.controller import Controller, check_spaces

_ANY_POLICY = "Choose algo=es, ga, cosyne, cma, evosax or ccga."


class Pairing(NamedTuple):
    encoding: Encoding
    #: Near which the search starts, through `Algorithm.init_from`. None starts it at random.
    genome: Genome | None = None


def pair(
    algorithm: Algorithm,
    task: Task,
    policy: Any = None,
    init_from: Any = None,
    max_steps: int | None = None,
) -> Pairing:
    """`policy` is a Policy, a module, or None for the method's own.

    `init_from` is a champion or the policy's weights. Ranges are measured within `max_steps`.
    """
    task = task.limited_to(max_steps)
    if isinstance(init_from, Controller):
        return _from_champion(algorithm, task, policy, init_from)
    if policy is None and library_of(init_from):
        policy = init_from
    if policy is None and init_from is None:
        return Pairing(algorithm.encoding(task))
    if policy is None:
        problem = "must be a champion, a result or a folder. To give weights, also give policy."
        raise SettingError("init_from", problem)
    policy, parameters = _prepared(policy, task, init_from)
    encoding = _encoding(algorithm, policy, parameters, "policy")
    return Pairing(encoding, None if init_from is None else _encoded(encoding, parameters))


def _prepared(policy: Any, task: Task, weights: Any = None) -> tuple[Policy, Parameters]:
    policy = built(policy, task)
    if isinstance(policy, Module):
        return policy.prepare(task, weights)
    policy = fit_policy(policy, task)
    parameters = check_policy(policy)
    return policy, parameters if weights is None else like(parameters, weights)


def _from_champion(algorithm: Algorithm, task: Task, policy: Any, champion: Controller) -> Pairing:
    """The champion's scaling comes along, since its weights would act differently without it."""
    normalizer, space = champion.policy.normalizer, champion.policy.action_space
    if normalizer is not None and normalizer.size != task.observation_space.size:
        problem = f"reads {normalizer.size:,} inputs, but the task shows"
        raise SettingError("init_from", f"{problem} {task.observation_space.size:,}.")
    if space and (type(space), space.size) != (type(task.action_space), task.action_space.size):
        raise SettingError("init_from", f"gives {space}, but the task takes {task.action_space}.")
    check_spaces(champion, task)
    if policy is None:
        own = algorithm.encoding(task).scaled_like(champion.encoding)
        if _reads_alike(own, champion):
            return Pairing(own, champion.genome)
        if normalizer is None:
            problem = f"holds a {type(champion.policy).__name__}, which isn't a network."
            raise SettingError("init_from", f"{problem} Keep the algo settings that made it.")
        policy, parameters = fit_policy(champion.policy, task), champion.parameters
    else:
        policy, parameters = _prepared(policy, task)
        policy = policy.scaled_like(champion.policy)
        parameters = like(parameters, champion.parameters)
    encoding = _encoding(algorithm, policy, jax.device_get(parameters), "init_from")
    return Pairing(encoding, _encoded(encoding, parameters))


def _reads_alike(encoding: Encoding, champion: Controller) -> bool:
    """Whether the champion's genome stands for the same controller under this encoding."""
    kinds: list[Any] = [jax.tree.structure(each.policy) for each in (encoding, champion)]
    if type(encoding) is not type(champion.encoding) or kinds[0] != kinds[1]:
        return False
    if jax.tree.map(np.shape, genome_shapes(encoding)) != jax.tree.map(np.shape, champion.genome):
        return False
    decoded = Controller(encoding, champion.genome).parameters
    return all(map(np.array_equal, *map(jax.tree.leaves, (decoded, champion.parameters))))


def _encoding(algorithm: Algorithm, policy: Policy, parameters: Parameters, key: str) -> Encoding:
    if not sum(map(np.size, jax.tree.leaves(parameters))):
        raise SettingError(key, "has no parameters, which leaves nothing to evolve.")
    encoding = algorithm.encoding_for(policy, parameters)
    if encoding is None:
        problem = f"this {type(algorithm).__name__} can't search, since it builds its own."
        raise SettingError(key, f"gives a network that {problem} {_ANY_POLICY}")
    return encoding


def _encoded(encoding: Encoding, parameters: Parameters) -> Genome:
    return jax.device_get(call_afresh(type(encoding).encode, encoding, parameters))
