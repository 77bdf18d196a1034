"""sane-jax evaluate"""

import functools
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

import sane_jax
from sane_jax.cli.command import Command, typed_overrides
from sane_jax.cli.folders import output_folder
from sane_jax.cli.opening import OpeningCommand, champions_in
from sane_jax.cli.runtime import keep_precision_of, set_up_jax
from sane_jax.cli.saved import Values
from sane_jax.cli.settings import UNNAMED, Settings, section_of
from sane_jax.errors import SettingError
from sane_jax.storage.files import FORMAT_VERSION, shown, write_json

EVALUATION_FILE = "evaluation.json"
_KEYS = ("run", "task", "episodes", "max_steps", "trust", "device", "compilation_cache")


def main(typed: Command) -> None:
    command = OpeningCommand(typed)
    run = command.run_folder
    if "task" in command.typed:
        raise SettingError("task", "is the run's own. Change its settings, as in task.NAME=VALUE.")
    saved = section_of(command.saved_settings(run), "task") if command.folder("run") else {}
    command.run("evaluate", functools.partial(_evaluate, run.absolute(), command, saved), saved)


def _evaluate(run: Path, command: OpeningCommand, saved: Values, config: DictConfig) -> None:
    with output_folder() as folder:
        typed = Settings(config, typed_overrides())
        typed.check_keys(_KEYS)
        if (folder / EVALUATION_FILE).exists():
            raise SettingError("hydra.run.dir", "already holds an evaluation. Choose another.")
        set_up_jax(config.device, config.compilation_cache)
        keep_precision_of(run)

        import numpy as np

        from sane_jax.cli.progress import status_line
        from sane_jax.cli.summary import describe_scores
        from sane_jax.storage.results import to_rows
        from sane_jax.training.assessment import length_of_test

        with command.users_code(run, typed.raw) as settings:
            champions = champions_in(run)
            given, change = settings.build("task"), _edited_part(run, saved, settings)
            chosen = {k: x for k, x in given.fields().items() if typed.was_typed(f"task.{k}")}
            task, steps = given.for_testing().replace(**chosen), config.max_steps
            if steps is None:
                steps = length_of_test(task, sane_jax.load_result(run).settings["max_steps"])
            with status_line("Testing"):
                scores = sane_jax.evaluate(
                    champions, task, episodes=config.episodes, max_steps=steps, device=config.device
                )
        rows = to_rows({"seed": np.array([each.seed for each in champions])} | scores._asdict())
        evaluation = {"format_version": FORMAT_VERSION, "settings": settings.values, "runs": rows}
        write_json(folder / EVALUATION_FILE, evaluation | {"task_change": change})
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            print(f"{' '.join(typed_overrides())}:")
        if change:
            print(f"The task has been edited since this was trained: its {change} has changed.")
        print(describe_scores(scores, int(config.episodes or task.test_episodes), int(steps)))
        print(f"Each champion's scores are in {shown(folder / EVALUATION_FILE)}")


def _edited_part(run: Path, saved: Values, settings: Settings) -> str | None:
    """Judges the task's code of today under the run's own settings, and not those typed now."""
    from sane_jax.storage.task_record import task_change

    named = {k: settings.raw["task"].get(k) for k, x in saved["task"].items() if UNNAMED in str(x)}
    trained = Settings(saved | {"task": saved["task"] | named}, (), settings.code)
    try:
        with trained.loaded():
            return task_change(run, trained.build("task"))
    except SettingError:
        return "list of settings"
