"""checkpoint.safetensors: what it holds, and which experiments may go on from it."""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from sane_jax import trees
from sane_jax.component import Component
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.protocols.algorithm import SearchState
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.files import CHECKPOINT_FILE
from sane_jax.training.checks import task_digest
from sane_jax.training.experiment import Experiment


class Checkpoint(NamedTuple):
    """Plain names and arrays, so that reading it needs none of the user's classes."""

    settings: dict[str, Any]
    task_code: dict[str, str | None]  # a hash of a user's task, under the JAX version that made it
    max_episodes: int
    state: dict[str, np.ndarray]  # the leaves of Run by path; empty while there is nothing to keep
    begun: np.ndarray
    finished: np.ndarray
    diversity: np.ndarray
    seeded: bool  # whether runs that haven't begun have their first population in `state`
    history_segments: int
    history_crc32: int  # of those segments
    history: dict[str, np.ndarray] | None  # the rows after those in segments
    seconds: dict[str, float]
    outcome: dict[str, Any] | None  # the champions' scores, once the experiment has ended


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    write_archive(folder / CHECKPOINT_FILE, "checkpoint", checkpoint._asdict())


def read_checkpoint(folder: Path) -> Checkpoint:
    path = folder / CHECKPOINT_FILE
    contents = read_archive(path, "checkpoint")
    if not isinstance(contents, dict) or set(contents) != set(Checkpoint._fields):
        raise SaneJaxError(f"{path} is damaged: it lacks some of a checkpoint's fields.")
    return Checkpoint(**contents)


def named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def rebuild(like: Any, leaves: dict[str, np.ndarray]) -> Any:
    """A stack of trees `like` one, from named leaves, or None if they don't fit."""
    wanted = named_leaves(like)
    found = {name: (leaf.shape[1:], leaf.dtype) for name, leaf in leaves.items()}
    if found != {name: (leaf.shape, leaf.dtype) for name, leaf in wanted.items()}:
        return None
    return jax.tree.unflatten(jax.tree.structure(like), [np.array(leaves[name]) for name in wanted])


def load_populations(folder: Path, experiment: Experiment) -> SearchState:
    """The latest populations in a run's folder, for the experiment to start from."""
    checkpoint = read_checkpoint(folder)
    usable = checkpoint.begun | checkpoint.seeded
    if not usable.any():
        raise SettingError("init_from", f"has no population yet. First finish resume={folder}")
    leaves = {
        name: leaf for name, leaf in checkpoint.state.items() if name.split(".")[0] == "search"
    }
    rebuilt = rebuild({"search": experiment.shapes.run.search}, leaves)
    if rebuilt is None:
        problem = "holds another kind or size of population. Keep its algo settings."
        raise SettingError("init_from", problem)
    return trees.take(rebuilt["search"], usable)


def describe(experiment: Experiment) -> dict[str, Any]:
    """All that decides an experiment's course, apart from its budget, by the keys users know."""
    search = experiment.search
    return {
        **dict(_described("algo", search.algorithm)),
        **dict(_described("task", search.task)),
        "seed": experiment.seed,
        "runs": experiment.runs,
        "goal": "robust" if search.robust else "first_success",
        "max_steps": int(search.max_steps),
        "starts": search.starts,
        "validation_starts": search.nominee_trials if search.robust else None,
        "stop_at_success": bool(search.stop_at_success),
    }


def task_code(experiment: Experiment) -> dict[str, str | None]:
    return {f"jax {jax.__version__}": task_digest(experiment.task)}


def check_continues(checkpoint: Checkpoint, experiment: Experiment, folder: Path) -> None:
    """Refuse an experiment whose unbroken course would not have passed through the checkpoint."""
    settings = describe(experiment)
    for key in settings | checkpoint.settings:
        saved, value = checkpoint.settings.get(key), settings.get(key)
        if saved != value:
            raise SettingError(
                key,
                f"was {saved} in {folder}, and a run can't change it to {value} midway. "
                f"To start a new run from its population, use init_from={folder}",
            )
    for version, digest in task_code(experiment).items():
        if checkpoint.task_code.get(version, digest) != digest:
            raise SettingError(
                "task",
                f"has been edited since {folder} was trained, so its scores no longer compare. "
                f"To start a new run from its population, use init_from={folder}",
            )
    needed = 1
    if checkpoint.state:
        # A success cuts a generation short, but the budget had to cover all of it.
        cut_short = checkpoint.state["solved"] & experiment.search.stop_at_success
        generation = experiment.shapes.slots
        spent = checkpoint.state["episodes"] + np.int64(generation) * cut_short
        needed = min(int(spent.max()), checkpoint.max_episodes)
    if experiment.search.max_episodes < needed:
        problem = f"must be at least {needed:,} to cover what {folder} has already spent."
        raise SettingError("max_episodes", problem)


def _described(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Component):
        yield key, type(value).__name__
        for name, field in value.fields().items():
            yield from _described(f"{key}.{name}", field)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _described(f"{key}.{name}", item)
    elif isinstance(value, np.ndarray | np.generic | jax.Array) and value.ndim == 0:
        yield key, str(value)
    elif isinstance(value, bool | int | float | str | None):
        yield key, value
    else:
        yield key, str(jax.tree.map(_fingerprint, value))


def _fingerprint(leaf: Any) -> Any:
    """The same in every process, which the repr of a function or an object is not."""
    if isinstance(leaf, np.ndarray | np.generic | jax.Array):
        return f"array {leaf.shape} with checksum {zlib.crc32(np.asarray(leaf).tobytes())}"
    if isinstance(leaf, bool | int | float | str):
        return leaf
    return getattr(leaf, "__qualname__", type(leaf).__qualname__)
