"""What the verbs that read a run's folder have in common."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from omegaconf import DictConfig

import sane_jax
from sane_jax.cli.command import Command
from sane_jax.cli.runtime import keep_precision_of, set_up_jax
from sane_jax.cli.saved import Values, read_settings, remember_names
from sane_jax.cli.settings import Settings, section_of
from sane_jax.cli.user_code import is_user_target, split_target
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import CONFIG_FILE


class OpeningCommand(Command):
    """For a saved run, task=FILE.py and policy=FILE.py only say where those files are now."""

    def __init__(self, typed: Command) -> None:
        named = {key: typed.typed.get(key) for key in ("task", "policy")}
        self._files = {k: x for k, x in named.items() if isinstance(x, str) and is_user_target(x)}
        super().__init__([x for x in typed.arguments if x.partition("=")[0] not in self._files])

    @property
    def run_folder(self) -> Path:
        folder = self.folder("run")
        if folder is None and not (self.flags.help or self.flags.hydra_help):
            raise SettingError("run", "is missing. Give a run's folder, as in run=out/ga.")
        return folder or Path()

    def saved_settings(self, folder: Path, key: str = "run") -> Values:
        saved = read_settings(folder, key, self.trusts)
        for section, typed in self._files.items():
            target = str(isinstance(saved.get(section), dict) and saved[section].get("_target_"))
            if not is_user_target(target):
                raise SettingError(section, f"names a file, but {folder} was not trained from one.")
            source, name = split_target(typed)
            source = str(Path(source).expanduser().absolute()) if source.endswith(".py") else source
            saved[section]["_target_"] = f"{source}:{name or split_target(target)[1]}"
        return saved

    def set_up_cpu(self, run: Path, config: DictConfig, *keys: str) -> None:
        """Check the settings of a verb that needs no accelerator."""
        settings = Settings(config, self.flags.overrides)
        settings.check_keys(("run", "trust", "device", "compilation_cache", *keys))
        if config.device not in ("auto", "cpu"):
            raise SettingError("device", f"must be auto or cpu here, not {config.device!r}.")
        set_up_jax("cpu", config.compilation_cache)
        keep_precision_of(run)

    @contextlib.contextmanager
    def users_code(self, folder: Path, values: Values) -> Iterator[Settings]:
        """Import what `values` name, and also the classes of the user's that the champions hold."""
        classes: Values = {}
        try:
            sane_jax.load_champions(folder)
        except SaneJaxError:
            if (folder / CONFIG_FILE).exists():
                saved = self.saved_settings(folder)
                classes = section_of(saved, "algo") | section_of(saved, "policy")
        settings = Settings(classes | values, self.flags.overrides)
        with settings.loaded():
            remember_names(settings.raw)
            for section in ("algo", "policy"):
                if classes.get(section):
                    settings.build(section)
            yield settings


def champions_in(folder: Path) -> "list[sane_jax.Controller]":
    if champions := sane_jax.load_champions(folder):
        return champions
    raise SettingError("run", "has no champion: none of its fitness values was finite.")
