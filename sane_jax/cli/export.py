"""sane-jax export"""

import functools
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

import sane_jax
from sane_jax.cli.command import Command
from sane_jax.cli.opening import OpeningCommand, champions_in
from sane_jax.errors import SaneJaxError, SettingError, suggest
from sane_jax.storage.files import shown

DEFAULT_NAME = "champion"


def main(typed: Command) -> None:
    command = OpeningCommand(typed)
    command.run("export", functools.partial(_export, command.run_folder, command))


def _export(folder: Path, command: OpeningCommand, config: DictConfig) -> None:
    command.set_up_cpu(folder, config, "format", "seed", "name")

    from sane_jax.exporters import SUFFIXES
    from sane_jax.storage.champions import CHAMPIONS_FILE

    chosen_format = str(config.format)
    if chosen_format not in SUFFIXES:
        raise SettingError(
            "format", f"can't be {chosen_format}. {suggest(chosen_format, SUFFIXES)}"
        )
    name = config.name
    if name is None:
        name = DEFAULT_NAME if config.seed is None else f"{DEFAULT_NAME}_{config.seed}"
    elif not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise SettingError("name", f"must be letters, digits and _, as in my_pole, not {name!r}.")

    if not (folder / CHAMPIONS_FILE).is_file():
        problem = f"must be the folder of one finished job, but {folder} has no {CHAMPIONS_FILE}."
        advice = f" For a sweep, name a job, as in run={folder / '0'}" * (folder / "0").is_dir()
        raise SettingError("run", problem + advice)
    path = folder / f"{name}{SUFFIXES[chosen_format]}"
    with command.users_code(folder, {}):
        champion, reason = _choose(folder, config.seed)
        try:
            interface = sane_jax.export(champion, path)
        except SaneJaxError as error:
            raise SaneJaxError(f"run={config.run}: {error}") from None
    print(f"Wrote the champion of seed {champion.seed} to {shown(path)}")
    for part, words in interface.items():
        print(f"  {part:<12} {words}")
    if reason:
        print(reason)


def _choose(folder: Path, seed: Any) -> tuple["sane_jax.Controller", str]:
    """The champion to export and, if there was a choice to make, how it was made."""
    champions = {champion.seed: champion for champion in champions_in(folder)}
    if seed is not None:
        if type(seed) is not int or seed not in champions:
            seeds = f"from {min(champions)} to {max(champions)}"
            raise SettingError("seed", f"must be one with a champion ({seeds}), not {seed!r}.")
        return champions[seed], ""
    if len(champions) == 1:
        return champions[min(champions)], ""

    result = sane_jax.load_result(folder)
    among = "solved runs" if result.seeks_success and result.solved.any() else "runs"
    return result.champion(result.best_run), (
        f"Of the {among} it has the highest {result.score_name}. It was chosen on the test, so "
        "that figure flatters it. Choose another with seed=N."
    )
