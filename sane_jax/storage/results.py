"""results.json and history.csv."""

import functools
import io
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sane_jax.errors import SaneJaxError
from sane_jax.storage import migrations
from sane_jax.storage.champions import CHAMPIONS_FILE, read_champions, save_champions
from sane_jax.storage.files import (
    FORMAT_VERSION,
    RESULTS_FILE,
    atomic_write,
    check_version,
    write_json,
)
from sane_jax.training.progress import History, Seconds
from sane_jax.training.result import Result
from sane_jax.training.run import Generation

HISTORY_FILE = "history.csv"
RUN_FIELDS = {
    "solved": bool,
    "episodes": np.int64,
    "generations": np.int64,
    "best_fitness": float,
    "test_fitness": float,
    "test_return": float,
    "generalization": float,
    "diversity": float,
    "nan_episodes": np.int64,
    "test_nan_episodes": np.int64,
}
#: The settings that results.json also has as fields of its own.
_HEADLINE = {"algorithm": "algo"} | {
    key: key for key in ("task", "goal", "stop_at_success", "max_episodes", "max_steps")
}
_ROWS_AT_ONCE = 8_192
_BYTES_AT_ONCE = 2**22


def save_result(result: Result, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write the champions, the history and, last, results.json."""
    folder = Path(folder)
    if (folder / RESULTS_FILE).exists() and not overwrite:
        raise SaneJaxError(f"{folder} already holds a run. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    save_champions(result.champions, folder)
    _save_history(result, folder / HISTORY_FILE)
    write_json(folder / RESULTS_FILE, _as_json(result))


def load_result(folder: str | Path) -> Result:
    """The result in a run's folder. Its champions and history are read when they are used."""
    folder = Path(folder).expanduser()
    path = folder / RESULTS_FILE
    try:
        saved = json.loads(path.read_bytes())
        if check_version(path, saved["format_version"]) == 1:
            saved = migrations.upgrade_file("results", saved)
        runs = saved["runs"]
        seeds = np.array([run["seed"] for run in runs], np.int64)
        return Result(
            settings=saved["settings"] | {key: saved[name] for name, key in _HEADLINE.items()},
            seeds=seeds,
            **{name: np.array([run[name] for run in runs], x) for name, x in RUN_FIELDS.items()},
            metrics={
                name: np.array([run["metrics"][name] for run in runs], float)
                for name in runs[0]["metrics"]
            },
            device=saved["device"],
            path=saved["path"],
            seconds=Seconds(**saved["seconds"]),
            history_parts=functools.partial(_read_history, folder / HISTORY_FILE, seeds),
            origin=functools.partial(read_champions, folder),
        )
    except (FileNotFoundError, NotADirectoryError):
        raise SaneJaxError(f"{folder} holds no finished run: it has no {RESULTS_FILE}.") from None
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise SaneJaxError(f"{path} is damaged: {error}") from None


def is_saved(result: Result, folder: Path) -> bool:
    """Whether the folder has this very result, whole."""
    try:
        saved = json.loads((folder / RESULTS_FILE).read_bytes())
    except (OSError, ValueError):
        return False
    others = (folder / name for name in (HISTORY_FILE, CHAMPIONS_FILE))
    return saved == _as_json(result) and all(path.exists() for path in others)


def _as_json(result: Result) -> dict[str, Any]:
    columns = {"seed": result.seeds} | {name: getattr(result, name) for name in RUN_FIELDS}
    return {
        "format_version": FORMAT_VERSION,
        **{name: result.settings[key] for name, key in _HEADLINE.items()},
        "device": result.device,
        "path": result.path,
        "seconds": {name: round(value, 4) for name, value in result.seconds._asdict().items()},
        "settings": dict(result.settings),
        "runs": to_rows(columns | {"metrics": result.metrics}),
    }


def to_rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A column is an array, or a mapping of such, as the metrics are."""
    count = len(jax.tree.leaves(columns)[0])

    def cells(column: Any) -> list[Any]:
        if not isinstance(column, Mapping):
            return _plain(column)
        return to_rows(column) if column else [{}] * count

    rows = zip(*map(cells, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _plain(column: np.ndarray) -> list[Any]:
    """Python numbers with no more digits than the array holds, and None for what isn't finite."""
    if column.dtype.kind != "f":
        return column.tolist()
    numbers = column.astype(str).astype(float) if column.dtype == np.float32 else column
    return [
        (int(x) if x.is_integer() and abs(x) < 2**53 else x) if math.isfinite(x) else None
        for x in numbers.tolist()
    ]


def _save_history(result: Result, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(",".join(("seed", *Generation._fields)) + "\n")
        for run, generations in result.history_parts():
            columns: list[Any] = [result.seeds[run], *generations]
            for first in range(0, len(run), _ROWS_AT_ONCE):
                cells = (_cells(column[first : first + _ROWS_AT_ONCE]) for column in columns)
                file.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def _read_history(path: Path, seeds: np.ndarray) -> Iterator[History]:
    try:
        with path.open(encoding="utf-8") as file:
            titles = file.readline().strip().split(",")
            wanted = [titles.index(name) for name in ("seed", *Generation._fields)]
            while text := "".join(file.readlines(_BYTES_AT_ONCE)):
                # Twice, since neighbouring empty cells share a comma.
                text = text.replace(",,", ",nan,").replace(",,", ",nan,").replace(",\n", ",nan\n")
                columns = np.loadtxt(io.StringIO(text), delimiter=",", usecols=wanted, ndmin=2).T
                seed, *counts = columns[:3].astype(np.int64)
                yield History(np.searchsorted(seeds, seed), Generation(*counts, *columns[3:]))
    except ValueError as error:
        raise SaneJaxError(f"{path} is damaged: {error}") from None


def _cells(column: np.ndarray) -> list[str]:
    """As `_plain`, in text. Printing is the slow part, and most columns repeat themselves."""
    values, places = np.unique(column, return_inverse=True)
    texts = ["" if value is None else repr(value) for value in _plain(values)]
    return np.array(texts, object)[places].tolist()
