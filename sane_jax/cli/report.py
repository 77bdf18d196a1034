"""sane-jax report"""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.folders import saved_config, task_settings
from sane_jax.cli.reproduce import STUDY_FILE
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.settings import Settings, flatten
from sane_jax.errors import SettingError
from sane_jax.storage.files import CONFIG_FILE, RESULTS_FILE, earlier_work, shown

if TYPE_CHECKING:
    from sane_jax.protocols.task import Task
    from sane_jax.report.report import SavedJob

CONFIG_NAME = "report"


def run(config: DictConfig) -> None:
    settings = Settings(config, HydraConfig.get().overrides.task)
    settings.check_keys(("run", "device", "compilation_cache"))
    if config.run is None:
        raise SettingError("run", "is missing. Give a run's or a sweep's folder, as in run=out/ga.")
    if config.device not in ("auto", "cpu"):
        raise SettingError("device", f"must be auto or cpu for a report, not {config.device!r}.")
    root = Path(str(config.run)).expanduser()
    finished, unfinished = _job_folders(root)
    set_up_jax("cpu", config.compilation_cache)

    from sane_jax.cli.progress import status_line
    from sane_jax.report.page import FILES_FOLDER
    from sane_jax.report.report import build_report

    with status_line("Drawing"):
        page = build_report(root, list(map(_saved_job, finished)), unfinished).save(root)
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


def _saved_job(folder: Path) -> "SavedJob":
    from sane_jax.report.report import SavedJob

    if not (folder / CONFIG_FILE).exists():  # saved from Python
        return SavedJob(folder)
    config = saved_config(str(folder), "run")
    flat = dict(flatten(OmegaConf.to_container(config)))
    return SavedJob(folder, flat, functools.partial(_build_task, config))


def _build_task(config: DictConfig) -> "Task":
    return Settings(task_settings(config), ()).build("task")
