"""sane-jax train"""

import functools
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.command import Command, typed_overrides
from sane_jax.cli.folders import hint_to_resume, output_folder
from sane_jax.cli.jobs import PlannedJob
from sane_jax.cli.opening import OpeningCommand
from sane_jax.cli.saved import Values, job_settings, read_settings
from sane_jax.cli.settings import escaped, is_weights
from sane_jax.cli.sweeps.record import SweepRecord, reopened
from sane_jax.cli.sweeps.sweep import sweeping
from sane_jax.cli.user_code import UserCode
from sane_jax.errors import SettingError
from sane_jax.storage.files import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    RESULTS_FILE,
    SWEEP_FILE,
    check_unused,
)


def main(command: Command) -> None:
    resume, init_from = command.folder("resume"), command.folder("init_from")
    if resume and init_from:
        raise SettingError("init_from", "starts a new run, and resume goes on with one. Give one.")
    if resume and (resume / SWEEP_FILE).exists():
        with reopened(resume.absolute(), command) as (record, replay, saved):
            replay.run("config", _train, saved, functools.partial(sweeping, record))
        return
    saved = None
    if resume:
        command = OpeningCommand(command)
        saved = _to_resume(resume, command)
    elif init_from and not (is_weights("init_from", init_from) or _is_from_python(init_from)):
        saved = read_settings(init_from, "init_from", command.trusts)
    record = SweepRecord(
        command.arguments, str(Path.cwd()), OmegaConf.to_yaml(saved) if saved else None
    )
    command.run("config", _train, saved, functools.partial(sweeping, record))


def _is_from_python(folder: Path) -> bool:
    """Whether it holds a run, but no config whose settings a new run could inherit."""
    holds_run = any((folder / name).exists() for name in (RESULTS_FILE, CHECKPOINT_FILE))
    return holds_run and not (folder / CONFIG_FILE).exists()


def _to_resume(folder: Path, command: OpeningCommand) -> Values:
    saved = command.saved_settings(folder, "resume")
    advice = f"To start new runs from its population, use init_from={folder}"
    if command.flags.multirun:
        raise SettingError("resume", f"names one run, which -m can't sweep over. {advice}")
    if (command.folder("hydra.run.dir") or folder).resolve() != folder.resolve():
        raise SettingError("hydra.run.dir", f"can't change: resume writes into {folder}. {advice}")
    return saved | {"hydra": {"run": {"dir": escaped(str(folder))}}}


def _train(config: DictConfig) -> None:
    started_in, overrides = Path(HydraConfig.get().runtime.cwd), typed_overrides()
    with output_folder() as folder:
        if resume := config.get("resume"):
            folder = started_in / Path(resume).expanduser()
        else:
            check_unused("hydra.run.dir", folder)
        settings = job_settings(config, overrides, started_in)
        with hint_to_resume(folder):
            PlannedJob(settings, folder, overrides, {}, bool(resume)).train(UserCode())
