"""Importing FILE.py:NAME and package.module:NAME."""

import contextlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from sane_jax.cli import trust
from sane_jax.cli.registries import Registrations
from sane_jax.errors import SettingError, suggest
from sane_jax.failures import describe_failure


def is_user_target(target: str) -> bool:
    return ":" in target or target.endswith(".py")


def split_target(target: str) -> tuple[str, str]:
    """The file or module, and the name in it, if there is one."""
    return (target, "") if target.endswith(".py") else target.rpartition(":")[::2]


class UserCode:
    """Users' files, each imported once.

    A file may import its neighbours, as a script would. Python keeps one module of each name, and
    v1/physics.py is not v2/physics.py. So a folder's modules are in `sys.modules` only while the
    code of that folder is running.
    """

    def __init__(self) -> None:
        self._modules: dict[Path, dict[str, ModuleType]] = {}
        self._paths: dict[Path, list[str]] = {}  # the folder, and what its code added to sys.path
        self._registrations = Registrations()

    def load(self, target: str, key: str) -> tuple[str, Any]:
        """What a target stands for, and its name. A file with one task needs no name."""
        from sane_jax.protocols.task import Task

        source, name = split_target(target)
        if source.endswith(".py") and not Path(source).expanduser().is_file():
            advice = f"Say where it is now, as in {key}=FILE.py."
            raise SettingError(key, f"names the file {source}, which does not exist. {advice}")
        try:
            with self.running([target]):
                module = _import(source)
        except Exception as error:
            raise SettingError(key, f"can't load {source}: {describe_failure(error)}") from error
        found = {label: x for label, x in vars(module).items() if not inspect.ismodule(x)}
        if key == "task":
            found = {label: x for label, x in found.items() if isinstance(x, type)}
            found = {label: x for label, x in found.items() if issubclass(x, Task)}
        own = [n for n, x in found.items() if getattr(x, "__module__", "") == module.__name__]
        name = name or (own[0] if len(own) == 1 else "")
        if name not in found:
            wanted = "a subclass of sane_jax.Task" if key == "task" else "something"
            advice = suggest(name, own) if own else "It defines none."
            raise SettingError(key, f"must name {wanted} in {source}. {advice}")
        if inspect.isabstract(found[name]):
            missing = " and ".join(sorted(found[name].__abstractmethods__))
            raise SettingError(key, f"names {name}, which has no {missing} method.")
        return f"{source}:{name}", found[name]

    @contextlib.contextmanager
    def running(self, targets: Iterable[str]) -> Iterator[None]:
        sources = (split_target(target)[0] for target in targets)
        files = [Path(each).expanduser().resolve() for each in sources if each.endswith(".py")]
        with contextlib.ExitStack() as stack:
            for folder in dict.fromkeys(file.parent for file in files):
                own = [file for file in files if file.parent == folder]
                modules = self._modules.setdefault(folder, {})
                stack.enter_context(self._registrations.of(folder, own, modules))
                stack.enter_context(self._in(folder, own))
            yield

    @contextlib.contextmanager
    def _in(self, folder: Path, files: list[Path]) -> Iterator[None]:
        modules, path = self._modules[folder], list(sys.path)
        count, before = len(modules), dict(sys.modules)
        sys.modules.update(modules)
        sys.path += self._paths.get(folder, [str(folder)])
        try:
            yield
        finally:
            # An installed library may extend sys.path as it is imported, and that must last.
            added = [each for each in sys.path if each not in path and "-packages" not in each]
            self._paths[folder] = list(dict.fromkeys([str(folder), *added]))
            roots = {Path(each).resolve() for each in self._paths[folder]}
            new = sys.modules.keys() - before.keys()
            own = {name for name in new if "." not in name and _folder(sys.modules[name]) in roots}
            modules |= {name: sys.modules.pop(name) for name in new if name.split(".")[0] in own}
            sys.modules.update({name: before[name] for name in modules.keys() & before.keys()})
            sys.path[:] = [each for each in sys.path if each in path or "-packages" in each]
            for file in files if len(modules) > count else ():
                trust.remember_file(file, {name.split(".")[0] for name in modules})


def _folder(module: Any) -> Path | None:
    """Where a top-level module or package was found."""
    spec = vars(module).get("__spec__") if inspect.ismodule(module) else None
    places = spec and list(spec.submodule_search_locations or [spec.origin])
    return (
        Path(places[0]).parent.resolve() if places and places[0] and os.sep in places[0] else None
    )


def _import(source: str) -> ModuleType:
    if not source.endswith(".py"):
        return importlib.import_module(source)
    # It goes by its own name, which saved champions use, unless that would displace a module.
    path = Path(source).expanduser().resolve()
    found = path.stem.isidentifier() and importlib.util.find_spec(path.stem)
    is_free = found and found.origin == str(path)
    name = path.stem if is_free else f"user_code_{path.stem.replace('.', '_')}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
