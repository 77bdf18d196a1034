"""How a sweep ends: a ranked table, one CSV of all jobs, and the errors of those that failed."""

import contextlib
import csv
import json
import math
import sys
import traceback
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sane_jax
from sane_jax.cli.folders import resume_command
from sane_jax.cli.jobs import PlannedJob
from sane_jax.errors import SaneJaxError
from sane_jax.failures import describe_failure
from sane_jax.storage.files import PROVENANCE_FILE, atomic_write, csv_cell, shown

if TYPE_CHECKING:
    from sane_jax.training.result import Result

TABLE_FILE = "sweep.csv"
ERRORS_FILE = "errors.txt"
ROWS_SHOWN = 20
_SHOWN_AS = {
    "mean_episodes": "{:,.0f}",
    "test_fitness": "{:,.6g}",
    "test_return": "{:,.6g}",
    "generalization": "{:.2f}",
}

Errors = Mapping[int | None, Exception]  # by job, or the launcher's own


class Started(NamedTuple):
    folder: Path
    overrides: Sequence[str]


def started_jobs(folder: Path) -> dict[int, Started]:
    jobs = {}
    for path in folder.rglob(PROVENANCE_FILE):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            notes = json.loads(path.read_bytes())
            if folder / notes["subdir"] == path.parent:
                jobs[notes["job"]] = Started(path.parent, notes["overrides"])
    return jobs


def conclude(folder: Path, grid: Mapping[int, PlannedJob], errors: Errors, objective: str) -> None:
    """Raises SaneJaxError, after the table, if any job failed."""
    from sane_jax.training.ranking import describe_ranking

    planned = {number: Started(job.folder, job.overrides) for number, job in grid.items()}
    jobs = dict(sorted((planned or started_jobs(folder)).items()))
    results = {
        number: None if number in errors else _read_results(job.folder)
        for number, job in jobs.items()
    }
    swept = _swept_values(jobs)
    rows: list[dict[str, Any]] = [
        {"rank": None, "job": number, "folder": str(job.folder.relative_to(folder))}
        | {"status": _status(number in errors, results[number])}
        | {key: values[number] for key, values in swept.items()}
        | _figures(results[number], objective)
        | {"error": _brief(errors[number]) if number in errors else None}
        for number, job in jobs.items()
    ]
    ranked = sorted((row for row in rows if row["status"] == "finished"), key=lambda r: r["cost"])
    for rank, row in enumerate(ranked, 1):
        row["rank"] = rank
    if ranked:
        rules = {describe_ranking(each, objective) for each in results.values() if each}
        _print_table(ranked, list(swept), " or ".join(sorted(rules)))
    _print_errors(folder, errors, jobs)
    if rows:
        with atomic_write(folder / TABLE_FILE) as file:
            cells = [row.values() for row in ranked + [r for r in rows if r["rank"] is None]]
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows(map(csv_cell, line) for line in (rows[0], *cells))
        print(f"All {len(rows):,} jobs are in {shown(folder / TABLE_FILE)}")
    if errors:
        raise SaneJaxError(
            f"{len(rows) - len(ranked):,} of {len(rows):,} jobs did not finish. "
            f"To try them again: {resume_command(folder)}"
        )


def _read_results(folder: Path) -> "Result | None":
    try:
        return sane_jax.load_result(folder)
    except (OSError, SaneJaxError):
        return None


def _status(failed: bool, results: Any) -> str:
    return "failed" if failed else "finished" if results else "unfinished"


def _swept_values(jobs: Mapping[int, Started]) -> dict[str, dict[int, str | None]]:
    """For each key whose override differs between jobs, each job's value as it was typed."""
    typed: dict[str, dict[int, str | None]] = defaultdict(lambda: dict.fromkeys(jobs))
    for number, job in jobs.items():
        for override in job.overrides:
            key, _, value = override.partition("=")
            typed[key.lstrip("+")][number] = value.replace("\\:", ":")
    return {key: values for key, values in typed.items() if len(set(values.values())) > 1}


def _figures(result: "Result | None", objective: str) -> dict[str, Any]:
    from sane_jax.cli.summary import finite_mean
    from sane_jax.training.ranking import cost

    def mean(values: Any) -> float | None:
        value = finite_mean(values)
        return None if math.isnan(value) else float(f"{value:.12g}")

    return {
        "run_count": result and len(result.seeds),
        "solved": int(result.solved.sum()) if result and result.can_succeed else None,
        "mean_episodes": result and mean(result.episodes[result.solved]),
        "test_fitness": result and mean(result.test_fitness),
        "test_return": result and mean(result.test_return),
        "generalization": result and mean(result.generalization),
        "cost": result and cost(result, objective),
    }


def _print_table(ranked: list[dict[str, Any]], swept: list[str], rule: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    figures = [name for name in _SHOWN_AS if any(row[name] is not None for row in ranked)]
    if all(row["test_fitness"] == row["test_return"] for row in ranked):
        figures = [name for name in figures if name != "test_fitness"]
    can_succeed = "generalization" in figures
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in ("rank", "job", *swept, *["solved"] * can_succeed, *figures):
        table.add_column(Text(name), justify="right", overflow="fold")
    for row in ranked[:ROWS_SHOWN]:
        cells = [str(row[name]) for name in ("rank", "job", *swept)]
        solved = "" if row["solved"] is None else f"{row['solved']:,}/{row['run_count']:,}"
        cells += [solved] * can_succeed
        cells += ["" if row[n] is None else _SHOWN_AS[n].format(row[n]) for n in figures]
        table.add_row(*map(Text, cells))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
    more = f" These are the best {ROWS_SHOWN}." if len(ranked) > ROWS_SHOWN else ""
    print(f"Ranked by {rule}.{more}")


def _print_errors(folder: Path, errors: Errors, jobs: Mapping[int, Started]) -> None:
    numbers = defaultdict(list)
    for number in filter(errors.__contains__, jobs):
        numbers[_brief(errors[number])].append(number)
    lines = [f"The launcher failed: {_brief(errors[None])}"] if None in errors else []
    for message, (first, *others) in numbers.items():
        also = f" and {len(others):,} more" if others else ""
        lines.append(f"Job {first} ({' '.join(jobs[first].overrides)}){also} failed: {message}")
    for line in lines[:ROWS_SHOWN]:
        print(line, file=sys.stderr)

    unexpected = {e: e for e in errors.values() if not isinstance(e, SaneJaxError | OSError)}
    (folder / ERRORS_FILE).unlink(missing_ok=True)
    if unexpected:
        with atomic_write(folder / ERRORS_FILE) as file:
            file.write("\n".join("".join(traceback.format_exception(e)) for e in unexpected))
        print(f"The details are in {shown(folder / ERRORS_FILE)}", file=sys.stderr)


def _brief(error: Exception) -> str:
    return str(error) if isinstance(error, SaneJaxError) else describe_failure(error)
