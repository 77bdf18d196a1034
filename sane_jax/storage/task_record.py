"""task.safetensors: enough of what a run's task computed to notice that it has been edited."""

from pathlib import Path
from typing import Any

import numpy as np

from sane_jax.component import is_own
from sane_jax.engine.afresh import unchanging_code
from sane_jax.protocols.task import HostTask, Task
from sane_jax.spaces import ActionSpace, Box
from sane_jax.storage import migrations
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.edits import replay, replay_host
from sane_jax.storage.files import RESULTS_FILE
from sane_jax.storage.results import load_result
from sane_jax.training.controller import Controller

TASK_FILE = "task.safetensors"


@unchanging_code()
def record_task(
    folder: Path, task: Task, max_steps: int, champion: Controller, trained: bool
) -> None:
    """A `trained` champion plays half of the episodes, and reaches what random play doesn't."""
    if _is_ours(task):
        return

    def record(task: Task) -> dict[str, Any]:
        episodes = _replayer(task).record(task, max_steps, champion, trained)
        return {"declared": _declared(task), "on_host": task.runs_on_host, "episodes": episodes}

    tested = task.for_testing()
    contents = {"training": record(task), "testing": None if tested is task else record(tested)}
    write_archive(folder / TASK_FILE, "task", contents)


@unchanging_code()
def task_change(folder: Path, task: Task) -> str | None:
    """The part of the task that is not as it was when the folder was trained, if there is one.

    The task must have the run's settings.
    """
    if not (folder / TASK_FILE).exists():
        if _is_ours(task) or not (folder / RESULTS_FILE).exists():
            return None
        return None if migrations.tests_alike(load_result(folder), task) else "test return"
    saved, tested = read_archive(folder / TASK_FILE, "task"), task.for_testing()
    if part := _change(saved["training"], task):
        return part
    if saved["testing"] is None and tested is task:
        return None
    return _change(saved["testing"] or saved["training"], tested) and "for_testing"


def _is_ours(task: Task) -> bool:
    """Whether it runs no code of the user's, so that only its settings can change."""
    return task.skip_checks and is_own(type(task))


def _change(saved: dict[str, Any], task: Task) -> str | None:
    for name, now in _declared(task).items():
        then = saved["declared"][name]
        if then.shape != now.shape or not np.allclose(then, now, rtol=1e-6, atol=0):
            return name
    if saved["on_host"] != task.runs_on_host:
        return "step"
    return _replayer(task).change(saved["episodes"], task)


def _replayer(task: Task) -> Any:
    return replay_host if isinstance(task, HostTask) else replay


def _declared(task: Task) -> dict[str, np.ndarray]:
    """What the task states, beyond what the run's settings hold."""
    optional = {"target_return": task.target_return, "confirmation_steps": task.confirmation_steps}
    return {
        "action_space": _numbers(task.action_space),
        "observation_space": _numbers(task.observation_space),
        **{name: np.array([] if x is None else [x], float) for name, x in optional.items()},
    }


def _numbers(space: ActionSpace) -> np.ndarray:
    return np.array([space.low, space.high] if isinstance(space, Box) else space.choices, float)
