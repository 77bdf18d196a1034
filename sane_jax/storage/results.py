"""results.json and history.csv."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sane_jax.errors import SaneJaxError
from sane_jax.storage.champions import CHAMPIONS_FILE, save_champions
from sane_jax.storage.files import FORMAT_VERSION, RESULTS_FILE, atomic_write, write_json
from sane_jax.training.loop import Generation
from sane_jax.training.result import Result

HISTORY_FILE = "history.csv"
RUN_FIELDS = (
    "solved",
    "episodes",
    "generations",
    "best_fitness",
    "test_return",
    "generalization",
    "diversity",
    "nan_episodes",
)
_ROWS_AT_ONCE = 8_192


def save_result(result: Result, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write the champions, the history and, last, results.json."""
    folder = Path(folder)
    if (folder / RESULTS_FILE).exists() and not overwrite:
        raise SaneJaxError(f"{folder} already holds a run. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    save_champions(result, folder)
    _save_history(result, folder / HISTORY_FILE)
    write_json(folder / RESULTS_FILE, summarize_result(result))


def is_saved(result: Result, folder: Path) -> bool:
    """Whether the folder has this very result, whole."""
    try:
        saved = json.loads((folder / RESULTS_FILE).read_bytes())
    except (OSError, ValueError):
        return False
    others = (folder / name for name in (HISTORY_FILE, CHAMPIONS_FILE))
    return saved == summarize_result(result) and all(path.exists() for path in others)


def summarize_result(result: Result) -> dict[str, Any]:
    """The contents of results.json."""
    search = result.experiment.search
    columns = {"seed": result.seeds} | {name: getattr(result, name) for name in RUN_FIELDS}
    return {
        "format_version": FORMAT_VERSION,
        "algorithm": type(search.algorithm).__name__,
        "task": type(search.task).__name__,
        "goal": "robust" if search.robust else "first_success",
        "stop_at_success": bool(search.stop_at_success),
        "max_episodes": int(search.max_episodes),
        "max_steps": int(search.max_steps),
        "device": result.device,
        "path": result.path,
        "seconds": {name: round(value, 4) for name, value in result.seconds._asdict().items()},
        "runs": to_rows(columns),
    }


def to_rows(columns: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    rows = zip(*map(_plain, columns.values()), strict=True)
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


def _cells(column: np.ndarray) -> list[str]:
    """As `_plain`, in text. Printing is the slow part, and most columns repeat themselves."""
    values, places = np.unique(column, return_inverse=True)
    texts = ["" if value is None else repr(value) for value in _plain(values)]
    return np.array(texts, object)[places].tolist()
