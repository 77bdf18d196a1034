"""Each run's champion, in one file, and as text if its encoding has a language."""

from pathlib import Path
from typing import Any

import numpy as np

from sane_jax import trees
from sane_jax.protocols.algorithm import Genomes
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.files import atomic_write
from sane_jax.training.controller import Controller
from sane_jax.training.result import Result

CHAMPIONS_FILE = "champions.safetensors"


def save_champions(result: Result, folder: Path) -> None:
    kept = result.has_champion
    contents = {
        "encoding": result.experiment.search.encoding,
        "genomes": trees.take(result.state.champion, kept),
        "seeds": result.seeds[kept],
        "episode_keys": result.state.champion_episode[kept],
    }
    write_archive(folder / CHAMPIONS_FILE, "champions", contents)
    _save_as_text(folder, **contents)


def _save_as_text(
    folder: Path, encoding: Any, genomes: Genomes, seeds: np.ndarray, **_: Any
) -> None:
    """An encoding with a `text_suffix` has what its `describe` gives saved under that suffix."""
    if suffix := getattr(encoding, "text_suffix", None):
        for index, seed in enumerate(seeds):
            with atomic_write(folder / f"champion_{seed}{suffix}") as file:
                file.write(encoding.describe(trees.take(genomes, index)))


def load_champions(folder: str | Path) -> list[Controller]:
    """The champions in a run's folder, in order of seed. A run without one is left out."""
    contents = read_archive(Path(folder) / CHAMPIONS_FILE, "champions")
    return [
        Controller(contents["encoding"], trees.take(contents["genomes"], index), int(seed))
        for index, seed in enumerate(contents["seeds"])
    ]
