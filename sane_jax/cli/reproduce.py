"""sane-jax reproduce"""

import importlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.command import Command, typed_overrides
from sane_jax.cli.folders import hint_to_resume, output_folder
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.settings import Settings
from sane_jax.errors import SettingError, suggest
from sane_jax.storage.files import shown

if TYPE_CHECKING:
    from sane_jax.training.experiment import Experiment
    from sane_jax.training.progress import Progress

PAPERS = ("sane", "ccga", "benchmarks")
STUDY_FILE = "study.yaml"
STUDY_KEYS = ("paper", "quick", "seed")
LARGEST_SEED = 2_000_000_000


def main(command: Command) -> None:
    command.run("reproduce", _start)


def _start(config: DictConfig) -> None:
    with output_folder() as folder:
        settings = Settings(config, typed_overrides())
        settings.check_keys((*STUDY_KEYS, "resume", "device", "compilation_cache"))
        plan = {key: config[key] for key in STUDY_KEYS}
        if config.resume is not None:
            folder = Path(str(config.resume)).expanduser()
            plan = _saved_plan(folder, {key: plan[key] for key in settings.typed & plan.keys()})
        _check(**plan)
        set_up_jax(config.device, config.compilation_cache)

        from sane_jax.engine.backends.devices import find_devices

        find_devices(config.device)
        if config.resume is None:
            if any(folder.iterdir()):
                problem = f"is not empty. Choose another, or go on with resume={shown(folder)}."
                raise SettingError("hydra.run.dir", problem)
            OmegaConf.save(plan, folder / STUDY_FILE)
        with hint_to_resume(folder, "reproduce"):
            _reproduce(folder, config.device, **plan)


def _saved_plan(folder: Path, typed: dict[str, Any]) -> dict[str, Any]:
    try:
        saved = yaml.safe_load((folder / STUDY_FILE).read_bytes())
        plan = {key: saved[key] for key in STUDY_KEYS}
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        problem = (
            f"must be a folder that reproduce made, but {folder} has no readable {STUDY_FILE}."
        )
        raise SettingError("resume", problem) from None
    for key, value in typed.items():
        if value != plan[key]:
            raise SettingError(key, f"can't change on resuming: it was {plan[key]}. Leave it out.")
    return plan


def _check(paper: Any, quick: Any, seed: Any) -> None:
    if paper not in PAPERS:
        problem = "is missing." if paper is None else f"can't be {paper}."
        raise SettingError("paper", f"{problem} {suggest(str(paper), PAPERS)}")
    if not isinstance(quick, bool):
        raise SettingError("quick", f"must be true or false, not {quick!r}.")
    if type(seed) is not int or not 0 <= seed <= LARGEST_SEED:
        problem = f"must be a whole number from 0 to {LARGEST_SEED:,}, not {seed!r}."
        raise SettingError("seed", problem)


def _reproduce(folder: Path, device: str, paper: str, quick: bool, seed: int) -> None:
    began = time.perf_counter()

    from sane_jax.cli.progress import describe_progress, status_line
    from sane_jax.papers.study import Study
    from sane_jax.report.page import Page

    module = importlib.import_module(f"sane_jax.papers.{paper}")
    with status_line("Starting") as show:

        def observe(stage: str, progresses: "Sequence[Progress]") -> None:
            show(f"{stage}: {describe_progress(progresses)}" if progresses else stage)

        study = Study(folder, Page(module.TITLE), quick, seed, device, observe, _config_of)
        module.reproduce(study)
        page = study.page.save(folder)
    took = f"Took {time.perf_counter() - began:,.0f} s."
    print(*study.findings, f"{took} The report is {shown(page)}", sep="\n")


def _config_of(experiment: "Experiment") -> str:
    """What train would have saved, so that the other verbs work on a study's sub-folders."""
    from sane_jax.component import Component

    def describe(value: Any) -> Any:
        if not isinstance(value, Component):
            return value
        fields = {name: describe(field) for name, field in value.fields().items()}
        return {"_target_": f"sane_jax.{type(value).__name__}"} | fields

    settings = {name: describe(value) for name, value in experiment.fields().items()}
    settings["algo"] = settings.pop("algorithm")
    return OmegaConf.to_yaml(settings)
