"""config.yaml: a job's settings as they are saved, and as they are read back as mere data.

A saved config may come from anyone. Reading it calls no resolver, and each file or module in it
that this user has not named is replaced by a mark, which `Settings` refuses.
"""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

import sane_jax
from sane_jax.cli import trust
from sane_jax.cli.hydra_errors import HYDRA_ERRORS, explain
from sane_jax.cli.settings import REFERENCE, UNNAMED, escaped, flatten, key_of
from sane_jax.cli.user_code import split_target
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import CONFIG_FILE, SWEEP_FILE

Values = dict[str, Any]

#: An unescaped `${` that starts anything but a reference to another key.
_RESOLVER = re.compile(r"(?<!\\)(\\\\)*\$\{(?![\w.]+\})")
_NAMING_KEYS = ("_target_", "name", "seed_rules", "init_from")  # of files and modules
_NEVER_INHERITED = ("hydra", "defaults", "distributed", "resume", "trust", "saved_in")


def job_settings(config: DictConfig, overrides: Collection[str], started_in: Path) -> Values:
    """A composed config, made to mean the same at another time and in another place."""
    raw: Any = OmegaConf.to_container(config)
    raw.pop("hydra", None)
    leaves, typed = dict(flatten(raw)), set(map(key_of, overrides))
    hidden = set(re.findall(r"[\w.]+", str(raw.pop("from_environment", "")))) - typed
    hidden |= {key for key, x in leaves.items() if _RESOLVER.search(str(x))}
    for _ in range(2):  # as in algo.inner.x, which reads algo.x, which reads a shorthand
        hidden |= {key for key, x in leaves.items() if hidden & {*REFERENCE.findall(str(x))}}
    values = _map_names(_resolved(raw, config), lambda path, _: _absolute(started_in / path), str)
    return values | {"resume": None, "trust": False, "from_environment": sorted(hidden)}


def remember_names(values: Values) -> None:
    """For settings that have been typed, or have passed as the user's own."""
    _map_names(
        values,
        lambda path, _: trust.remember(path) if path.is_file() else None,
        trust.remember,
    )


def as_yaml(values: Values, folder: Path) -> str:
    """With the folder's own path if files are named, to find them again after a move."""
    names_files = _map_names(values, lambda *_: "", str) != values
    return OmegaConf.to_yaml(values | ({"saved_in": trust.origin(folder)} if names_files else {}))


def read_settings(folder: Path, key: str, trusted: bool = False) -> Values:
    path = folder / CONFIG_FILE
    if path.with_name(SWEEP_FILE).exists():
        raise SettingError(key, f"must be one job's folder, but {folder} is a whole sweep.")
    if not path.is_file():
        raise SettingError(key, f"must be the folder of a run, but {folder} has no {CONFIG_FILE}.")
    trusted = trusted or trust.was_written_here(path, folder)
    return as_data(path.read_text("utf-8", "replace"), folder, trusted)


def as_data(source: str | Values, folder: Path, trusted: bool, **more: Any) -> Values:
    """Settings that came from `folder`, as YAML or as values. `more` is laid over them."""
    try:
        values: Any = OmegaConf.to_container(OmegaConf.create(source))
        if not all(isinstance(values[section], dict) for section in ("algo", "task")):
            raise TypeError("it is not that of a training run")
    except (yaml.YAMLError, LookupError, TypeError, AssertionError, *HYDRA_ERRORS) as error:
        problem = " ".join(str(error).split())
        raise SaneJaxError(f"The config in {folder} is damaged: {problem}") from error
    values |= more
    saved_in = values.get("saved_in")

    def find_file(saved: Path, is_code: bool) -> str:
        path, is_own = trust.find(Path(_absolute(saved)), Path(_absolute(folder)), saved_in)
        # An error about a file of rules quotes a line, which another kind of file must not give.
        is_harmless = path.suffix == ".rules" or path.is_dir() or not path.exists()
        is_allowed = trusted or is_own or (is_harmless and not is_code)
        return str(path) if is_allowed else f"{UNNAMED}{path}"

    def find_module(name: str) -> str:
        return name if trusted or trust.was_named(name) else f"{UNNAMED}{name}"

    kept = {name: value for name, value in values.items() if name not in _NEVER_INHERITED}
    inert = _map(kept, lambda _, x: escaped(x) if _RESOLVER.search(str(x)) else x)
    try:
        return _map_names(_resolved(inert, OmegaConf.create(inert)), find_file, find_module)
    except HYDRA_ERRORS as error:
        raise SaneJaxError(f"The config in {folder} is damaged: {explain(error)}") from error


def _absolute(path: Path) -> str:
    return os.path.realpath(path)


def _resolved(raw: Values, config: DictConfig) -> Values:
    """With a value in place of each resolver, and of each reference that could hide a name."""

    def resolve(key: str, value: Any) -> Any:
        if not (isinstance(value, str) and "${" in value):
            return value
        # One seed_rules may stand for another, since that one is looked at in its own right.
        is_alias = REFERENCE.fullmatch(value) and value.endswith(f".{_last(key)}}}")
        hides_name = _last(key) in _NAMING_KEYS and not is_alias
        if not (_RESOLVER.search(value) or hides_name):
            return value
        found = OmegaConf.select(config, key)
        plain = OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
        return _map(plain, lambda _, leaf: escaped(leaf))

    return _map(raw, resolve)


def _map_names(
    values: Values, file: Callable[[Path, bool], Any], module: Callable[[str], Any]
) -> Values:
    """Replace each file, which is code or data, and each module that the settings name."""

    def replace(key: str, value: Any) -> Any:
        kind, text = _last(key), str(value)
        if kind not in _NAMING_KEYS or value is None or REFERENCE.fullmatch(text):
            return value
        source, name = split_target(text)
        if kind in ("_target_", "init_from") and source.endswith(".py"):
            return f"{file(Path(source).expanduser(), True)}:{name}".removesuffix(":")
        if kind in ("seed_rules", "init_from"):
            return file(Path(text).expanduser(), False)
        # A reproduction in format 1 names a class by the module that held it then.
        public = text.rpartition(".")[2]
        if kind == "_target_" and text.startswith("sane_jax.") and public in dir(sane_jax):
            return f"sane_jax.{public}"
        return module(text) if kind == "_target_" or ":" in text else value  # module:Name-v0

    return _map(values, replace)


def _map(node: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: _map(x, change, f"{key}.{name}") for name, x in node.items()}
    if isinstance(node, list):
        return [_map(x, change, f"{key}.{index}") for index, x in enumerate(node)]
    return change(key[1:], node)


def _last(key: str) -> str:
    """The last name in a key, before any positions in lists."""
    return re.sub(r"(\.\d+)+$", "", key).rpartition(".")[2]
