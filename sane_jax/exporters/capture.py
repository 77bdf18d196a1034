"""Tracing one step of a champion."""

from typing import Any

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from sane_jax.engine.compiler import jaxprs
from sane_jax.exporters.graph import Cells, Program, Vector, in_order
from sane_jax.exporters.translate import Translator, UntranslatableError
from sane_jax.protocols.policy import Policy
from sane_jax.training.controller import Controller


def capture(champion: Controller) -> Program:
    observation_size = _count_inputs(champion.policy)
    first_memory, structure = jax.tree.flatten(champion.initial_memory())
    key = jax.random.key(0)

    def step(memory: list[Any], observation: Any, key: Any) -> Any:
        return champion.act(jax.tree.unflatten(structure, memory), observation, key)

    with jax.default_matmul_precision("highest"):
        traced = jaxprs.trace(step, first_memory, np.zeros(observation_size, np.float32), key)
    kept = _working_memory(traced)

    translator = Translator()
    graph = translator.graph

    def new_input(name: str, size: int) -> np.ndarray:
        return graph.add(Vector("input", size, data=name), (size,)).ids

    observation = Cells(new_input("observation", observation_size))
    initial = np.concatenate([[], *(np.ravel(first_memory[leaf]) for leaf in kept)])
    memory, ids = list(map(jax.numpy.asarray, first_memory)), new_input("memory", len(initial))
    for leaf in kept:
        if memory[leaf].dtype not in (np.float32, bool):
            raise UntranslatableError(f"has a memory of {memory[leaf].dtype}")
        own, ids = np.split(ids, [memory[leaf].size])
        memory[leaf] = graph.value(own.reshape(memory[leaf].shape), memory[leaf].dtype)

    action, *updated = translator.run(traced.jaxpr, [*traced.constants, *memory, observation, key])
    action, next_memory = graph.vector(action), None
    if len(initial):
        next_ids = np.concatenate([graph.ids(updated[leaf]).ravel() for leaf in kept])
        next_memory = graph.vector(Cells(next_ids))
    return Program(
        steps=in_order(filter(None, [action, next_memory])),
        action=action,
        next_memory=next_memory,
        observation_size=observation_size,
        noise_size=translator.draws,
        initial_memory=initial.astype(np.float32),
        action_shape=traced.outputs[0].shape,
        discrete=traced.outputs[0].dtype.kind != "f",
    )


def _count_inputs(policy: Policy) -> int:
    if policy.normalizer is None:
        raise UntranslatableError("is not a network")
    return policy.normalizer.size


def _working_memory(traced: jaxprs.Traced) -> list[int]:
    """The leaves of memory that acting changes and that bear on a later action.

    The others, such as a learner's weights and traces, are constants once learning is off.
    """
    before, after = traced.jaxpr.invars[len(traced.constants) : -2], traced.jaxpr.outvars[1:]
    changes = [old is not new for old, new in zip(before, after, strict=True)]
    needed = [False] * len(changes)
    while True:
        read = dce_jaxpr(traced.jaxpr, [True, *needed])[1][len(traced.constants) : -2]
        wanted = [is_read and changed for is_read, changed in zip(read, changes, strict=True)]
        if wanted == needed:
            return np.flatnonzero(needed).tolist()
        needed = wanted
