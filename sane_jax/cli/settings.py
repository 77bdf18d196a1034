"""From a composed config to checked objects, with errors that name the key that the user types."""

import contextlib
import dataclasses
import functools
import inspect
import operator
import re
from collections.abc import Collection, Iterator
from typing import Any

from hydra.utils import get_object
from omegaconf import MISSING, DictConfig, OmegaConf

import sane_jax
from sane_jax.cli.user_code import UserCode, is_user_target
from sane_jax.errors import SettingError, suggest

REFERENCE = re.compile(r"\$\{([\w.]+)\}")
#: Marks a file or a module that a saved run names, and this user has not.
UNNAMED = "<not named by you> "


class Settings:
    """A config in which every key is read: by the verb, by a component, or through `${key}`."""

    def __init__(
        self, config: DictConfig | dict[str, Any], overrides: Collection[str], code: Any = None
    ) -> None:
        self.raw: Any = config if isinstance(config, dict) else OmegaConf.to_container(config)
        self.code: UserCode = code or UserCode()
        self.typed = {key_of(override) for override in overrides}
        self._leaves = dict(flatten(self.raw))
        self._referenced = set(REFERENCE.findall(" ".join(map(str, self._leaves.values()))))
        for key, value in self._leaves.items():
            if unnamed := re.search(f"{UNNAMED}([^']*)", str(value)):
                raise SettingError(
                    key.removesuffix("._target_"),
                    f"is {unnamed[1]} in the saved run, and you have not named that before. "
                    "Read it first, and then add trust=true, or name your own in its place.",
                )

    def check_keys(self, known: Collection[str]) -> None:
        """Refuse a top-level key that nothing reads, and the lack of one that is needed."""
        self._check_unread("", self.raw, known)
        for name in set(known) - set(self.raw):
            raise SettingError(name, "can't be removed. Give it a value.")

    @functools.cached_property
    def values(self) -> Any:
        return OmegaConf.to_container(OmegaConf.create(self.raw), resolve=True)

    @contextlib.contextmanager
    def loaded(self) -> Iterator[dict[str, Any]]:
        """Import the users' files, and give all values. Set JAX up first: a file may start it."""
        self.raw = with_defaults(self.raw, self.code)
        self._leaves = dict(flatten(self.raw))
        self.imported = {key: self.code.load(x, key)[1] for key, x in _targets(self.values).items()}
        with self.code.running(user_targets(self.raw)):
            yield self.values

    def build(self, key: str) -> Any:
        """The object that the `_target_` under `key` makes from the keys beside it."""
        from sane_jax.component import Component

        node = functools.reduce(operator.getitem, key.split("."), self.values)
        if not isinstance(node, dict) or not isinstance(node.get("_target_"), str):
            raise SettingError(key, f"must be one of the choices in --help, not {node!r}.")
        given = {name: value for name, value in node.items() if name != "_target_"}
        is_users = is_user_target(node["_target_"])
        try:
            target = self.imported[key] if is_users else get_object(node["_target_"])
        except (ImportError, ValueError) as error:
            raise SettingError(f"{key}._target_", f"can't be loaded: {error.__cause__}") from error
        if not (isinstance(target, type) and issubclass(target, Component)):
            if key == "policy" and is_users:
                is_built = not (given or inspect.isclass(target) or inspect.isroutine(target))
                return target if is_built else sane_jax.Module(target, arguments=given)
            problem = f"must be the class of a task or an algorithm, not {node['_target_']}."
            raise SettingError(f"{key}._target_", problem)
        known = inspect.signature(target).parameters
        hint = " Its settings are its annotated fields, as in mass: float = 1.0." * is_users
        self._check_unread(f"{key}.", given, known, hint)
        for name, parameter in known.items():
            if parameter.default is parameter.empty and given.get(name, MISSING) == MISSING:
                raise SettingError(f"{key}.{name}", "has no default. Give it a value.")
        arguments = {
            name: self.build(f"{key}.{name}") if isinstance(x, dict) and "_target_" in x else x
            for name, x in given.items()
            if name in known
        }
        with self.naming_keys(key):
            return target(**arguments)

    def was_typed(self, key: str) -> bool:
        """Whether the command line sets a key or one under it, directly or through a shorthand."""
        keys = {key, *REFERENCE.findall(str(self._leaves.get(key)))}
        return any(each in keys or each.startswith(f"{key}.") for each in self.typed)

    @contextlib.contextmanager
    def naming_keys(self, *sections: str) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            raise self.as_typed(error, *sections) from None

    def as_typed(self, error: Exception, *sections: str) -> Exception:
        """The error, with what the user types in place of the name of a field of these sections."""
        if not isinstance(error, SettingError):
            return error
        keys = {*self._leaves, *(key.rpartition(".")[0] for key in self._leaves)}
        key = next((f"{s}.{error.key}" for s in sections if f"{s}.{error.key}" in keys), error.key)
        shorthand = REFERENCE.fullmatch(str(self._leaves.get(key)))
        return SettingError(shorthand[1] if shorthand else key, error.problem)

    def _check_unread(
        self, prefix: str, names: Collection[str], known: Collection[str], hint: str = ""
    ) -> None:
        for name in names:
            key = f"{prefix}{name}"
            if name in known or key in self._referenced:
                continue
            # A shorthand such as pole_length is idle once task.pole_length is set directly.
            longhand = [each for each in self._leaves if each.endswith(f".{name}") and each != key]
            if longhand and key not in self.typed:
                continue
            advice = f"Set {longhand[0]} alone." if longhand else suggest(str(name), known)
            raise SettingError(key, f"is read by nothing. {advice}{hint}")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def flatten(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of nested dictionaries, with its dotted key."""
    for name, value in node.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def escaped(value: Any) -> Any:
    """Text that OmegaConf reads as it stands."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def section_of(values: dict[str, Any], name: str) -> dict[str, Any]:
    """One section, with the top-level shorthands that it reads."""
    read = {name, *REFERENCE.findall(str(values.get(name)))}
    return {key: value for key, value in values.items() if key in read}


def user_targets(values: dict[str, Any]) -> list[str]:
    return list(_targets(values).values())


def _targets(values: dict[str, Any]) -> dict[str, str]:
    """What is to be imported from users' code, by its key."""
    return {
        key.removesuffix("._target_"): value
        for key, value in flatten(values)
        if isinstance(value, str)
        and (is_user_target(value) if key.endswith("._target_") else is_weights(key, value))
    }


def is_weights(key: str, value: Any) -> bool:
    """Whether this is init_from=FILE.py:NAME, and no folder."""
    return key == "init_from" and re.search(r"\.py(:\w+)?$", str(value)) is not None


def with_defaults(values: dict[str, Any], code: UserCode) -> dict[str, Any]:
    """With each field of the users' components that a command line can spell."""
    from sane_jax.component import Component

    values = dict(values)
    for key, target in _targets(values).items():
        if isinstance(values.get(key), dict):
            target, found = code.load(target, key)
            is_component = isinstance(found, type) and issubclass(found, Component)
            defaults = {
                field.name: MISSING if field.default is dataclasses.MISSING else field.default
                for field in (dataclasses.fields(found) if is_component else ())
                if field.default_factory is dataclasses.MISSING
            }
            plain = {name: dict(x) if isinstance(x, dict) else x for name, x in defaults.items()}
            plain = {"_target_": None} | {name: x for name, x in plain.items() if _is_plain(x)}
            merged = OmegaConf.merge(plain, values[key], {"_target_": target})
            values[key] = OmegaConf.to_container(merged)
    return values


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict) or type(value) is tuple:
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)
