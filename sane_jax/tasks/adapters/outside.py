"""What the tasks that wrap other people's code have in common."""

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType

from jaxtyping import Array, Bool

from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.protocols.task import Episode, Task


class TargetTask(Task):
    """A task whose only notion of success is a return that the user names."""

    #: An episode with at least this return is a success, and a run with this mean is solved.
    target: float | None = None

    @property
    def target_return(self) -> float | None:  # type: ignore[override]
        return self.target

    def succeeded(self, episode: Episode) -> Bool[Array, ""] | None:
        target = self.target_return
        return None if target is None else episode.total_reward >= target


def import_extra(module: str) -> ModuleType:
    extra = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"Install it with: pip install 'sane-jax[{extra}]'"
        raise SaneJaxError(f"This task needs {extra} ({error}). {advice}") from error


@contextlib.contextmanager
def blaming_options(name: str) -> Iterator[None]:
    """Explain an environment's refusal of its constructor's arguments."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise SettingError("options", f"don't suit {name}: {error}") from error


def check_mapping(key: str, value: object) -> None:
    if not isinstance(value, dict):
        raise SettingError(key, f"must map names to values, not {value!r}.")
