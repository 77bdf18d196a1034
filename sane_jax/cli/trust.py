"""The files and modules that this user has named, which a saved run may therefore name too.

Each has a file in the user's state folder. That of a Python file lists hashes of it and of the
neighbours that it imported, by which it is known again after a move.
"""

import contextlib
import datetime
import glob
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from sane_jax.storage.files import CONFIG_FILE, PROVENANCE_FILE


def remember(name: str, hashes: Iterable[str] = ()) -> None:
    # With a read-only home, work goes on, and the user names the code each time.
    with contextlib.suppress(OSError):
        known, record = _hashes(name), _record(name)
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with record.open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in set(hashes) - known)


def remember_file(path: Path, neighbours: Iterable[str]) -> None:
    remember(str(path), _hash_modules(path.parent, {path.stem, *neighbours}))


def was_named(name: str | Path) -> bool:
    return os.path.exists(_record(str(name)))  # noqa: PTH110, as Path's raises without permission


def is_own_copy(path: Path, original: Path, folder: Path) -> bool:
    """Whether `path` is a named file, in a copy of its project that also holds the run's `folder`.

    Either the user is working in that copy, or it has no code that the original hasn't had.
    """
    if not was_named(original):
        return False
    if Path.cwd().is_relative_to(os.path.commonpath([path.parent, folder])):
        return True
    known = _hashes(str(original))
    modules = {path.stem, *(line.split(" ")[1] for line in known)}
    return bool(known) and _hash_modules(path.parent, modules) <= known


def was_written_here(path: Path, run: Path) -> bool:
    """Whether release 0.1.0, which kept no record of names, wrote this file before it began `run`.

    No archive or copy can set the time at which a file last changed, so that time matches the one
    in the run's provenance only where the run took place.
    """
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        start = json.loads((run / PROVENANCE_FILE).read_bytes())["starts"][-1]
        if b"from_environment" in (run / CONFIG_FILE).read_bytes():
            return False  # a later release has started it since
        claimed = datetime.datetime.fromisoformat(start["time"]).timestamp()
        began, status = (run / PROVENANCE_FILE).lstat().st_ctime, path.lstat()
        is_mine = status.st_uid == Path.home().stat().st_uid
        is_old = start["versions"]["sane_jax"] == "0.1.0"
        return is_mine and is_old and status.st_ctime <= began and abs(began - claimed) < 2
    return False


def _hash_modules(folder: Path, names: Iterable[str]) -> set[str]:
    """A line for each file that Python could run to import these modules."""
    return {
        f"{hashlib.sha256(path.read_bytes()).hexdigest()} {name} {path.relative_to(folder)}"
        for name in names
        for pattern in ("{}.*", "{}/**/*", "__pycache__/{}.*")
        for path in folder.glob(pattern.format(glob.escape(name)))
        if path.suffix in (".py", ".pyc", ".so", ".pyd") and path.is_file()
    }


def _hashes(name: str) -> set[str]:
    return set(_record(name).read_text("utf-8").splitlines()) if was_named(name) else set()


def _record(name: str) -> Path:
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()
    return platformdirs.user_state_path("sane_jax") / "named" / digest
