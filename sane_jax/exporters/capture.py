"""Tracing one step of a champion."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from sane_jax.engine.compiler import jaxprs
from sane_jax.exporters.computation import Computation, Vector, in_order
from sane_jax.exporters.graph import Cells
from sane_jax.exporters.operations import UntranslatableError
from sane_jax.exporters.translate import Translator
from sane_jax.layouts import ArrayLayout
from sane_jax.training.controller import Controller


def capture(champion: Controller) -> Computation:
    if champion.interface is None:
        raise UntranslatableError("is not a network")
    reads, gives = champion.interface.observation, champion.interface.action
    observation_size = sum(array.count for _, array in reads.arrays())
    dtype = np.dtype(jax.dtypes.canonicalize_dtype(float))
    first_memory, structure = jax.tree.flatten(champion.initial_memory())
    key = jax.random.key(0)

    def step(memory: list[Any], numbers: Any, key: Any) -> Any:
        memory = jax.tree.unflatten(structure, memory)
        action, memory = champion.act(memory, reads.assemble(numbers), key)
        if gives:
            action = jnp.concatenate(list(map(jnp.ravel, gives.split(action))), dtype=float)
        return action, memory

    with jax.default_matmul_precision("highest"):
        traced = jaxprs.trace(step, first_memory, np.zeros(observation_size, dtype), key)
    kept = _working_memory(traced)

    translator = Translator(dtype)
    graph = translator.graph

    def new_input(name: str, size: int) -> np.ndarray:
        return graph.add(Vector("input", size, data=name), (size,)).ids

    observation = Cells(new_input("observation", observation_size))
    initial = np.concatenate([[], *(np.ravel(first_memory[leaf]) for leaf in kept)])
    memory, ids = list(map(jnp.asarray, first_memory)), new_input("memory", len(initial))
    for leaf in kept:
        if memory[leaf].dtype not in (np.float32, dtype, bool):
            raise UntranslatableError(f"has a memory of {memory[leaf].dtype}")
        own, ids = np.split(ids, [memory[leaf].size])
        memory[leaf] = graph.value(own.reshape(memory[leaf].shape), memory[leaf].dtype)

    action, *updated = translator.run(traced.jaxpr, [*traced.constants, *memory, observation, key])
    action, next_memory = graph.vector(action), None
    if len(initial):
        next_ids = np.concatenate([graph.ids(updated[leaf]).ravel() for leaf in kept])
        next_memory = graph.vector(Cells(next_ids))
    result = traced.outputs[0]
    plain = ArrayLayout(result.shape, dtype.name if result.dtype.kind == "f" else "int64")
    return Computation(
        steps=in_order(filter(None, [action, next_memory])),
        action=action,
        next_memory=next_memory,
        observation_layout=reads,
        observation_names=champion.interface.observation_names,
        action_layout=gives or plain,
        noise_size=translator.draws,
        initial_memory=initial.astype(dtype),
    )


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
