"""sweep.json: a sweep's list of jobs, and the command that says how they are launched.

A command can name any code, so it is given again only if it is this user's own. A sweep from
elsewhere is resumed from its list alone. Optuna's sweeps and those of format 1 have no list.
"""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sane_jax.cli import trust
from sane_jax.cli.command import Command
from sane_jax.cli.folders import quoted
from sane_jax.cli.saved import Values, as_data, read_settings
from sane_jax.cli.settings import key_of
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage import files

_CHANGEABLE = (
    *("max_episodes", "device", "kernel", "shard", "compilation_cache"),
    *("checkpoint_seconds", "tensorboard", "objective"),
)
_LAUNCHER = ("hydra/launcher", "hydra.launcher.")
_OLD_CHANGES = "++hydra.sweep.resumed"  # format 1 keeps them among its arguments
_REFERENCE = r"\$\{(hydra:)?[\w.]+\}"
#: An argument that can only set a value: no flag, file, resolver, host or part of Hydra.
_HARMLESS = re.compile(
    r"-m|--multirun|hydra\.sweep\.dir=.*|init_from=[^$]*"
    r"|hydra/(launcher|sweeper)=(basic|batch|checked|joblib)"
    rf"|(?!.*\.\.)hydra\.sweep\.subdir=(?!\"?/)([\w\"/=,.-]|{_REFERENCE})*"
    rf"|(?!.*\.py)\+*(?!hydra|distributed)[\w.]+=([\w,.+()\[\] -]|{_REFERENCE})*"
)


@dataclasses.dataclass
class SweepRecord:
    arguments: list[str]
    started_in: str
    init_from_config: str | None  # as YAML, like each job's config
    saved_in: dict[str, Any] | None = None
    changes: Values = dataclasses.field(default_factory=dict)  # made on resuming
    #: The `folder`, `overrides` and `config` of each job.
    jobs: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        self.resumed_by: Command | None = None
        self.is_own = True

    @property
    def fingerprint(self) -> str:
        """All that Hydra is given again. The jobs' configs are read as data in any case."""
        overrides = [job["overrides"] for job in self.jobs or ()]
        where = self.started_in, self.saved_in
        return json.dumps([self.arguments, overrides, self.init_from_config, *where])

    def save(self, folder: Path) -> None:
        self.saved_in = self.saved_in or trust.origin(folder)
        contents = {"format_version": files.FORMAT_VERSION} | dataclasses.asdict(self)
        files.write_json(folder / files.SWEEP_FILE, contents)
        if self.is_own:
            trust.remember(self.fingerprint)

    def to_resume(self, config: str | Values, folder: Path, job: Path) -> Values:
        """A job's settings with the changes, and with any larger budget that it was given alone."""
        assert self.resumed_by is not None
        if self.jobs:
            settings = as_data(config, job, self.resumed_by.trusts, **self.changes)
        else:
            saved_in = self.saved_in or trust.origin(folder)
            settings = as_data(
                config, folder, self.resumed_by.trusts, **self.changes, saved_in=saved_in
            )
        may_fall = (
            "max_episodes" in self.resumed_by.typed and not (job / files.RESULTS_FILE).exists()
        )
        if (job / files.CONFIG_FILE).exists() and not may_fall:
            match settings.get("max_episodes"), read_settings(job, "resume").get("max_episodes"):
                case (None, own):
                    settings["max_episodes"] = own
                case (int() | float() as shared, int() | float() as own) if 0 < shared < own:
                    settings["max_episodes"] = own
        return settings | {"resume": None, "trust": False}


@contextlib.contextmanager
def reopened(folder: Path, typed: Command) -> Iterator[tuple[SweepRecord, Command, Any]]:
    """A sweep's record, the command that goes on with it, and the settings under that command."""
    record = read_record(folder)
    if record.saved_in is None:
        runs = (each.parent for each in folder.rglob(files.CONFIG_FILE))
        written_here = any(trust.was_written_here(folder / files.SWEEP_FILE, run) for run in runs)
        typed.trusts |= written_here
        in_place = written_here or folder.is_relative_to(record.started_in)
        if not (in_place and Path(record.started_in).is_dir()):
            record.started_in = str(Path.cwd())  # its project has been copied or moved
    record.resumed_by, record.is_own = typed, typed.trusts or trust.was_named(record.fingerprint)
    flags = [each for each in typed.arguments if each not in typed.flags.overrides]
    arguments = [*_arguments(record, typed), *flags, f"hydra.sweep.dir={quoted(str(folder))}"]
    config = record.init_from_config
    saved = config and as_data(config, folder, typed.trusts, saved_in=record.saved_in)
    # A command's relative paths start from where it was given, or from the user's copy of that.
    home = Path(record.started_in)
    in_copy = trust.moved(home, folder.resolve(), record.saved_in) == Path.cwd()
    with contextlib.chdir(home if record.is_own and home.is_dir() and not in_copy else "."):
        yield record, Command(arguments), saved


def _arguments(record: SweepRecord, typed: Command) -> list[str]:
    """Take the typed changes into the record, and give the arguments to go on with."""
    launching = []
    for line in typed.flags.overrides:
        key = key_of(line)
        if key in _CHANGEABLE:
            record.changes[key] = typed.typed[key]
        elif key.startswith((*_LAUNCHER, "distributed")):
            launching.append(line)
        elif key not in ("resume", "trust") and line not in record.arguments:
            advice = f"To start from a job's population, use init_from={typed.typed['resume']}/JOB"
            raise SettingError(key, f"can't change when a sweep is resumed. {advice}")
    kept = [each for each in record.arguments if each not in launching]
    if "hydra/launcher" in typed.typed:
        kept = [each for each in kept if not key_of(each).startswith(_LAUNCHER)]
    unknown = " ".join(each for each in kept if not _HARMLESS.fullmatch(each))
    if record.is_own or not (record.jobs or unknown):
        record.arguments = kept + launching
        return record.arguments
    if not record.jobs:
        problem = f"would give a command that you have not given, with {unknown!r}."
        raise SettingError("resume", f"{problem} Read it first, and then add trust=true.")
    return ["-m", *launching]


def read_record(folder: Path) -> SweepRecord:
    path = folder / files.SWEEP_FILE
    try:
        saved = json.loads(path.read_bytes())
        files.check_version(path, saved.pop("format_version"))
        record = SweepRecord(**saved | {"started_in": str(saved["started_in"])})
        old = [each for each in record.arguments if each.startswith(_OLD_CHANGES)]
        record.arguments = [each for each in record.arguments if each not in old]
        typed = Command([each.removeprefix(f"{_OLD_CHANGES}.") for each in old]).typed
        record.changes = {k: x for k, x in (record.changes | typed).items() if k in _CHANGEABLE}
        for job in record.jobs or ():
            job["folder"], job["config"] = str(job["folder"]), str(job["config"])
            job["overrides"] = list(map(str, job["overrides"]))
        return record
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SaneJaxError(f"{path} is damaged: {error}") from error
