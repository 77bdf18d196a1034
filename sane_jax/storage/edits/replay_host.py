"""Recording a few episodes of a simulator on the host, and telling whether it repeats them."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sane_jax.protocols.task import Episode, HostTask
from sane_jax.spaces import Box
from sane_jax.storage.edits import traces
from sane_jax.storage.edits.replay import differing, doubles, judged
from sane_jax.storage.edits.task_code import summarize, traced_change
from sane_jax.training.controller import Controller

MOST_EPISODES = 32
MOST_STEPS = 250  # of one episode
ALL_STEPS = 750  # after which no episode is begun
_MOST_INPUTS = 32


def record(task: HostTask, max_steps: int, champion: Controller, trained: bool) -> dict[str, Any]:
    random, space = np.random.default_rng(0), task.action_space
    actions: list[np.ndarray] = []
    memory: Any = None

    def choose(episode: int, step: int, inputs: np.ndarray) -> np.ndarray:
        nonlocal memory
        if trained and episode % 2 == 0:
            memory = memory if step else champion.initial_memory()
            action, memory = traces.call(_act, champion.policy, champion.parameters, memory, inputs)
        elif isinstance(space, Box):
            action = random.uniform(*space.limits(np.float32)).astype(np.float32)
        else:
            action = random.integers(space.choices)
        actions.append(np.asarray(action))
        return actions[-1]

    limits = [min(max_steps, MOST_STEPS)] * MOST_EPISODES
    lengths, answers = _play(task, max_steps, limits, choose)
    return {
        "max_steps": max_steps,
        "lengths": lengths,
        "actions": np.array(actions, np.result_type(*actions)),
        "answers": doubles(answers),
        "code": summarize(traces.trace(_judge, task)),
    }


def change(saved: dict[str, Any], task: HostTask) -> str | None:
    """The name of a part of the task that has changed, if any has."""
    firsts = np.cumsum([0, *saved["lengths"]])

    def choose(episode: int, step: int, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(saved["actions"][firsts[episode] + step])

    now, again = (_play(task, saved["max_steps"], saved["lengths"], choose) for _ in range(2))
    # Where even the lengths don't repeat, the simulator ignores its seed.
    part = differing(saved["answers"], now[1], again[1]) if now[0] == again[0] else None
    return part or traced_change(saved["code"], summarize(traces.trace(_judge, task)))


def _play(
    task: HostTask,
    max_steps: int,
    limits: Sequence[int],
    choose: Callable[[int, int, np.ndarray], np.ndarray],
) -> tuple[list[int], dict[str, Any]]:
    """The episodes' lengths, and the simulator's answers."""
    starts, rows = [], []
    lengths: list[int] = []
    with contextlib.closing(task.simulator(max_steps)) as simulator:
        for episode, limit in enumerate(limits):
            inputs = simulator.reset(episode)
            starts.append(_brief(inputs))
            for step in range(limit):
                inputs, reward, *endings = simulator.step(choose(episode, step, inputs))
                rows.append((_brief(inputs), float(reward), list(map(bool, endings))))
                if any(endings):
                    break
            lengths.append(len(rows) - sum(lengths))
            if len(rows) >= ALL_STEPS:
                break
    steps = [np.array(column) for column in zip(*rows, strict=True)]
    return lengths, {"reset": np.array(starts), "step": steps}


def _brief(inputs: np.ndarray) -> np.ndarray:
    """An image is kept as the sums of its parts."""
    edges = np.linspace(0, len(inputs), min(len(inputs), _MOST_INPUTS), False, dtype=int)
    return np.add.reduceat(np.array(inputs, float), edges)


def _act(policy: Any, parameters: Any, memory: Any, inputs: Any) -> Any:
    return policy.act(parameters, memory, inputs.astype(float), jax.random.key(0))


def _judge(task: HostTask) -> Any:
    state = task.reset(jax.random.key(0))
    episode = Episode(state, (), jnp.ones((), jnp.int32), jnp.zeros(()), jnp.zeros((), bool))
    return task.observe(state), judged(task, episode)
