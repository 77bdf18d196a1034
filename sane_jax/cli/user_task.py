"""task=path/to/file.py:ClassName: a task from the user's own file, with its fields as settings."""

import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from sane_jax.errors import SettingError, suggest
from sane_jax.failures import describe_failure

# An adapter's parameters are known only once its environment is made, so any may be added.
_OPEN_KEY = re.compile(r"task\.(params|options)\.\w+=")
_registered: dict[str, str] = {}  # the name of each target's choice


def prepare(arguments: Sequence[str]) -> None:
    """Offer the named classes to Hydra as choices of task, and rewrite the arguments to match."""
    rewritten = {argument: _rewrite(argument) for argument in arguments}
    for each in (arguments, sys.argv):
        if isinstance(each, list):
            each[:] = [rewritten.get(argument, argument) for argument in each]


def is_user_class(target: str) -> bool:
    return ":" in target or target.endswith(".py")


def load_class(target: str, key: str) -> type:
    """The task that `file.py:Class`, `package.module:Class` or a file's only task stands for."""
    from sane_jax.protocols.task import Task

    source, name = _split(target)
    if source.endswith(".py") and not Path(source).expanduser().is_file():
        raise SettingError(key, f"names the file {source}, which does not exist.")
    try:
        module = _import(source)
    except Exception as error:
        raise SettingError(key, f"can't load {source}: {describe_failure(error)}") from error
    tasks = {
        label: value
        for label, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task)
    }
    own = [label for label, value in tasks.items() if value.__module__ == module.__name__]
    name = name or (own[0] if len(own) == 1 else "")
    if name not in tasks:
        advice = suggest(name, own) if own else "It defines none."
        raise SettingError(key, f"must name a subclass of sane_jax.Task in {source}. {advice}")
    if inspect.isabstract(tasks[name]):
        missing = " and ".join(sorted(tasks[name].__abstractmethods__))
        raise SettingError(key, f"names {name}, which has no {missing} method.")
    return tasks[name]


def _split(target: str) -> tuple[str, str]:
    return (target, "") if target.endswith(".py") else target.rpartition(":")[::2]


def _rewrite(argument: str) -> str:
    if _OPEN_KEY.match(argument):
        return f"++{argument}"
    choices = [choice.strip("'\"") for choice in argument.removeprefix("task=").split(",")]
    if not (argument.startswith("task=") and any(map(is_user_class, choices))):
        return argument
    return "task=" + ",".join(_register(each) if is_user_class(each) else each for each in choices)


def _register(choice: str) -> str:
    task, source = load_class(choice, "task"), _split(choice)[0]
    if source.endswith(".py"):
        source = str(Path(source).expanduser().resolve())  # so that any folder can rebuild it
    target = f"{source}:{_split(choice)[1] or task.__name__}"
    if target not in _registered:
        name = re.sub(r"[^\w.]", "_", f"{Path(source).stem}.{task.__name__}", flags=re.ASCII)
        taken = name in _registered.values()
        _registered[target] = f"{name}.{len(_registered) + 1}" if taken else name
        node = {"_target_": target.replace("${", r"\${"), **_settings(task)}
        ConfigStore.instance().store(_registered[target], node, group="task")
    return _registered[target]


def _settings(task: type) -> dict[str, Any]:
    """The fields that a command line can spell, with their defaults."""
    settings = {}
    for field in dataclasses.fields(task):
        if field.default_factory is not dataclasses.MISSING:
            continue
        if field.default is dataclasses.MISSING:
            settings[field.name] = MISSING
        elif _is_plain(field.default):
            default = field.default
            settings[field.name] = dict(default) if isinstance(default, dict) else default
    return settings


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _import(source: str) -> ModuleType:
    if source.endswith(".py"):
        return _import_file(Path(source).expanduser().resolve())
    return importlib.import_module(source)


@functools.cache
def _import_file(path: Path) -> ModuleType:
    # Named after the whole path, so that a file called random.py or task.py displaces nothing.
    name = f"user_task_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    specification: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    sys.path.append(str(path.parent))  # it may import its neighbours, as a script would
    specification.loader.exec_module(module)
    return module
