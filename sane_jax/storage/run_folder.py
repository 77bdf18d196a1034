"""An experiment's progress, kept in its folder."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from sane_jax import trees
from sane_jax.errors import SaneJaxError
from sane_jax.storage import checkpoints, files, history, migrations
from sane_jax.storage.policy_record import record_policy
from sane_jax.storage.provenance import record_provenance
from sane_jax.storage.results import is_saved, save_result
from sane_jax.storage.signals import SignalGuard
from sane_jax.storage.task_record import TASK_FILE, record_task
from sane_jax.training.assessment import Scores
from sane_jax.training.controller import Controller
from sane_jax.training.experiment import Experiment
from sane_jax.training.progress import History, Progress, Seconds, join, named_leaves, rebuild
from sane_jax.training.result import Result
from sane_jax.training.run import Run
from sane_jax.training.start import start_from


class FolderJob(NamedTuple):
    experiment: Experiment
    folder: Path
    init_from: Any = None  # as in `train`; unused once the folder has a checkpoint
    resume: bool = True  # if false, a folder that holds a run is refused
    checkpoint_seconds: float | None = None  # None is 10 s, or more if saving is slow
    tensorboard: bool = False
    config: str | None = None  # saved as config.yaml
    notes: Mapping[str, Any] = {}  # saved in provenance.json

    @property
    def continues(self) -> bool:
        return self.resume and (Path(self.folder) / files.CHECKPOINT_FILE).exists()

    def check(self) -> None:
        """Refuse an `init_from` that the experiment can't start from."""
        if not self.continues:
            self.start()

    def start(self) -> tuple[Experiment, Run | None]:
        source = self.init_from
        if source is None:
            return self.experiment, None
        if isinstance(source, Path):
            source = checkpoints.read_earlier(source, self.experiment)
        return start_from(self.experiment, source)


class RunFolder(Progress):
    """Of the processes of a multi-host run, all read the folder and only the first writes."""

    def __init__(self, job: FolderJob, guard: SignalGuard) -> None:
        super().__init__(job.experiment)
        self.job, self.folder, self._guard = job, Path(job.folder), guard
        self.result: Result | None = None
        self.has_news = False
        self._writes = jax.process_index() == 0
        self._segments = self._segments_checksum = 0
        self._events = None
        if job.tensorboard and self._writes:
            from sane_jax.storage.event_log import EventLog

            self._events = EventLog(self.folder)

    def open(self, locks: contextlib.ExitStack) -> None:
        """Take the folder, and pick up what it holds. This changes none of its files."""
        if self._writes:
            self._check_unused()
            locks.enter_context(files.locked(self.folder))
            self._check_unused()
        if self.job.continues:
            self._load(checkpoints.read_checkpoint(self.folder))
        elif self.job.init_from is not None:
            self.reset(*self.job.start())

    def begin(self, device: str) -> None:
        """Record how the run is started. One that has ended only gets back any files it lacks."""
        if not self._writes:
            return
        if self.result is not None:
            if not is_saved(self.result, self.folder):
                save_result(self.result, self.folder, overwrite=True)
            return
        if self.is_new or not (self.job.continues and (self.folder / TASK_FILE).exists()):
            self._record_task()
        if not self.job.continues or self.is_new:
            search = self.experiment.search
            record_policy(self.folder, search.encoding, search.task.observation_space.size)
        with self._guard.held():
            if self.job.config is not None:
                with files.atomic_write(self.folder / files.CONFIG_FILE) as file:
                    file.write(self.job.config)
            record_provenance(self.folder, device, self.job.notes)
            self.save()

    def record(
        self,
        runs: Int[np.ndarray, " some"],
        state: Run,
        finished: Bool[np.ndarray, " some"],
        history: History,
    ) -> None:
        with self._guard.held():
            super().record(runs, state, finished, history)
            self.has_news = True
            if self._events:
                last = np.where(self.finished, self.figures.generations, 0)
                self._events.add_history(history, self.experiment.seeds, last)

    def spill(self) -> None:
        """Move the history out of memory, if there is enough of it for a segment."""
        rows = sum(len(chunk.run) for chunk in self.history_chunks)
        if self._writes and rows >= history.SEGMENT_ROWS:
            segment = join(self.history_chunks)
            history.write_segment(self.folder, self._segments, segment)
            self._segments += 1
            self._segments_checksum = history.add_checksum(self._segments_checksum, segment)
            self.history_chunks = [jax.tree.map(lambda column: column[:0].copy(), segment)]

    def save(self) -> None:
        if not self._writes:
            return
        checkpoints.write_checkpoint(self.folder, self._checkpoint())
        if self._events and self.begun.any():
            self._events.add_totals(self, self.result)
            self._events.flush()
        self.has_news = False

    def end(self, result: Result) -> None:
        self.result = result
        with self._guard.held():
            self.save()
        if self._writes:
            save_result(result, self.folder, overwrite=True)
            self._record_task()

    def history_parts(self) -> Iterator[History]:
        return history.sorted_parts(self._all_chunks, np.asarray(self.state.generations))

    def _all_chunks(self) -> Iterator[History]:
        yield from history.read_segments(self.folder, self._segments)
        yield from self.history_chunks

    def _record_task(self) -> None:
        search, run = self.experiment.search, self.result.best_run if self.result else 0
        champion = Controller(search.encoding, trees.take(self.state.champion, run))
        trained = bool(self.begun[run] and np.isfinite(self.state.champion_score[run]))
        task = self.experiment.task
        record_task(self.folder, task, int(search.max_steps), champion, trained)

    def _check_unused(self) -> None:
        if not self.job.resume:
            files.check_unused("folder", self.folder)
        has_results = (self.folder / files.RESULTS_FILE).exists()
        if has_results and not (self.folder / files.CHECKPOINT_FILE).exists():
            problem = "holds results, but no checkpoint to go on from."
            raise SaneJaxError(f"{files.shown(self.folder)} {problem}")

    def _checkpoint(self) -> checkpoints.Checkpoint:
        self.history_chunks = self.history_chunks and [join(self.history_chunks)]
        outcome = (*Scores._fields, "device", "path")
        return checkpoints.Checkpoint(
            settings=self.experiment.settings,
            max_episodes=int(self.experiment.search.max_episodes),
            encoding=self.experiment.search.encoding,
            state={} if self.is_new else named_leaves(self.state),
            begun=self.begun,
            finished=self.finished,
            diversity=self.diversity,
            history_segments=self._segments,
            history_crc32=self._segments_checksum,
            history=history.to_columns(self.history_chunks[0]) if self.history_chunks else None,
            seconds=self.seconds._asdict(),
            outcome={name: getattr(self.result, name) for name in outcome} if self.result else None,
        )

    def _load(self, saved: checkpoints.Checkpoint) -> None:
        shown = files.shown(self.folder)
        checkpoints.check_continues(saved, self.experiment, self.folder)
        if not saved.state:
            return
        encoding, leaves = saved.encoding, saved.state
        if "baseline" not in leaves:
            encoding, leaves = migrations.upgrade_state(self.experiment, encoding, leaves)
        assert encoding is not None
        experiment = self.experiment.keeping(encoding, refining="goal.unplayed" in leaves)
        state = rebuild(experiment.shapes.run, leaves)
        if state is None:
            raise SaneJaxError(f"The method in {shown} kept other arrays than it does now.")
        self.reset(experiment, state)
        self.seconds = Seconds(**saved.seconds)
        self.begun, self.diversity = saved.begun.copy(), saved.diversity.copy()
        self._segments = saved.history_segments
        self.history_chunks = [history.from_columns(saved.history)] if saved.history else []
        segments = history.read_segments(self.folder, self._segments)
        self._segments_checksum = functools.reduce(history.add_checksum, segments, 0)
        if self._segments_checksum != saved.history_crc32:
            raise SaneJaxError(f"The history in {shown} is not that of its checkpoint.")
        if saved.max_episodes == self.experiment.search.max_episodes:
            self.finished = saved.finished.copy()
            if outcome := saved.outcome:
                scores = Scores(*map(outcome.get, Scores._fields))  # type: ignore[arg-type]
                self.result = Result.of(self, scores, outcome["device"], outcome["path"])
