"""Writing a file so that it is either whole or untouched, in a folder that no one else is using."""

import contextlib
import json
import math
import numbers
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from sane_jax.errors import SaneJaxError, SettingError

FORMAT_VERSION = 2  # of results, champions, checkpoints and histories
CONFIG_FILE = "config.yaml"
CHECKPOINT_FILE = "checkpoint.safetensors"
RESULTS_FILE = "results.json"
PROVENANCE_FILE = "provenance.json"
SWEEP_FILE = "sweep.json"
HYDRA_SWEEP_FILE = "multirun.yaml"
LOCK_FILE = ".lock"
_STARTED_IN = Path.cwd()


@contextlib.contextmanager
def atomic_write(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    partial = path.with_name(f".{path.name}.partial")
    text = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        partial.unlink(missing_ok=True)  # in a folder from elsewhere, it could be a link
        with partial.open(mode, **text) as file:  # type: ignore[call-overload]
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SaneJaxError(f"Can't write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def make_subfolder(path: Path) -> None:
    _refuse_link(path)
    path.mkdir(exist_ok=True)


def _refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise SaneJaxError(f"{shown(path)} is a link, and would be written through. Remove it.")


def csv_cell(value: Any) -> Any:
    """NaN is left empty, and text that a spreadsheet would run as a formula stays text.

    >>> csv_cell("=1+1"), csv_cell("-2.5e-3"), csv_cell(float("nan"))
    ("'=1+1", '-2.5e-3', None)
    """
    if isinstance(value, str) and re.match(r"[=+@\t\r]|-(?![\d.]+([eE][-+]?\d+)?\Z)", value):
        return f"'{value}"
    return None if isinstance(value, numbers.Real) and math.isnan(value) else value


def check_version(path: Path, version: int) -> int:
    if version > FORMAT_VERSION:
        raise SaneJaxError(f"{path} is in a newer format. Upgrade sane_jax to read it.")
    return version


def write_json(path: Path, contents: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(contents, indent=1, allow_nan=False) + "\n")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a killed run never blocks its resume."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    _refuse_link(folder / LOCK_FILE)
    lock = filelock.FileLock(folder / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        advice = "Wait for it to end, or choose another folder."
        raise SaneJaxError(f"{shown(folder)} is in use by another process. {advice}") from None
    try:
        yield
    finally:
        lock.release()


def earlier_work(folder: Path) -> str | None:
    """What the folder already holds, if anything."""
    if any((folder / name).exists() for name in (CONFIG_FILE, CHECKPOINT_FILE, RESULTS_FILE)):
        return "run"
    if any((folder / name).exists() for name in (SWEEP_FILE, HYDRA_SWEEP_FILE)):
        return "sweep"
    return None


def check_unused(key: str, folder: Path) -> None:
    if kind := earlier_work(folder):
        advice = f"Choose another, or go on with resume={shown(folder)}"
        raise SettingError(key, f"already holds a {kind}: {shown(folder)}. {advice}")


def shown(path: Path) -> Path:
    """Relative to where the program was started, if it lies within."""
    return path.relative_to(_STARTED_IN) if path.is_relative_to(_STARTED_IN) else path


def without_folders(text: str) -> str:
    """The text with each absolute path cut down to its file's name.

    >>> without_folders("/home/me/my tasks/a.py:Drone"), without_folders("ALE/Pong, at 2 m/s")
    ('a.py:Drone', 'ALE/Pong, at 2 m/s')
    """
    return re.sub(r"""(?<![^\s'"(\[=,])(?:~?/|[A-Za-z]:\\)(?=\S)(?:[^'"\n]*[/\\])?""", "", text)
