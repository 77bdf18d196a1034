"""Training into folders: checkpointing as it goes, and doing only what is not done yet."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence

from sane_jax.engine.afresh import unchanging_code
from sane_jax.storage.run_folder import FolderJob, RunFolder
from sane_jax.storage.signals import SignalGuard
from sane_jax.training.progress import Progress
from sane_jax.training.result import Result
from sane_jax.training.trainer import Observer, continue_training, device_batches

CHECKPOINT_SECONDS = 10
_SEARCH_PER_SAVE = 100  # by default, seconds of search for each one spent on checkpoints
# Each folder's lock is an open file.
_MOST_FOLDERS = max(os.sysconf("SC_OPEN_MAX") // 2, 64) if os.name == "posix" else 4_096

Report = Callable[[int, Result | Exception], None]


@unchanging_code()
def train_into_folders(
    jobs: Sequence[FolderJob], *, device: str = "auto", observe: Observer | None = None
) -> list[Result]:
    """Train the experiments, batched where they can be, and save each one in its folder.

    A folder that has a checkpoint goes on from it, and one that has ended is only read.
    """
    for job in jobs:
        job.experiment.check_fits(device)
    results = {}

    def keep(index: int, outcome: Result | Exception) -> None:
        if isinstance(outcome, Exception):
            raise outcome
        results[index] = outcome

    train_each_into_folder(jobs, keep, device=device, observe=observe)
    return [results[index] for index in range(len(jobs))]


@unchanging_code()
def train_each_into_folder(
    jobs: Sequence[FolderJob],
    report: Report,
    *,
    device: str = "auto",
    observe: Observer | None = None,
) -> None:
    """As `train_into_folders`, for jobs known to fit. One job's error doesn't stop the others.

    `report` gets each job's index, with its result or its error, as soon as there is one.
    """
    for first in range(0, len(jobs), _MOST_FOLDERS):
        some = dict(enumerate(jobs[first : first + _MOST_FOLDERS], first))
        _Training(report, device, observe).run(some)


class _Training:
    def __init__(self, report: Report, device: str, observe: Observer | None) -> None:
        self._report, self._device, self._observe = report, device, observe
        self._guard = SignalGuard()
        self._live: dict[int, RunFolder] = {}
        self._errors: dict[int, Exception] = {}
        self._last_saved: dict[int, float] = {}
        self._default_interval = float(CHECKPOINT_SECONDS)

    def run(self, jobs: dict[int, FolderJob]) -> None:
        self._live = {index: RunFolder(job, self._guard) for index, job in jobs.items()}
        with contextlib.ExitStack() as locks, self._guard.saving(self._save_news):
            self._for_each(lambda folder: folder.open(locks))
            self._report_ended(results=False)
            self._for_each(lambda folder: folder.begin(self._device))
            self._report_ended()
            indices = list(self._live)
            for batch in device_batches([self._live[index].experiment for index in indices]):
                self._train([indices[member] for member in batch])
                self._report_ended()

    def _train(self, indices: list[int]) -> None:
        self._last_saved = dict.fromkeys(indices, time.monotonic())
        members = [self._live[index] for index in indices]
        results = continue_training(members, device=self._device, observe=self._hear)
        try:
            for member, result in results:
                if indices[member] in self._live:
                    with self._failing(indices[member]):
                        members[member].end(result)
        except Exception as error:
            with self._guard.held():
                self._save_news()
            for index in self._live.keys() & indices:
                self._fail(index, error)

    def _hear(self, progresses: Sequence[Progress]) -> None:
        with self._guard.held():
            self._for_each(RunFolder.spill)
            self._save_due()
        if not self._live.keys() & self._last_saved.keys():
            raise _NothingLeftError
        if self._observe:
            self._observe(progresses)

    def _save_due(self) -> None:
        began = time.monotonic()
        for index, folder in list(self._live.items()):
            chosen = folder.job.checkpoint_seconds
            interval = self._default_interval if chosen is None else chosen
            if folder.has_news and began - self._last_saved[index] >= interval:
                with self._failing(index):
                    folder.save()
                self._last_saved[index] = time.monotonic()
        slow_interval = _SEARCH_PER_SAVE * (time.monotonic() - began)
        if any(saved >= began for saved in self._last_saved.values()):
            self._default_interval = max(CHECKPOINT_SECONDS, slow_interval)

    def _save_news(self) -> None:
        self._for_each(lambda folder: folder.save() if folder.has_news else None)

    def _for_each(self, act: Callable[[RunFolder], None]) -> None:
        for index, folder in list(self._live.items()):
            with self._failing(index):
                act(folder)

    @contextlib.contextmanager
    def _failing(self, index: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(index, error)

    def _fail(self, index: int, error: Exception) -> None:
        self._errors[index] = error
        self._live.pop(index, None)

    def _report_ended(self, results: bool = True) -> None:
        for index in sorted(self._errors):
            self._report(index, self._errors.pop(index))
        for index, folder in list(self._live.items()):
            if results and folder.result is not None:
                del self._live[index]
                self._report(index, folder.result)


class _NothingLeftError(Exception):
    """Ends a device batch none of whose jobs can be saved."""
