"""One training job: plain data until it is checked, so that a sweep can list it and send it."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hydra.core.utils import env_override
from omegaconf import OmegaConf

import sane_jax
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.saved import Values, as_yaml, remember_names
from sane_jax.cli.settings import Settings, user_targets
from sane_jax.cli.user_code import UserCode
from sane_jax.errors import SettingError
from sane_jax.storage.files import shown

if TYPE_CHECKING:
    from sane_jax.storage.durable import FolderJob
    from sane_jax.training.experiment import Experiment
    from sane_jax.training.result import Result

_EXPERIMENT_KEYS = (
    *("seed", "runs", "goal", "max_episodes", "max_steps", "starts", "validation_starts"),
    *("stop_at_success", "kernel", "shard"),
)
_RUNTIME_KEYS = ("device", "compilation_cache", "distributed")
_OTHER_KEYS = (
    *("algo", "task", "resume", "init_from", "trust", "from_environment"),
    *("checkpoint_seconds", "tensorboard", "objective"),
)


class Job(NamedTuple):
    settings: Values
    folder: Path
    overrides: Sequence[str]
    environment: dict[str, str]  # hydra.job.env_set
    resumes: bool = True
    number: int | None = None  # in its sweep
    subdir: str | None = None

    def value(self, key: str) -> Any:
        """A top-level setting, which needs none of the users' code."""
        value = self.settings.get(key)
        return OmegaConf.create(self.settings)[key] if "${" in str(value) else value

    @contextlib.contextmanager
    def running(self, code: UserCode) -> Iterator[None]:
        with env_override(self.environment), code.running(user_targets(self.settings)):
            yield

    def checked(self, code: UserCode, *, runs_here: bool = True) -> "FolderJob":
        """Raises SettingError for whatever can be known to be wrong before training."""
        settings = Settings(self.settings, self.overrides, code)
        settings.check_keys((*_EXPERIMENT_KEYS, *_RUNTIME_KEYS, *_OTHER_KEYS))
        with env_override(self.environment):
            device, cache, hosts = map(self.value, _RUNTIME_KEYS)
            set_up_jax(*((device, cache, hosts) if runs_here else ("cpu", cache)))
            with settings.loaded() as values, settings.naming_keys("algo", "task", "policy"):
                remember_names(self.settings)
                return self._work(settings, values, runs_here)

    def _work(self, settings: Settings, values: Values, runs_here: bool) -> "FolderJob":
        from sane_jax.storage.durable import FolderJob

        _check_options(**values)
        experiment = sane_jax.Experiment(
            algorithm=settings.build("algo"),
            task=settings.build("task"),
            **{key: values[key] for key in _EXPERIMENT_KEYS},
        )
        if runs_here:
            experiment.check_fits(values["device"])
        else:
            _check_apart_from_memory(experiment)
        notes = {"overrides": self.overrides, "job": self.number, "subdir": self.subdir}
        work = FolderJob(
            experiment,
            self.folder,
            None if values["init_from"] is None else Path(values["init_from"]),
            resume=self.resumes,
            checkpoint_seconds=values["checkpoint_seconds"],
            tensorboard=values["tensorboard"],
            config=as_yaml(settings.raw, self.folder),
            notes=notes | {"from_environment": values["from_environment"]},
        )
        work.check()
        return work

    def train(self, code: UserCode) -> float:
        """Train it alone, and return its cost."""
        work = self.checked(code)

        import jax

        from sane_jax.cli.progress import describe_progress, status_line
        from sane_jax.cli.summary import summarize
        from sane_jax.storage.durable import train_into_folders

        with self.running(code), Settings(self.settings, ()).naming_keys():
            with status_line("Compiling") as show:
                [result] = train_into_folders(
                    [work],
                    device=self.value("device"),
                    observe=lambda each: show(describe_progress(each)),
                )
            if jax.process_index() == 0:
                print(summarize(result))
                print(f"Results, history and champions are in {shown(self.folder)}")
            return self.cost(result)

    def cost(self, result: "Result") -> float:
        from sane_jax.training.ranking import cost

        return cost(result, self.value("objective"))

    def as_typed(self, error: Exception) -> Exception:
        return Settings(self.settings, ()).as_typed(error)


def _check_options(checkpoint_seconds: Any, tensorboard: Any, objective: Any, **_: Any) -> None:
    from sane_jax.training.ranking import OBJECTIVES

    if checkpoint_seconds is not None and not (
        type(checkpoint_seconds) in (int, float) and checkpoint_seconds >= 0
    ):
        raise SettingError("checkpoint_seconds", f"must be at least 0, not {checkpoint_seconds!r}.")
    if not isinstance(tensorboard, bool):
        raise SettingError("tensorboard", f"must be true or false, not {tensorboard!r}.")
    if objective not in OBJECTIVES:
        problem = f"must be one of {', '.join(OBJECTIVES)}, not {objective!r}."
        raise SettingError("objective", problem)
    if tensorboard:
        importlib.import_module("sane_jax.storage.event_log")  # refuses a missing extra


def _check_apart_from_memory(experiment: "Experiment") -> None:
    """A cluster's login node has neither the devices nor the memory of its workers."""
    _ = experiment.search  # refuses a method that doesn't suit the task
    try:
        experiment.check_fits("cpu")
    except SettingError as error:
        if error.key not in ("algo", "runs"):
            raise
