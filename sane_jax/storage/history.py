"""A long history is moved out of memory in numbered segments, each of which is written once."""

import itertools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from sane_jax import trees
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.files import make_subfolder
from sane_jax.training.progress import History, in_order
from sane_jax.training.run import Generation

SEGMENTS_FOLDER = "history"
SEGMENT_ROWS = 16_384
_ROWS_SORTED_AT_ONCE = 65_536
_MOST_PASSES = 32


def to_columns(history: History) -> dict[str, Any]:
    return {"run": history.run} | history.generations._asdict()


def from_columns(columns: dict[str, Any]) -> History:
    return History(columns["run"], Generation(*(columns[name] for name in Generation._fields)))


def write_segment(folder: Path, number: int, history: History) -> None:
    path = _segment_path(folder, number)
    make_subfolder(path.parent)
    write_archive(path, "history", to_columns(history))


def read_segments(folder: Path, count: int) -> Iterator[History]:
    for number in range(count):
        yield from_columns(read_archive(_segment_path(folder, number), "history"))


def add_checksum(checksum: int, segment: History) -> int:
    """Ties segments to their checkpoint, and to their order."""
    for column in to_columns(segment).values():
        checksum = zlib.crc32(column.tobytes(), checksum)
    return checksum


def sorted_parts(
    read_chunks: Callable[[], Iterator[History]], generations: Int[np.ndarray, " runs"]
) -> Iterator[History]:
    """Sort by run and generation in a few passes, each of which keeps only its share of rows."""
    ends = np.cumsum(generations, dtype=np.int64)
    starts, total = ends - generations, int(ends[-1])

    def between(chunk: History, first: int, last: int) -> History:
        place = starts[chunk.run] + chunk.generations.generation - 1
        return trees.take(chunk, (first <= place) & (place < last))

    passes = min(1 + total // _ROWS_SORTED_AT_ONCE, _MOST_PASSES)
    for first, last in itertools.pairwise(total * part // passes for part in range(passes + 1)):
        yield in_order(between(chunk, first, last) for chunk in read_chunks())


def _segment_path(folder: Path, number: int) -> Path:
    return folder / SEGMENTS_FOLDER / f"{number:06}.safetensors"
