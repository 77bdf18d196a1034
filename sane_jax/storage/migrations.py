"""Reading format version 1. Files are upgraded in memory, and left as they are."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from sane_jax import trees
from sane_jax.errors import SettingError
from sane_jax.normalizer import Normalizer
from sane_jax.policies.scaling import observation_range
from sane_jax.protocols.algorithm import Encoding
from sane_jax.protocols.task import Task
from sane_jax.spaces import Box
from sane_jax.storage.records import class_of
from sane_jax.training.assessment import evaluate, length_of_test
from sane_jax.training.controller import Controller
from sane_jax.training.experiment import Experiment
from sane_jax.training.progress import named_leaves
from sane_jax.training.result import Result

_DRIFT = 0.005  # version 1 summed rewards without compensation
_RESOLUTION = 1e-5  # an input that varied by less than this share was a constant
_RESCALINGS = (1 - 1e-4, 1 - 1e-5, 1 + 1e-5, 1 + 1e-4)
_RENAMED_LEAVES = {
    "nominee": "goal.candidate.genome",
    "nominated": "goal.candidate.pending",
    "last_nomination": "goal.nominated_at",
}


def _network(name: str, input_scale: Any, input_offset: Any, **fields: Any) -> Any:
    return class_of(name)(normalizer=Normalizer(scale=input_scale, offset=input_offset), **fields)


def _actor_critic(network: Any, **fields: Any) -> Any:
    return class_of("NetworkActorCritic")(**network.fields(), **fields)


def _champions(saved: dict[str, Any]) -> dict[str, Any]:
    normalizers = _repeated(saved["encoding"].policy.normalizer, len(saved["seeds"]))
    return saved | {"normalizers": normalizers, "interface": None, "population": None}


def _checkpoint(saved: dict[str, Any]) -> dict[str, Any]:
    """A run that had ended is tested again, for the scores that it lacks."""
    del saved["task_code"]
    if saved.pop("seeded"):  # the runs that had not begun held only their first populations
        for name in ("best_fitness", "champion_score"):
            saved["state"][name] = np.where(saved["begun"], saved["state"][name], -np.inf)
        saved["begun"] = np.ones_like(saved["begun"])
    return saved | {"encoding": None, "outcome": None}


def _results(saved: dict[str, Any]) -> dict[str, Any]:
    unknown: dict[str, Any] = {"test_fitness": None, "test_nan_episodes": 0, "metrics": {}}
    runs = [run | unknown for run in saved["runs"]]
    return saved | {"settings": {}, "runs": runs}


def _repeated(tree: Any, count: int) -> Any:
    return trees.take(trees.stack_on_host([tree]), np.zeros(count, int))


#: For each class whose name or fields have changed: today's record, given its old fields.
#: The records within it have been upgraded already.
RECORDS: dict[str, Callable[..., Any]] = {
    "Network": functools.partial(_network, "Network"),
    "GatedNetwork": functools.partial(_network, "GatedNetwork"),
    "ShortcutNetwork": functools.partial(_network, "ShortcutNetwork"),
    "NetworkActorCritic": _actor_critic,
}
#: For each kind of file whose layout has changed: today's contents, given the old ones.
FILES: dict[str, Callable[[Any], Any]] = {
    "champions": _champions,
    "checkpoint": _checkpoint,
    "results": _results,
}


def upgrade_record(name: str, fields: dict[str, Any]) -> Any:
    """Version 1 named every record `module:Class`."""
    if name.startswith("sane_jax."):
        name = name.rpartition(":")[2]
    return (RECORDS.get(name) or class_of(name))(**fields)


def upgrade_file(kind: str, contents: Any) -> Any:
    return FILES[kind](contents) if kind in FILES else contents


def upgrade_state(
    experiment: Experiment, encoding: Encoding | None, leaves: dict[str, np.ndarray]
) -> tuple[Encoding, dict[str, np.ndarray]]:
    """A checkpoint's encoding and leaves, for the experiment that goes on from it."""
    encoding = encoding or unsaved_encoding(experiment)
    runs, wanted = experiment.runs, named_leaves(experiment.keeping(encoding).shapes.run)
    upgraded = named_leaves({"normalizer": _repeated(encoding.policy.normalizer, runs)})
    for name in {"baseline", "champion_rest", "goal.champion_nans"} & wanted.keys():
        upgraded[name] = np.zeros(runs, wanted[name].dtype)
    for name, leaf in leaves.items():
        field, dot, rest = name.partition(".")
        name = _RENAMED_LEAVES.get(field, field) + dot + rest
        if name in wanted or field not in _RENAMED_LEAVES:  # not every goal has a candidate
            upgraded[name] = leaf
    return encoding, upgraded


class _Measured(Box):
    """A range that stands as it is. Bounds beyond 1e9 would be measured again."""

    @property
    def bounded(self) -> np.ndarray:
        return np.ones(self.size, bool)


def unsaved_encoding(experiment: Experiment) -> Encoding:
    """That of a run which never ended, with its inputs scaled as version 1 scaled them.

    It measured them on episodes of the task's default length, took a faint signal for a constant,
    and had ahc2 treat any four inputs as cart-pole's.
    """
    task, algorithm = experiment.task, experiment.algorithm
    low, high = observation_range(task, resolution=_RESOLUTION)
    limit = algorithm.fields().get("angular_velocity_range")
    if limit is not None and len(low) == 4:
        low[3], high[3] = -limit, limit
    space = _Measured(low, high, layout=task.observation_space.layout)
    measured = type(
        type(task).__name__, (type(task),), {"observation_space": property(lambda _: space)}
    )
    fields = {name: value for name, value in task.fields().items() if name != "observation_space"}
    return algorithm.encoding(measured(**fields))


def tests_alike(result: Result, task: Task) -> bool:
    """Whether the best champion still gets its saved test return, for want of a task record.

    Where rounding steers the episodes, tests with slightly rescaled inputs show how far it can.
    """
    saved = result.test_return[result.best_run]
    if np.isnan(saved) or jax.config.values["jax_enable_x64"]:  # which draws other starts
        return True
    champion, tested = result.champion(result.best_run), task.for_testing()
    steps = length_of_test(tested, result.settings["max_steps"])

    def rescaled(factor: float) -> Controller:
        old = champion.policy.normalizer
        encoding = champion.encoding.with_normalizer(old and old.replace(scale=old.scale * factor))
        return Controller(encoding, champion.genome, champion.seed)

    try:
        [now] = evaluate([champion], tested, max_steps=steps).test_return
    except SettingError:
        return False
    if abs(now - saved) <= _DRIFT * abs(saved):
        return True
    others = evaluate(list(map(rescaled, _RESCALINGS)), tested, max_steps=steps).test_return
    return bool(abs(now - saved) <= 10 * abs(others - now).max())
