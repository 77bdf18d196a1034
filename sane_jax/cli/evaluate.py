"""sane-jax evaluate"""

import functools
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

import sane_jax
from sane_jax.cli.command import Command, typed_overrides
from sane_jax.cli.folders import output_folder
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.saved import Values, read_settings, remember_names
from sane_jax.cli.settings import Settings, section_of
from sane_jax.cli.user_code import is_user_target
from sane_jax.errors import SettingError
from sane_jax.storage.files import FORMAT_VERSION, shown, write_json

EVALUATION_FILE = "evaluation.json"


def main(command: Command) -> None:
    run, flags = command.folder("run"), command.flags
    if run is None and not (flags.help or flags.hydra_help):
        raise SettingError("run", "is missing. Give a run's folder, as in run=out/ga.")
    saved = read_settings(run, "run", command.trusts) if run else {}
    targets = command.typed.get("task"), saved.get("task", {}).get("_target_")
    if "task" in command.typed and not all(is_user_target(str(each)) for each in targets):
        raise SettingError("task", "is the run's own. Change its settings, as in task.NAME=VALUE.")
    evaluate = functools.partial(_evaluate, Path(run or "").absolute(), saved)
    command.run("evaluate", evaluate, section_of(saved, "task"))


def _evaluate(run: Path, saved: Values, config: DictConfig) -> None:
    settings = Settings(config, typed_overrides())
    with output_folder() as folder:
        settings.check_keys(
            ("run", "task", "episodes", "max_steps", "trust", "device", "compilation_cache")
        )
        if (folder / EVALUATION_FILE).exists():
            raise SettingError("hydra.run.dir", "already holds an evaluation. Choose another.")
        set_up_jax(config.device, config.compilation_cache)

        import numpy as np

        from sane_jax.cli.progress import status_line
        from sane_jax.cli.summary import describe_scores
        from sane_jax.storage.results import to_rows
        from sane_jax.training.assessment import length_of_test

        champions = sane_jax.load_champions(run)
        if not champions:
            raise SettingError("run", "has no champion: none of its fitness values was finite.")
        with settings.loaded() as values, status_line("Testing"):
            remember_names(settings.raw)
            given = settings.build("task")
            change = _edited_part(run, saved, settings)
            typed = {k: x for k, x in given.fields().items() if settings.was_typed(f"task.{k}")}
            task = given.for_testing().replace(**typed)
            steps = config.max_steps
            if steps is None:
                steps = length_of_test(task, sane_jax.load_result(run).settings["max_steps"])
            scores = sane_jax.evaluate(
                champions, task, episodes=config.episodes, max_steps=steps, device=config.device
            )
        rows = to_rows({"seed": np.array([each.seed for each in champions])} | scores._asdict())
        evaluation = {"format_version": FORMAT_VERSION, "settings": values, "runs": rows}
        evaluation["task_change"] = change
        write_json(folder / EVALUATION_FILE, evaluation)
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            print(f"{' '.join(typed_overrides())}:")
        if change:
            print(f"The task has been edited since this was trained: its {change} has changed.")
        print(describe_scores(scores, int(config.episodes or task.test_episodes), int(steps)))
        print(f"Each champion's scores are in {shown(folder / EVALUATION_FILE)}")


def _edited_part(run: Path, saved: Values, settings: Settings) -> str | None:
    """Judges the task's code of today under the run's own settings, and not those typed now."""
    from sane_jax.storage.task_record import task_change

    values = section_of(saved, "task")
    values["task"] = values["task"] | {"_target_": settings.raw["task"]["_target_"]}
    trained = Settings(values, (), settings.code)
    try:
        with trained.loaded():
            return task_change(run, trained.build("task"))
    except SettingError:
        return "list of settings"
