"""Recording some steps of a task that JAX runs, and telling whether it still takes them alike.

Each stored step is replayed from its own stored state, so rounding on another device never builds
up. Under the JAX version that made the record, the traced operations are compared as well, which
also covers the branches that no stored step reached.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from sane_jax import trees
from sane_jax.layouts import as_inputs
from sane_jax.protocols.policy import Parameters, Policy, PolicyFunction
from sane_jax.protocols.task import Episode, Task, TaskState
from sane_jax.random_play import RandomPolicy
from sane_jax.storage.edits import traces
from sane_jax.storage.edits.task_code import summarize, traced_change
from sane_jax.training.controller import Controller

EPISODES = 16
MOST_STEPS = 1_000
_STEPS_KEPT = 12  # of each episode, ever further apart, and its last
_MOST_BYTES = 2**17
_PARTS = ("reset", "step", "observe", "fitness", "succeeded")  # each may spoil those after it
_TOLERANCE = 1e-4  # of each number's largest size
_NUDGE = 1e-6  # several times the difference between devices, in one operation

#: By the part of the task that gave them. Each array has a leading axis of cases.
Answers = dict[str, list[np.ndarray]]


class Step(NamedTuple):
    state: TaskState
    action: Array
    key_data: UInt32[Array, " 2"]
    steps: Int[Array, ""]
    total_reward: Float[Array, ""]


def record(task: Task, max_steps: int, champion: Controller, trained: bool) -> dict[str, Any]:
    ends = np.geomspace(1, min(max_steps, MOST_STEPS), _STEPS_KEPT).round().astype(np.int32)
    acts = (np.arange(EPISODES) % 2 == 0) & trained
    starts, steps, answers = traces.call(
        _play, task, champion.policy, champion.parameters, acts, ends
    )
    distinct = np.flatnonzero(np.diff(steps.steps, axis=1, prepend=-1))
    size = trees.count_bytes((steps, answers)) / steps.steps.size
    count = int(np.clip(_MOST_BYTES // size, 2, None))
    kept = np.divmod(distinct[:: -(-len(distinct) // count)], _STEPS_KEPT)
    steps, answers = trees.take((steps, answers), kept)
    return {
        "types": _types(traces.trace(_example, task).outputs),
        "steps": [np.frombuffer(leaf.tobytes(), np.uint8) for leaf in jax.tree.leaves(steps)],
        "count": len(steps.steps),
        "answers": doubles({"reset": trees.take(starts, np.s_[:count])} | answers),
        "code": summarize(traces.trace(_example_answers, task)),
    }


def change(saved: dict[str, Any], task: Task) -> str | None:
    """The name of a part of the task that has changed, if any has."""
    if saved["code"]["x64"] != jax.config.values["jax_enable_x64"]:
        return None  # its random numbers are all different
    example = traces.trace(_example, task).outputs
    if _types(example) != saved["types"]:
        return "state"
    leaves, structure = jax.tree.flatten(example)
    steps = jax.tree.unflatten(
        structure,
        [
            raw.view(like.dtype).reshape(saved["count"], *like.shape)
            for raw, like in zip(saved["steps"], leaves, strict=True)
        ],
    )
    resets = len(jax.tree.leaves(saved["answers"]["reset"])[0])

    def answers(nudge: float) -> Answers:
        state = jax.tree.map(lambda leaf: _nudged(leaf, nudge), steps.state)
        starts, others = traces.call(_replay, task, steps._replace(state=state))
        return {"reset": trees.take(starts, np.s_[:resets])} | others

    part = differing(saved["answers"], *map(answers, (0, 0, _NUDGE, -_NUDGE)))
    return part or traced_change(saved["code"], summarize(traces.trace(_example_answers, task)))


def doubles(answers: dict[str, Any]) -> Answers:
    def double(leaf: np.ndarray) -> np.ndarray:
        return (leaf.real + leaf.imag / 2 if np.iscomplexobj(leaf) else leaf).astype(float)

    return {part: list(map(double, jax.tree.leaves(tree))) for part, tree in answers.items()}


def differing(saved: Answers, now: dict[str, Any], again: Any, *nudged: Any) -> str | None:
    """The first part whose answers have moved by more than rounding explains.

    What isn't the same `again` is random, and can't be judged. What moves when the state is
    `nudged`, as at a threshold or in stiff physics, may move ten times as far.
    """
    converted = list(map(doubles, (now, again, *nudged)))
    for part in filter(saved.__contains__, _PARTS):
        leaves = saved[part]
        if [x.shape for x in leaves] != [x.shape for x in converted[0][part]]:
            return part
        for index, original in enumerate(jax.tree.leaves(now[part])):
            then = leaves[index]
            value, repeat, *others = (each[part][index] for each in converted)
            if not np.array_equal(value, repeat, equal_nan=True):
                continue
            size = np.max(abs(then), axis=0, where=np.isfinite(then), initial=0)
            # A reset can't be nudged, and may take many steps of its own.
            allowed = size * _tolerance(original.dtype) * (10 if part == "reset" else 1)
            with np.errstate(invalid="ignore"):
                moves = [np.nan_to_num(abs(other - value)) for other in others]
                same = np.isclose(value, then, 0, allowed + 10 * sum(moves), equal_nan=True)
            if not same.all():
                return part
    return None


def _tolerance(dtype: np.dtype) -> float:
    if not jnp.issubdtype(dtype, jnp.inexact):
        return 0.0
    return max(_TOLERANCE, 4 * float(jnp.finfo(dtype).eps))


def _nudged(leaf: np.ndarray, nudge: float) -> np.ndarray:
    """Whole numbers, such as counters and cells of a grid, are exact on every device."""
    if leaf.dtype.kind != "f":
        return leaf
    signs = np.random.default_rng(0).choice([-1, 1], leaf.shape)
    return np.where(leaf == np.round(leaf), leaf, leaf * (1 + nudge * signs)).astype(leaf.dtype)


def _key(task: Task, data: Any) -> PRNGKeyArray:
    return jax.random.wrap_key_data(jnp.asarray(data, jnp.uint32), impl=task.key_type)


def _reset(task: Task, number: UInt32[Array, ""]) -> TaskState:
    key = _key(task, [0, number])
    network = PolicyFunction(RandomPolicy(action_space=task.action_space), (), key)
    return jax.tree.map(jnp.asarray, task.for_episode(number).reset_with(key, network))


def _advance(task: Task, step: Step) -> tuple[Episode, dict[str, Any]]:
    """The episode one step on, and all that the task said about that step."""
    after, reward, ended = task.step(step.state, step.action, _key(task, step.key_data))
    reward, ended = jnp.asarray(reward, float), jnp.asarray(ended, bool)
    episode = Episode(after, (), step.steps + 1, step.total_reward + reward, ended)
    answers = {"step": (after, reward, ended), "observe": task.observe(step.state)}
    return episode, trees.without_keys(answers | judged(task, episode))


def judged(task: Task, episode: Episode) -> dict[str, Any]:
    return {"fitness": task.fitness(episode), "succeeded": task.succeeded(episode)}


def _play(
    task: Task,
    policy: Policy,
    parameters: Parameters,
    acts: Bool[Array, " episodes"],
    ends: Int[Array, " kept"],
) -> tuple[TaskState, Step, dict[str, Any]]:
    """Each episode's start, and the last step that it took before each of `ends`."""

    def play(number: UInt32[Array, ""], acts: Bool[Array, ""]) -> Any:
        def take_step(episode: Episode) -> tuple[Episode, Step, dict[str, Any]]:
            data = jnp.stack([1 + episode.steps.astype(jnp.uint32), number])
            key = jax.random.fold_in(_key(task, data), np.uint32(2**31))
            inputs = as_inputs(task.observe(episode.state))
            own, memory = policy.act(parameters, episode.memory, inputs, key)
            random = task.action_space.sample(key)
            action = jnp.where(acts, own, random).astype(random.dtype)
            step = Step(episode.state, action, data, episode.steps, episode.total_reward)
            after, answers = _advance(task, step)
            return after._replace(memory=memory), trees.without_keys(step), answers

        def until(carry: Any, end: Int[Array, ""]) -> Any:
            carry = jax.lax.while_loop(
                lambda carry: ~carry[0].terminated & (carry[0].steps < end),
                lambda carry: take_step(carry[0]),
                carry,
            )
            return carry, carry[1:]

        state = _reset(task, number)
        first = Episode(
            state, policy.reset(parameters), jnp.int32(0), jnp.zeros(()), jnp.array(False)
        )
        blank = trees.zeros(jax.eval_shape(take_step, first)[1:], ())
        return trees.without_keys(state), *jax.lax.scan(until, (first, *blank), ends)[1]

    return jax.vmap(play)(jnp.arange(len(acts), dtype=jnp.uint32), acts)


def _replay(task: Task, steps: Step) -> tuple[TaskState, dict[str, Any]]:
    def with_keys(like: Any, leaf: Array) -> Any:
        if not trees.is_key(like):
            return leaf
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like))

    starts = jax.vmap(_reset, (None, 0))(task, jnp.arange(EPISODES, dtype=jnp.uint32))
    steps = steps._replace(state=jax.tree.map(with_keys, starts, steps.state))
    return trees.without_keys(starts), jax.vmap(_advance, (None, 0))(task, steps)[1]


def _first_step(task: Task) -> Step:
    data = jnp.zeros(2, jnp.uint32)
    action = task.action_space.sample(_key(task, data))
    return Step(_reset(task, data[0]), action, data, jnp.int32(0), jnp.zeros(()))


def _example(task: Task) -> Step:
    return trees.without_keys(_first_step(task))


def _example_answers(task: Task) -> dict[str, Any]:
    return _advance(task, _first_step(task))[1]


def _types(step: Step) -> str:
    return " ".join(f"{leaf.dtype}{list(leaf.shape)}" for leaf in jax.tree.leaves(step))
