"""sane-jax report"""

import contextlib
import functools
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from sane_jax.cli.command import Command, typed_overrides
from sane_jax.cli.reproduce import STUDY_FILE
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.saved import Values, read_settings
from sane_jax.cli.settings import UNNAMED, Settings, flatten, section_of
from sane_jax.cli.user_code import with_source
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import CONFIG_FILE, RESULTS_FILE, earlier_work, shown

if TYPE_CHECKING:
    from sane_jax.protocols.task import Task


def main(command: Command) -> None:
    # Here task= only says where a run's file is, so Hydra must not take it for a choice.
    others = [each for each in command.arguments if not each.startswith("task=")]
    Command(others).run("report", functools.partial(_report, command.folder("task")))


def open_on_cpu(config: DictConfig, *other_keys: str) -> Path:
    """Check the settings of a verb that reads the folder `run`, and needs no accelerator."""
    Settings(config, typed_overrides()).check_keys(
        ("run", "device", "compilation_cache", *other_keys)
    )
    if config.run is None:
        raise SettingError("run", "is missing. Give a run's folder, as in run=out/ga.")
    if config.device not in ("auto", "cpu"):
        raise SettingError("device", f"must be auto or cpu here, not {config.device!r}.")
    set_up_jax("cpu", config.compilation_cache)
    return Path(str(config.run)).expanduser()


def _report(task_file: Path | None, config: DictConfig) -> None:
    root = open_on_cpu(config, "trust")
    finished, unfinished = _job_folders(root)

    from sane_jax.cli.progress import status_line
    from sane_jax.report.page import FILES_FOLDER
    from sane_jax.report.report import SavedJob, build_report
    from sane_jax.training.ranking import OBJECTIVES

    with status_line("Drawing"), contextlib.ExitStack() as imports:
        jobs = [SavedJob(folder) for folder in finished]
        for index, folder in enumerate(finished):
            if (folder / CONFIG_FILE).exists():  # a run saved from Python has none
                saved = read_settings(folder, "run", config.trust is True)
                flat = {
                    k: x.removeprefix(UNNAMED) if isinstance(x, str) else x
                    for k, x in flatten(saved)
                }
                build = functools.partial(_build_task, saved, task_file, imports)
                jobs[index] = SavedJob(folder, flat, build)
        objective = jobs[0].config.get("objective")
        page = build_report(
            root, jobs, unfinished, objective if objective in OBJECTIVES else "auto"
        ).save(root)
    print(f"Wrote {shown(page)}. Its figures and tables are also in {shown(root / FILES_FOLDER)}")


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


def _build_task(saved: Values, file: Path | None, imports: contextlib.ExitStack) -> "Task":
    values = section_of(saved, "task")
    if file is not None:
        values["task"]["_target_"] = with_source(str(file), str(values["task"].get("_target_")))
    try:
        settings = Settings(values, ())
        imports.enter_context(settings.loaded())
        return settings.build("task")
    except Exception as error:
        # The reason may quote a path or a value from the environment, and pages are shared.
        print(f"Pictures that need the task are left out: {error}", file=sys.stderr)
        raise SaneJaxError("it could not be loaded.") from error
