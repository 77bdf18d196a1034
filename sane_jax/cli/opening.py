"""What the verbs that read a run's folder have in common."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from omegaconf import DictConfig

import sane_jax
from sane_jax.cli.command import Command
from sane_jax.cli.runtime import set_up_jax
from sane_jax.cli.saved import Values, read_settings, remember_names
from sane_jax.cli.settings import Settings, section_of
from sane_jax.cli.user_code import is_user_target, split_target
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import CONFIG_FILE


def with_files_apart(command: Command) -> tuple[Command, dict[str, str]]:
    """For a saved run, task=FILE.py and policy=FILE.py only say where those files are now."""
    typed = {key: command.typed.get(key) for key in ("task", "policy")}
    files = {key: x for key, x in typed.items() if isinstance(x, str) and is_user_target(x)}
    return Command([x for x in command.arguments if x.partition("=")[0] not in files]), files


def open_run(folder: Path, key: str, command: Command, files: dict[str, str]) -> Values:
    saved = read_settings(folder, key, command.trusts)
    for section, typed in files.items():
        target = str(isinstance(saved.get(section), dict) and saved[section].get("_target_"))
        if not is_user_target(target):
            raise SettingError(section, f"names a file, but {folder} was not trained from one.")
        source, name = split_target(typed)
        source = str(Path(source).expanduser().absolute()) if source.endswith(".py") else source
        saved[section]["_target_"] = f"{source}:{name or split_target(target)[1]}"
    return saved


def run_folder(command: Command) -> Path:
    folder = command.folder("run")
    if folder is None and not (command.flags.help or command.flags.hydra_help):
        raise SettingError("run", "is missing. Give a run's folder, as in run=out/ga.")
    return folder or Path()


def set_up_cpu(config: DictConfig, command: Command, *keys: str) -> None:
    """Check the settings of a verb that needs no accelerator."""
    settings = Settings(config, command.flags.overrides)
    settings.check_keys(("run", "trust", "device", "compilation_cache", *keys))
    if config.device not in ("auto", "cpu"):
        raise SettingError("device", f"must be auto or cpu here, not {config.device!r}.")
    set_up_jax("cpu", config.compilation_cache)


@contextlib.contextmanager
def users_code(
    folder: Path, command: Command, files: dict[str, str], values: Values
) -> Iterator[Settings]:
    """Import what `values` name, and also the classes of the user's that the champions hold."""
    classes: Values = {}
    try:
        sane_jax.load_champions(folder)
    except SaneJaxError:
        if (folder / CONFIG_FILE).exists():
            saved = open_run(folder, "run", command, files)
            classes = section_of(saved, "algo") | section_of(saved, "policy")
    settings = Settings(classes | values, command.flags.overrides)
    with settings.loaded():
        remember_names(settings.raw)
        for section in ("algo", "policy"):
            if classes.get(section):
                settings.build(section)
        yield settings
