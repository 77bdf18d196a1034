"""sweep.json: a sweep's list of jobs, and the command that says how they are launched.

A command can name any code, so it is given again only if it is this user's own. A sweep from
elsewhere is resumed from its list alone.
"""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from sane_jax.cli import trust
from sane_jax.cli.command import Command
from sane_jax.cli.folders import quoted
from sane_jax.cli.saved import Values, as_data, moved, read_settings
from sane_jax.cli.settings import key_of
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import CONFIG_FILE, RESULTS_FILE, SWEEP_FILE, write_json

FORMAT_VERSION = 2
_CHANGEABLE = (
    *("max_episodes", "device", "kernel", "shard", "compilation_cache"),
    *("checkpoint_seconds", "tensorboard", "objective"),
)
_LAUNCHING = ("hydra/launcher", "hydra.launcher.", "distributed.")
_OLD_CHANGES = "++hydra.sweep.resumed"  # format 1 keeps them among its arguments
#: Arguments that can only set values: no flag, config file, resolver, host or part of Hydra.
_HARMLESS = re.compile(
    r"-m|--multirun|hydra\.sweep\.dir=.*|init_from=[^$]*"
    r"|hydra/(launcher|sweeper)=(basic|batch|checked|joblib)"
    r"|(?!.*\.\.)hydra\.sweep\.subdir=([\w\"/=,.-]|\$\{(hydra:)?[\w.]+\})*"
    r"|\+*(?!hydra|distributed)[\w.]+=([\w,.+()\[\] -]|\$\{(hydra:)?[\w.]+\})*"
)


@dataclasses.dataclass
class SweepRecord:
    arguments: list[str]
    started_in: str
    init_from_config: Values | None
    saved_in: str | None = None  # where the sweep's folder was
    changes: Values = dataclasses.field(default_factory=dict)  # made on resuming
    #: The `folder`, `overrides` and `settings` of each job. Optuna's aren't known beforehand.
    jobs: list[dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        self.resumed_by: Command | None = None
        self.is_own = True

    @classmethod
    @contextlib.contextmanager
    def reopened(cls, folder: Path, command: Command) -> Iterator[tuple[Self, Command, Any]]:
        """The record, the command that goes on with it, and the settings that it starts from."""
        record = cls._read(folder / SWEEP_FILE)
        record.resumed_by = command
        runs = () if record.saved_in else (each.parent for each in folder.rglob(CONFIG_FILE))
        command.trusts |= any(trust.was_written_here(folder / SWEEP_FILE, run) for run in runs)
        record.is_own = command.trusts or trust.was_named(record._fingerprint())
        arguments = record._arguments_to_give(folder, command)
        flags = [each for each in command.arguments if each not in command.flags.overrides]
        saved = record.init_from_config
        saved = saved and as_data(saved, folder, record.saved_in, command.trusts)
        # A command's relative paths start from where it was given, or from the user's copy of that.
        home = Path(record.started_in)
        in_copy = record.saved_in and moved(home, Path(record.saved_in), folder) == Path.cwd()
        with contextlib.chdir(home if record.is_own and home.is_dir() and not in_copy else "."):
            yield (
                record,
                Command([*arguments, *flags, f"hydra.sweep.dir={quoted(str(folder))}"]),
                saved,
            )

    def save(self, folder: Path) -> None:
        self.saved_in = self.saved_in or str(folder.resolve())
        write_json(
            folder / SWEEP_FILE, {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        )
        if self.is_own:
            trust.remember(self._fingerprint())

    def to_resume(self, settings: Values, folder: Path, job_folder: Path) -> Values:
        """A job's settings with the changes, and with any larger budget that it was given alone."""
        assert self.resumed_by is not None
        changed = as_data(settings | self.changes, folder, self.saved_in, self.resumed_by.trusts)
        may_fall = (
            "max_episodes" in self.resumed_by.typed and not (job_folder / RESULTS_FILE).exists()
        )
        if (job_folder / CONFIG_FILE).exists() and not may_fall:
            own, budget = (
                read_settings(job_folder, "resume").get("max_episodes"),
                changed.get("max_episodes"),
            )
            if type(own) in (int, float) and (
                budget is None or (type(budget) in (int, float) and 0 < budget < own)
            ):
                changed["max_episodes"] = own
        return changed | {"resume": None, "trust": False}

    def _arguments_to_give(self, folder: Path, command: Command) -> list[str]:
        launching = []
        for line in command.flags.overrides:
            key = key_of(line)
            if key in _CHANGEABLE:
                self.changes[key] = command.typed[key]
            elif key.startswith(_LAUNCHING):
                launching.append(line)
            elif key not in ("resume", "trust") and line not in self.arguments:
                advice = f"To start a new run from a job's population, use init_from={folder}/JOB"
                raise SettingError(key, f"can't change when a sweep is resumed. {advice}")
        if "hydra/launcher" in command.typed:
            self.arguments = [x for x in self.arguments if not key_of(x).startswith(_LAUNCHING[:2])]
        unknown = [each for each in self.arguments if not _HARMLESS.fullmatch(each)]
        if self.is_own or not unknown:
            self.arguments = [*(x for x in self.arguments if x not in launching), *launching]
        if self.is_own or (self.jobs is None and not unknown):
            return self.arguments
        if self.jobs is None:
            problem = f"would give a command that you have not given, with {' '.join(unknown)!r}."
            raise SettingError("resume", f"{problem} Read it first, and then add trust=true.")
        return ["-m", *launching]

    def _fingerprint(self) -> str:
        return json.dumps([self.arguments, self.started_in, self.init_from_config, self.saved_in])

    @classmethod
    def _read(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_bytes())
            if saved.pop("format_version") > FORMAT_VERSION:
                raise SaneJaxError(f"{path} is in a newer format. Upgrade sane_jax to read it.")
            record = cls(**saved)
            old = [each for each in record.arguments if each.startswith(_OLD_CHANGES)]
            changes = Command([x.removeprefix(f"{_OLD_CHANGES}.") for x in old if "={}" not in x])
            record.arguments = [each for each in record.arguments if each not in old]
            record.changes = {
                k: x for k, x in (record.changes | changes.typed).items() if k in _CHANGEABLE
            }
            record.jobs = record.jobs and [
                {
                    "folder": str(x["folder"]),
                    "overrides": list(map(str, x["overrides"])),
                    "settings": dict(x["settings"]),
                }
                for x in record.jobs
            ]
            record.started_in = str(record.started_in)
            return record
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SaneJaxError(f"{path} is damaged: {error}") from error
