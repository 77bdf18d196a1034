"""Finding the mistakes in a task before they turn into a compiler's error or a wrong result."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sane_jax import trees
from sane_jax.engine.afresh import remembered
from sane_jax.engine.compiler import jaxprs
from sane_jax.engine.compiler.data import Data
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.failures import describe_failure, locate
from sane_jax.layouts import ArrayLayout, layout_of
from sane_jax.protocols.policy import PolicyFunction
from sane_jax.protocols.task import Episode, HostTask, Task
from sane_jax.random_play import RandomPolicy, play_at_random, repeats
from sane_jax.spaces import ActionSpace, Box, check_action_space

_PURITY = "Keep all that changes in the state, and draw random numbers from the key."
_UNSEEDED = (
    "has a simulator that ignores its seed: the same seed and actions gave another episode. So a "
    "run can't be repeated, and its networks don't meet the same starts. Call "
    "super().reset(seed=seed), and draw all random numbers from self.np_random."
)
_STRUCTURE = "Use Box(low, high, shape=...) for an image, and Box.nested for a pytree of Boxes."
_ADVICE: dict[Any, str] = {
    jax.errors.TracerBoolConversionError: (
        "uses if, while, and, or, not, min or max on a JAX value{}. Use jnp.where, &, |, ~, "
        "jnp.minimum or jnp.maximum."
    ),
    jax.errors.TracerArrayConversionError: "gives a JAX value to NumPy{}. Use jax.numpy.",
    jax.errors.TracerIntegerConversionError: (
        "uses a JAX value as a Python index or count{}. Index a jnp.array, or loop with lax.scan."
    ),
    jax.errors.ConcretizationTypeError: (
        "needs the plain number in a JAX value{}. Use jax.numpy in place of math, float and int."
    ),
    dataclasses.FrozenInstanceError: f"assigns to a field{{}}. {_PURITY}",
}


def check_task(task: Task, *, max_steps: int | None = None, strict: bool = True) -> None:
    """Raise an error that says what is wrong with a task's spaces, shapes, purity or values.

    Values are checked by playing random actions. Training checks each user's task with `strict`
    off, which lets NaNs through unless every episode has one: it ranks such episodes last.

    >>> import sane_jax
    >>> check_task(sane_jax.CartPole())
    """
    if not isinstance(task, Task):
        raise SettingError("task", f"must be an instance of a sane_jax.Task, not {task!r}.")
    task.check()  # again, since the code behind an adapter may have changed
    _check_declarations(task)
    if not task.runs_on_host:
        space = task.action_space
        key = _check_functions, trees.signature(task), space
        remembered(key, lambda: _check_functions(trees.shapes(task), space))
    with _explained(task, "observation_space"):
        _check_observation_space(task)
    _check_values(task, max_steps, strict)


def check_before_use(task: Task, max_steps: int | None) -> None:
    if not task.skip_checks:
        check_task(task, max_steps=max_steps, strict=False)


def _fault(task: Task, part: str, problem: str) -> SettingError:
    return SettingError(f"{type(task).__name__}.{part}", problem)


@contextlib.contextmanager
def _explained(task: Task, part: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except SaneJaxError:
        raise
    except Exception as error:
        known = [advice for kind, advice in _ADVICE.items() if isinstance(error, kind)]
        problem = known[0].format(locate(error)) if known else f"raised {describe_failure(error)}"
        if not known and "shape" in str(error):
            problem += hint
        raise _fault(task, part, problem) from error


@contextlib.contextmanager
def _expecting(task: Task, part: str, problem: str) -> Iterator[None]:
    try:
        yield
    except (AssertionError, ValueError):
        raise _fault(task, part, problem) from None


def _check_declarations(task: Task) -> None:
    check_action_space(f"{type(task).__name__}.action_space", getattr(task, "action_space", None))
    for name, value in task.fields().items():
        if name not in task._traced:
            try:
                hash(value)
            except TypeError:
                problem = "must be a number, text, a tuple, an array or a function."
                raise _fault(task, name, problem) from None
    for name in ("max_steps", "max_episodes"):
        if hasattr(task, name) and getattr(type(task), f"default_{name}") is getattr(
            Task, f"default_{name}"
        ):
            raise _fault(task, name, f"isn't read by training. Set default_{name} in the class.")
    if task.default_goal not in ("first_success", "robust"):
        raise _fault(task, "default_goal", "must be first_success or robust.")
    for name in ("default_max_episodes", "default_max_steps", "default_starts"):
        count = getattr(task, name)
        if not isinstance(count, int | np.integer) or count < 1:
            raise _fault(task, name, f"must be a whole number of at least 1, not {count!r}.")


def _check_observation_space(task: Task) -> None:
    if not isinstance(task.observation_space, Box):
        problem = f"must be a sane_jax.Box, not {task.observation_space!r}. {_STRUCTURE}"
        raise _fault(task, "observation_space", problem)

    def first_observation(task: Task) -> Any:
        state = task.reset(jax.random.key(0, impl=task.key_type))
        return task.observe(jax.tree.map(jnp.asarray, state))

    shown = layout_of(jax.eval_shape(first_observation, task))
    declared = task.observation_space.layout
    if shown.size != declared.size:
        problem = f"has {declared.size} ranges, but the observation has {shown.size} numbers."
        raise _fault(task, "observation_space", problem)
    if shown != ArrayLayout((declared.size,)) and shown.arrays() != declared.arrays():
        problem = f"is for {declared}, but observe returns {shown}."
        raise _fault(task, "observation_space", f"{problem} {_STRUCTURE}")


def _check_functions(task: Task, action_space: ActionSpace) -> None:
    """Traces as the engine does: `task` has shapes in the place of its numbers."""
    import chex  # slow to import, and not needed for this package's own tasks

    key = jax.eval_shape(lambda: jax.random.key(0, impl=task.key_type))
    scored = type(task).reset_with is not Task.reset_with
    first = "score" if scored else "reset"

    def reset(task: Task, key: Any) -> Any:
        return task.for_episode(jnp.uint32(0)).reset_with(key, PolicyFunction(policy, (), key))

    policy = RandomPolicy(action_space=action_space)
    state = _trace(first, reset, task, key)
    if scored:
        _check_scalar(task, "score", "value", state)
        return

    observation = _trace("observe", type(task).observe, task, state)
    if not sum(leaf.size for leaf in jax.tree.leaves(observation)):
        raise _fault(task, "observe", f"must return some numbers, not {_outline(observation)}.")

    action = jax.eval_shape(policy.action_space.sample, key)
    hint = " A Box's action is a vector: use action[0]." if action.shape == (1,) else ""
    answer = _trace("step", type(task).step, task, state, action, key, hint=hint)
    if not isinstance(answer, tuple | list) or len(answer) != 3:
        raise _fault(task, "step", f"must return (state, reward, ended), not {_outline(answer)}.")
    after, reward, ended = answer
    problem = f"returns the state {_outline(after)}, but reset returns {_outline(state)}."
    with _expecting(task, "step", f"{problem} They must be alike.{hint}"):
        chex.assert_trees_all_equal_shapes(after, state)
    with _expecting(task, "step", f"{problem} Give both the same types: write 0.0 for a float."):
        chex.assert_trees_all_equal_dtypes(after, state)
    _check_scalar(task, "step", "reward", reward, hint)
    _check_scalar(task, "step", "ending", ended, hint)
    problem = f"must return (state, reward, ended) with a bool last, not {_outline(ended)}."
    with _expecting(task, "step", problem):
        chex.assert_type(ended, np.bool_)

    steps, total, ended = trees.shapes((np.int32(0), 0.0, False))
    episode = Episode(state, (), steps, total, ended, total)
    metrics = _trace("metrics", type(task).metrics, task, episode)
    if not isinstance(metrics, dict) or not all(isinstance(name, str) for name in metrics):
        raise _fault(task, "metrics", f"must return numbers by name, not {_outline(metrics)}.")
    for name, value in metrics.items():
        _check_scalar(task, "metrics", f"value as {name}", value)
    _check_scalar(task, "fitness", "value", _trace("fitness", type(task).fitness, task, episode))
    success = _trace("succeeded", type(task).succeeded, task, episode)
    if success is not None:
        _check_scalar(task, "succeeded", "value", success)
        with _expecting(task, "succeeded", f"must return a bool, not {_outline(success)}."):
            chex.assert_type(success, np.bool_)


def _trace(
    part: str, function: Callable[..., Any], task: Task, *arguments: Any, hint: str = ""
) -> Any:
    """The shapes that a function returns, once it is known to be pure."""

    def call(*arguments: Any) -> Any:
        before = jax.tree.leaves(arguments)
        result = function(*arguments)
        if list(map(id, jax.tree.leaves(arguments))) != list(map(id, before)):
            raise _fault(task, part, "changes its state in place. Return a new one.")
        return result

    with _explained(task, part, hint):
        once, again = (jaxprs.trace(call, task, *arguments) for _ in range(2))
    # A callback is a new object in each trace, so addresses don't count.
    first, second = (re.sub(r"0x[0-9a-f]+", "", str(each.jaxpr)) for each in (once, again))
    is_same = first == second and Data(once.constants) == Data(again.constants)
    if not is_same:
        problem = "differs from one call to the next, as with np.random, a clock or a global. "
        raise _fault(task, part, f"{problem}JAX would keep the first call's values. {_PURITY}")
    return once.outputs


def _check_scalar(task: Task, part: str, what: str, value: Any, hint: str = "") -> None:
    import chex

    problem = f"must return a single {what}, not {_outline(value)}.{hint}"
    with _expecting(task, part, problem):
        chex.assert_equal(jax.tree.structure(value), jax.tree.structure(0))
        chex.assert_shape(value, ())


def _outline(tree: Any) -> str:
    shapes = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)
    return str(shapes).replace("'", "")


def _check_values(task: Task, max_steps: int | None, strict: bool) -> None:
    with _explained(task, "step"):
        play = play_at_random(task, max_steps)
        if isinstance(task, HostTask) and not repeats(task, play, max_steps):
            if strict:
                raise SettingError(type(task).__name__, _UNSEEDED)
            warnings.warn(f"{type(task).__name__} {_UNSEEDED}", stacklevel=1)
    bad_inputs = ~np.isfinite(play.observations)
    bad = play.played & (bad_inputs.any(axis=-1) | ~np.isfinite(play.rewards))
    spoilt = bad.any(axis=1)
    if not (spoilt.any() if strict else spoilt.all()):
        return
    step, episode = np.argwhere(bad.T)[0]
    what = f"a reward of {play.rewards[episode, step]} in step {step + 1}"
    if bad_inputs[episode, step].any():
        index = bad_inputs[episode, step].argmax()
        when = f"after step {step}" if step else "at the start"
        what = f"{play.observations[episode, step, index]} as observation {index} {when}"
    raise SettingError(
        type(task).__name__,
        f"gives {what}, and values that aren't finite in {spoilt.sum()} of {len(spoilt)} random "
        "episodes. Look for a division by zero, the root or log of a negative number, or a time "
        "step that is too long.",
    )
