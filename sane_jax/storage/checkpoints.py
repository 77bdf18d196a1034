"""checkpoint.safetensors: what it holds, and which experiments may go on from it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from sane_jax import trees
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.protocols.algorithm import Encoding
from sane_jax.spaces import Box
from sane_jax.storage import migrations
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.champions import CHAMPIONS_FILE, read_champions
from sane_jax.storage.files import CHECKPOINT_FILE, RESULTS_FILE, shown, without_folders
from sane_jax.storage.policy_record import policy_change
from sane_jax.storage.results import load_result
from sane_jax.storage.task_record import task_change
from sane_jax.training.experiment import Experiment
from sane_jax.training.start import Earlier

# What is kept of a user's module. These are no keys that the user could type.
_RECORDED_MODULE = ("policy.program", "policy.constants", "policy.first_memory")


class Checkpoint(NamedTuple):
    settings: dict[str, Any]
    max_episodes: int
    encoding: Encoding | None  # with all that was measured of the task; version 1 has none
    state: dict[str, np.ndarray]  # the leaves of Run by path; empty while there is nothing to keep
    begun: np.ndarray
    finished: np.ndarray
    diversity: np.ndarray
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
    if contents["encoding"] is None and (folder / CHAMPIONS_FILE).exists():
        contents["encoding"] = read_champions(folder).encoding
    return Checkpoint(**contents)


def read_earlier(folder: Path, experiment: Experiment) -> Earlier:
    """What a run's folder has for the experiment's runs to start from."""
    finished = (folder / RESULTS_FILE).exists()
    if not (folder / CHECKPOINT_FILE).exists():
        if not finished:
            raise SettingError("init_from", f"must be the folder of a run, which {folder} is not.")
        return Earlier.of(load_result(folder))
    checkpoint = read_checkpoint(folder)
    if not checkpoint.begun.any():
        raise SettingError("init_from", f"has no population yet. First finish resume={folder}")

    def champion() -> Any:
        return Earlier.of(load_result(folder)).champion() if finished else None

    encoding, is_alike = (
        checkpoint.encoding,
        checkpoint.settings["algo"] == experiment.settings["algo"],
    )
    if encoding is None and is_alike and experiment.policy is None:
        encoding = migrations.unsaved_encoding(experiment)
    return Earlier(encoding, trees.take(checkpoint.state, checkpoint.begun), champion)


def check_continues(checkpoint: Checkpoint, experiment: Experiment, folder: Path) -> None:
    """Refuse an experiment whose unbroken course would not have passed through the checkpoint."""
    advice = f"To start a new run from its population, use init_from={shown(folder)}"
    settings = experiment.settings
    saved = {key: settings[key] for key in ("test_steps", "test_episodes")} | checkpoint.settings
    for key in settings | saved:
        if key != "max_episodes" and not _same(saved.get(key), settings.get(key)):
            if key in _RECORDED_MODULE:
                problem = f"no longer computes what it did in {shown(folder)}, so the run"
                raise SettingError("policy", f"{problem} can't go on. {advice}")
            problem = f"was {saved.get(key)} in {shown(folder)}, and a run can't change it to"
            raise SettingError(key, f"{problem} {settings.get(key)} midway. {advice}")

    if not checkpoint.state:
        return

    saved_type = checkpoint.state["best_fitness"].dtype
    if saved_type != jax.dtypes.canonicalize_dtype(float):
        mend = f"Set JAX_ENABLE_X64={int(saved_type == np.float64)} to go on with it."
        raise SaneJaxError(f"{shown(folder)} was trained in {saved_type}. {mend} {advice}")
    if edit := policy_change(folder):
        raise SettingError("policy", f"{edit}, so its scores no longer compare. {advice}")

    part = task_change(folder, experiment.task)
    kept, fresh = checkpoint.encoding, experiment.search.encoding
    if kept is not None and not _same_actions(kept, fresh):
        part = "action_space"
    if part:
        problem = f"has been edited since {shown(folder)} was trained: its {part} has changed"
        raise SettingError("task", f"{problem}, so its scores no longer compare. {advice}")

    # A success cuts a generation short, but the budget had to cover all of it.
    cut_short = checkpoint.state["solved"] & settings["stop_at_success"]
    spent = checkpoint.state["episodes"] + np.int64(experiment.shapes.slots) * cut_short
    needed = min(int(spent.max()), checkpoint.max_episodes)
    if experiment.search.max_episodes < needed:
        problem = f"must be at least {needed:,} to cover what {shown(folder)} has already spent."
        raise SettingError("max_episodes", problem)


def _same(saved: Any, value: Any) -> bool:
    """A file keeps its name when its project moves, or when its path is made absolute."""
    texts = str(saved), str(value)
    if any(without_folders(text) != text for text in texts):
        return len({re.sub(r"[^'\"]*/", "", text) for text in texts}) == 1
    return saved == value or texts[0] == texts[1]


def _same_actions(kept: Encoding, fresh: Encoding) -> bool:
    """All that version 1 lets us check of a task."""
    then, now = kept.policy.action_space, fresh.policy.action_space
    if isinstance(then, Box) and isinstance(now, Box) and then.size == now.size:
        return np.allclose([then.low, then.high], [now.low, now.high], rtol=1e-6, atol=0)
    return None in (then, now) or then == now
