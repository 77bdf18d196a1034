"""Which of the files and modules that a saved run names are this user's own, and where they are.

Whatever the user names gets a record in their state folder. That of a Python file lists hashes of
it and of the neighbours that it imported, by which it is known again after a move.
"""

import contextlib
import datetime
import glob
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import platformdirs

from sane_jax.storage.files import CONFIG_FILE, PROVENANCE_FILE

_USER = "the user's random id"


def remember(name: str | Path, lines: Iterable[str] = ()) -> None:
    # With a read-only home, work goes on, and the user names the code each time.
    with contextlib.suppress(OSError):
        known, record = _lines(name), _record(name)
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with record.open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in set(lines) - known)


def remember_file(path: Path, neighbours: Iterable[str]) -> None:
    remember(path, _hash_modules(path.parent, {path.stem, *neighbours}))


def was_named(name: str | Path) -> bool:
    return os.access(_record(name), os.R_OK)


def origin(folder: Path) -> dict[str, Any]:
    """What a folder saves as `saved_in`, so that its files can be found after a move."""
    remember(_USER, () if _lines(_USER) else [os.urandom(16).hex()])
    return {"folder": str(folder.resolve()), "user": min(_lines(_USER), default=None)}


def moved(path: Path, folder: Path, saved_in: Any) -> Path | None:
    """Where `path` is if it has moved along with `folder`, or None if that isn't known."""
    if not (isinstance(saved_in, dict) and isinstance(saved_in.get("folder"), str)):
        return None
    return Path(os.path.normpath(folder / os.path.relpath(path, saved_in["folder"] or ".")))


def find(original: Path, folder: Path, saved_in: Any) -> tuple[Path, bool]:
    """Where a file that `folder` names is now, and whether it is the user's own."""
    candidates = [moved(original, folder, saved_in)]
    is_in_place = original.exists() and was_written_here(folder / CONFIG_FILE, folder)
    if candidates == [None] and not is_in_place:  # format 1 doesn't say where a run was
        homes = [home for home in folder.parents if not original.is_relative_to(home)]
        tails = [original.relative_to(each) for each in reversed(original.parents)]
        candidates = [home / tail for home in homes for tail in tails]
    copy = next((each for each in candidates if each and each.exists()), original)
    if was_named(copy.resolve()) or not was_named(original) or copy != copy.resolve():
        return copy.resolve(), was_named(copy.resolve())

    # A copy of a named file: the user is working in it, or it has no code that is new.
    is_own_run = isinstance(saved_in, dict) and str(saved_in.get("user")) in _lines(_USER)
    if is_own_run and Path.cwd().is_relative_to(os.path.commonpath([copy.parent, folder])):
        return copy, True
    known = _lines(original)
    modules = {copy.stem, *(line.split(" ")[1] for line in known)}
    return copy, bool(known) and _hash_modules(copy.parent, modules) <= known


def was_written_here(path: Path, run: Path) -> bool:
    """Whether release 0.1.0, which kept no records, wrote this file before it began `run`.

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


def _lines(name: str | Path) -> set[str]:
    return set(_record(name).read_text("utf-8").splitlines()) if was_named(name) else set()


def _record(name: str | Path) -> Path:
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()
    return platformdirs.user_state_path("sane_jax") / "named" / digest
