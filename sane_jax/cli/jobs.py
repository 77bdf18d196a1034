"""One training job: plain data until it is checked, so that a sweep can list it and send it."""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hydra.core.utils import env_override
from omegaconf import OmegaConf

import sane_jax
from sane_jax.cli.runtime import keep_precision_of, set_up_jax
from sane_jax.cli.saved import Values, as_yaml, remember_names
from sane_jax.cli.settings import Settings, user_targets
from sane_jax.cli.user_code import UserCode
from sane_jax.errors import SettingError
from sane_jax.storage.files import CHECKPOINT_FILE, shown

if TYPE_CHECKING:
    from sane_jax.storage.run_folder import FolderJob
    from sane_jax.training.experiment import Experiment
    from sane_jax.training.result import Result

_EXPERIMENT_KEYS = (
    *("seed", "runs", "goal", "max_episodes", "max_steps", "starts", "validation_starts"),
    *("stop_at_success", "kernel", "shard"),
)
_RUNTIME_KEYS = ("device", "compilation_cache", "distributed")
_OTHER_KEYS = (
    *("algo", "task", "policy", "resume", "init_from", "trust", "from_environment"),
    *("checkpoint_seconds", "tensorboard", "objective"),
)


class PlannedJob(NamedTuple):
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
        with env_override(self.environment), code.running(user_targets(self._needed_settings)):
            yield

    def set_up(self, *, runs_here: bool = True) -> None:
        """Set JAX up for the job, before anything else can start it."""
        settings = Settings(self._needed_settings, self.overrides)
        settings.check_keys((*_EXPERIMENT_KEYS, *_RUNTIME_KEYS, *_OTHER_KEYS))
        device, cache, hosts = map(self.value, _RUNTIME_KEYS)
        with env_override(self.environment):
            set_up_jax(*((device, cache, hosts) if runs_here else ("cpu", cache)))
            if self.resumes:
                keep_precision_of(self.folder)

    def checked(self, code: UserCode, *, runs_here: bool = True) -> "FolderJob":
        """Raises SettingError for whatever can be known to be wrong before training."""
        from sane_jax.storage.run_folder import FolderJob

        settings = Settings(self._needed_settings, self.overrides, code)
        naming = settings.naming_keys("algo", "task", "policy")
        with env_override(self.environment), settings.loaded() as values, naming:
            remember_names(settings.raw)
            _check_options(**values)
            experiment = sane_jax.Experiment(
                algorithm=settings.build("algo"),
                task=settings.build("task"),
                policy=None if values["policy"] is None else settings.build("policy"),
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
                settings.imported.get(
                    "init_from", values["init_from"] and Path(str(values["init_from"]))
                ),
                resume=self.resumes,
                checkpoint_seconds=values["checkpoint_seconds"],
                tensorboard=values["tensorboard"],
                config=as_yaml(settings.raw | {"init_from": self.value("init_from")}, self.folder),
                notes=notes | {"from_environment": values["from_environment"]},
            )
            work.check()
            return work

    def train(self, code: UserCode) -> float:
        """Train it alone, and return its cost."""
        self.set_up()

        import jax

        from sane_jax.cli.progress import describe_progress, status_line
        from sane_jax.cli.summary import summarize
        from sane_jax.engine.afresh import unchanging_code
        from sane_jax.storage.durable import train_into_folders

        with unchanging_code(), Settings(self._needed_settings, ()).naming_keys():
            work, device = self.checked(code), self.value("device")
            with self.running(code), status_line("Compiling") as show:
                [result] = train_into_folders(
                    [work], device=device, observe=lambda each: show(describe_progress(each))
                )
        if jax.process_index() == 0:
            print(
                f"{summarize(result)}\nResults, history and champions are in {shown(self.folder)}"
            )
        return self.cost(result)

    @property
    def _needed_settings(self) -> Values:
        """A run that has begun no longer needs what it started from."""
        has_begun = self.resumes and (self.folder / CHECKPOINT_FILE).exists()
        return self.settings | {"init_from": None} if has_begun else self.settings

    def cost(self, result: "Result") -> float:
        from sane_jax.training.ranking import cost

        return cost(result, self.value("objective"))

    def as_typed(self, error: Exception) -> Exception:
        return Settings(self._needed_settings, ()).as_typed(error)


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
