"""sane-jax evaluate"""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

import sane_jax
from sane_jax.cli import user_task
from sane_jax.cli.folders import output_folder, peek, saved_config, task_settings
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.settings import Settings
from sane_jax.errors import SettingError
from sane_jax.storage.files import shown, write_json

CONFIG_NAME = "evaluate"
EVALUATION_FILE = "evaluation.json"


def prepare(arguments: Sequence[str]) -> None:
    """Offer the run's task to Hydra, so that overrides apply to it as they did in training."""
    folder = peek(arguments, "run")
    if folder is None and not {"--help", "-h", "--hydra-help"}.intersection(arguments):
        raise SettingError("run", "is missing. Give a run's folder, as in run=out/ga.")
    saved = OmegaConf.create() if folder is None else task_settings(saved_config(folder, "run"))
    ConfigStore.instance().store("saved_task", saved)
    if any(argument.startswith("task=") for argument in arguments):
        raise SettingError("task", "is the run's own. Change its settings, as in task.NAME=VALUE.")
    user_task.prepare(arguments)


def run(config: DictConfig) -> None:
    with output_folder() as folder:
        settings = Settings(config, HydraConfig.get().overrides.task)
        settings.check_keys(("run", "task", "episodes", "max_steps", "device", "compilation_cache"))
        if (folder / EVALUATION_FILE).exists():
            raise SettingError("hydra.run.dir", "already holds an evaluation. Choose another.")
        set_up_jax(config.device, config.compilation_cache)

        import numpy as np

        from sane_jax.cli.progress import status_line
        from sane_jax.cli.summary import describe_scores
        from sane_jax.storage.results import FORMAT_VERSION, to_rows

        given = settings.build("task")
        typed = {
            name: x for name, x in given.fields().items() if settings.was_typed(f"task.{name}")
        }
        task = given.for_testing().replace(**typed)
        champions = sane_jax.load_champions(Path(str(config.run)).expanduser())
        if not champions:
            raise SettingError("run", "has no champion: none of its fitness values was finite.")
        steps = config.max_steps
        if steps is None:
            trained_for = saved_config(str(config.run), "run").max_steps
            steps = task.test_steps or trained_for or task.default_max_steps
        with status_line("Testing"):
            scores = sane_jax.evaluate(
                champions, task, episodes=config.episodes, max_steps=steps, device=config.device
            )
        rows = to_rows({"seed": np.array([each.seed for each in champions])} | scores._asdict())
        evaluation = {"format_version": FORMAT_VERSION, "settings": settings.values, "runs": rows}
        write_json(folder / EVALUATION_FILE, evaluation)
        episodes = int(config.episodes or task.test_episodes)
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            print(f"{' '.join(HydraConfig.get().overrides.task)}:")
        print(describe_scores(scores, episodes, int(steps)))
        print(f"Each champion's scores are in {shown(folder / EVALUATION_FILE)}")
