"""A sweep's folder, from claiming it to the closing table, under any sweeper and launcher."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli import main, resume
from sane_jax.cli.folders import hint_to_resume
from sane_jax.cli.runtime import set_up_jax
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage import files

if TYPE_CHECKING:
    from sane_jax.cli.jobs import Job


@dataclasses.dataclass
class Sweep:
    folder: Path
    resumed: bool
    objective: str
    writes: bool  # false in all but the first process of a multi-host sweep
    #: Known only under the checking sweeper.
    jobs: "list[Job]" = dataclasses.field(default_factory=list)
    errors: dict[int, Exception] = dataclasses.field(default_factory=dict)
    launcher_errors: list[Exception] = dataclasses.field(default_factory=list)


_under_way: list[Sweep] = []


def current_sweep() -> Sweep:
    if not _under_way:
        raise SettingError("hydra/sweeper", "can be checked only for train, with its callback.")
    return _under_way[-1]


class SweepFolder(Callback):
    """Runs before the sweeper writes anything."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        # Hydra turns a callback's errors into warnings, but lets it exit.
        with main.short_errors():
            folder = Path(str(config.hydra.sweep.dir)).absolute()
            if "resume" in config and "algo" in config:
                main.UNTIL_EXIT.enter_context(_training_sweep(config, folder))
            else:
                _check_unused(folder)


@contextlib.contextmanager
def _training_sweep(config: DictConfig, folder: Path) -> Iterator[None]:
    from sane_jax.cli.sweeps.table import conclude, started_jobs

    changes = config.hydra.sweep.get("resumed")
    objective = (changes or {}).get("objective", config.objective)
    sweep = Sweep(folder, changes is not None, objective, _is_first_process(config))
    _under_way[:] = [sweep]
    if not sweep.writes:
        yield
        return
    if not sweep.resumed:
        _check_unused(folder)
    with files.locked(folder), hint_to_resume(folder):
        if not sweep.resumed:
            _check_unused(folder)
        path = folder / files.SWEEP_FILE
        earlier = json.loads(path.read_bytes()) if sweep.resumed else None
        files.write_json(path, resume.COMMAND)
        try:
            yield
        except Exception:
            if earlier and not sweep.jobs:
                files.write_json(path, earlier)  # the changes were refused
            elif started_jobs(folder):
                with contextlib.suppress(SaneJaxError):
                    conclude(sweep)
            else:
                _release(folder)
            raise
        conclude(sweep)


def runs_here(config: DictConfig) -> bool:
    return "submitit" not in config.hydra.launcher._target_


def _is_first_process(config: DictConfig) -> bool:
    if OmegaConf.select(config, "distributed.coordinator") is None or not runs_here(config):
        return True
    set_up_jax(config.device, config.compilation_cache, config.distributed)
    import jax

    return jax.process_index() == 0


def _check_unused(folder: Path) -> None:
    if kind := files.earlier_work(folder):
        shown = files.shown(folder)
        advice = f"Choose another, or go on with train resume={shown}"
        raise SettingError("hydra.sweep.dir", f"already holds a {kind}: {shown}. {advice}")


def _release(folder: Path) -> None:
    """Leave no trace of a sweep that was refused, so that the mended command can use the folder."""
    with contextlib.suppress(OSError):
        for name in (files.SWEEP_FILE, files.HYDRA_SWEEP_FILE, files.LOCK_FILE):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
