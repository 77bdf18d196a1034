"""sane-jax report"""

import contextlib
import functools
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from sane_jax.cli.command import Command
from sane_jax.cli.opening import OpeningCommand
from sane_jax.cli.reproduce import STUDY_FILE
from sane_jax.cli.saved import Values
from sane_jax.cli.settings import UNNAMED, flatten, section_of
from sane_jax.cli.sweeps.record import read_record
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import CONFIG_FILE, RESULTS_FILE, SWEEP_FILE, earlier_work, shown

if TYPE_CHECKING:
    from sane_jax.protocols.task import Task


def main(typed: Command) -> None:
    command = OpeningCommand(typed)
    command.run("report", functools.partial(_report, command.run_folder, command))


def _report(root: Path, command: OpeningCommand, config: DictConfig) -> None:
    finished, unfinished = _job_folders(root)
    command.set_up_cpu(finished[0], config)

    from sane_jax.cli.progress import status_line
    from sane_jax.report.page import FILES_FOLDER
    from sane_jax.report.report import SavedJob, build_report
    from sane_jax.training.ranking import OBJECTIVES

    def build_task(folder: Path, saved: Values) -> "Task":
        try:
            code = command.users_code(folder, section_of(saved, "task"))
            return imports.enter_context(code).build("task")
        except Exception as error:
            # The reason may quote a path or a value from the environment, and pages are shared.
            print(f"Pictures that need the task are left out: {error}", file=sys.stderr)
            raise SaneJaxError("it could not be loaded.") from error

    def saved_job(folder: Path) -> SavedJob:
        if not (folder / CONFIG_FILE).exists():  # saved from Python
            return SavedJob(folder)
        saved = command.saved_settings(folder)
        flat = {
            k: str(x).replace(UNNAMED, "") if UNNAMED in str(x) else x for k, x in flatten(saved)
        }
        flat.pop("from_environment", None)
        return SavedJob(folder, flat, functools.partial(build_task, folder, saved))

    with status_line("Drawing"), contextlib.ExitStack() as imports:
        jobs = list(map(saved_job, finished))
        changes = read_record(root).changes if (root / SWEEP_FILE).exists() else {}
        objective = changes.get("objective", jobs[0].config.get("objective"))
        page = build_report(
            root, jobs, unfinished, objective if objective in OBJECTIVES else "auto"
        )
        path = page.save(root)
    print(f"Wrote {shown(path)}. Its figures and tables are also in {shown(root / FILES_FOLDER)}")


def _job_folders(root: Path) -> tuple[list[Path], list[Path]]:
    """Those that have finished and those that haven't, with 2 before 10."""
    if (root / STUDY_FILE).exists():
        advice = f"To draw it again: sane-jax reproduce resume={root}"
        raise SettingError("run", f"is a reproduction, which has a report of its own. {advice}")
    if (root / RESULTS_FILE).exists():
        return [root], []
    started = {path.parent for name in (RESULTS_FILE, CONFIG_FILE) for path in root.rglob(name)}
    folders = sorted(
        started, key=lambda folder: re.sub(r"\d+", lambda n: n[0].zfill(9), str(folder))
    )
    finished = [folder for folder in folders if (folder / RESULTS_FILE).exists()]
    if not finished and earlier_work(root):
        raise SettingError("run", f"has not finished. To go on: sane-jax train resume={root}")
    if not finished:
        problem = f"must be the folder of a run or a sweep, but {root} holds no {RESULTS_FILE}."
        raise SettingError("run", problem)
    return finished, [folder for folder in folders if folder not in finished]
