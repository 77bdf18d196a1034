"""Learning curves for TensorBoard."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from sane_jax import trees
from sane_jax.errors import SettingError
from sane_jax.storage.files import make_subfolder
from sane_jax.training.progress import History, Progress
from sane_jax.training.result import Result

try:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter
except ModuleNotFoundError:
    raise SettingError("tensorboard", "needs its extra: pip install '.[tensorboard]'") from None

EVENTS_FOLDER = "tensorboard"
RUNS_WITH_CURVES = 8
CURVES = ("best_fitness", "mean_fitness", "diversity")


class EventLog:
    """Points wait for the next checkpoint, so that a resumed run never logs one twice.

    Steps are episodes, which compare across methods.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / EVENTS_FOLDER / f"events.out.tfevents.{time.time():.6f}"
        self._events = [Event(wall_time=time.time(), file_version="brain.Event:2")]

    def add_history(self, history: History, seeds: np.ndarray, last: np.ndarray) -> None:
        """Takes generations with two significant digits, and each run's `last` one."""
        generation = np.asarray(history.generations.generation)
        spacing = 10 ** np.maximum(np.log10(generation + 0.5).astype(int) - 1, 0)
        wanted = (generation % spacing == 0) | (generation == last[history.run])
        runs, rows = trees.take(history, wanted & (history.run < RUNS_WITH_CURVES))
        for row, seed in enumerate(seeds[runs]):
            values = {f"{name}/seed_{seed}": getattr(rows, name)[row] for name in CURVES}
            self._add(rows.episodes[row], values)

    def add_totals(self, progress: Progress, result: Result | None) -> None:
        solved, values = (result or progress.state).solved, {}
        if solved.any() or (result and result.can_succeed):
            values["all_runs/solved"] = solved.mean()
        if result is not None:
            values["all_runs/test_fitness"] = result.test_fitness.mean()
            values["all_runs/test_return"] = result.test_return.mean()
            values["all_runs/generalization"] = result.generalization.mean()
        self._add(progress.state.episodes.mean(), values)

    def flush(self) -> None:
        make_subfolder(self._path.parent)
        with self._path.open("ab") as file:
            writer = RecordWriter(file)
            for event in self._events:
                writer.write(event.SerializeToString())
        self._events.clear()

    def _add(self, step: Any, values: dict[str, Any]) -> None:
        event = Event(wall_time=time.time(), step=int(step))
        for tag, value in values.items():
            if np.isfinite(value):
                event.summary.value.add(tag=tag, simple_value=value)
        self._events.append(event)
