"""Each run's champion, in one file, and as text if its encoding has a language."""

import warnings
from pathlib import Path

from sane_jax import trees
from sane_jax.errors import SaneJaxError
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.files import atomic_write
from sane_jax.storage.policy_record import policy_change, record_policy
from sane_jax.training.controller import Controller
from sane_jax.training.result import Champions

CHAMPIONS_FILE = "champions.safetensors"


def save_champions(champions: Champions, folder: Path) -> None:
    write_archive(folder / CHAMPIONS_FILE, "champions", champions._asdict())
    encoding = champions.encoding
    if champions.interface:
        record_policy(folder, encoding, champions.interface.observation.size)
    if suffix := encoding.text_suffix:
        for index, seed in enumerate(champions.seeds):
            with atomic_write(folder / f"champion_{seed}{suffix}") as file:
                file.write(encoding.describe(trees.take(champions.genomes, index)))


def read_champions(folder: Path) -> Champions:
    path = folder / CHAMPIONS_FILE
    try:
        champions = Champions(**read_archive(path, "champions"))
    except TypeError:
        raise SaneJaxError(f"{path} is damaged: it lacks some of its fields.") from None
    if edit := policy_change(folder):
        warnings.warn(f"{edit}, so its champions no longer act as they did.", stacklevel=1)
    return champions


def load_champions(folder: str | Path) -> list[Controller]:
    """The champions in a run's folder, in order of seed. A run without one is left out."""
    champions = read_champions(Path(folder))
    return list(map(champions.controller, range(len(champions.seeds))))
