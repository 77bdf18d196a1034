"""Tables and curves that compare sets of runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sane_jax.report import statistics
from sane_jax.report.curves import MOST_CURVES, Curves, curves_of
from sane_jax.report.page import Page
from sane_jax.report.plots import band, legend_below, log_scale, new_figure, plain_text
from sane_jax.training.result import Result

_WIDE_RANGE = 100  # fitness that spans such a ratio is drawn on a logarithmic scale

Labelled = tuple[str, Result]


def comparison_table(page: Page, name: str, groups: Sequence[Labelled]) -> None:
    any_failed = any(runs.stops_at_success and not runs.solved.all() for _, runs in groups)
    rows = _without_empty_columns([_summary(*group, any_failed) for group in groups])
    caption = "Brackets hold 95% intervals across runs." if _most_runs(groups) > 1 else ""
    if any_failed:
        caption += (
            " The mean covers solved runs alone, so it flatters a row with failures. The median"
            " counts an unsolved run as slower than all others. Episodes per success includes"
            " all that unsolved runs spent."
        )
    page.table(name, rows, caption)


def _summary(label: str, runs: Result, any_failed: bool) -> dict[str, Any]:
    solved, racing = int(runs.solved.sum()), runs.stops_at_success
    median = statistics.median_with_unsolved(runs.episodes, runs.solved)
    return {
        "": label,
        "Runs": len(runs.seeds),
        "Solved": solved if runs.can_succeed else None,
        "Mean episodes": statistics.bootstrap_interval(runs.episodes_to_success),
        "Median": median if racing else None,
        "Episodes per success": runs.episodes.sum() / solved
        if racing and solved and any_failed
        else None,
        "Episodes spent": None if racing and solved else runs.episodes.mean(),
        "Test fitness": statistics.bootstrap_interval(_own_fitness(runs)),
        "Test return": statistics.bootstrap_interval(runs.test_return),
        "Generalization, %": statistics.bootstrap_interval(100 * runs.generalization),
        "Diversity": statistics.Sample.of(runs.diversity).mean,
    }


def table_of_runs(page: Page, name: str, runs: Result) -> None:
    columns = {
        "Seed": map(str, runs.seeds),
        "Solved": np.where(runs.solved, "yes", "no")
        if runs.can_succeed
        else [None] * len(runs.seeds),
        "Episodes": runs.episodes,
        "Generations": runs.generations,
        "Best fitness": runs.best_fitness,
        "Test fitness": _own_fitness(runs),
        "Test return": runs.test_return,
        "Generalization, %": 100 * runs.generalization,
        "Diversity": runs.diversity,
        **{f"Mean {name}": means for name, means in runs.metrics.items()},
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    page.table(name, _without_empty_columns(rows))


def _most_runs(groups: Sequence[Labelled]) -> int:
    return max(len(runs.seeds) for _, runs in groups)


def _own_fitness(runs: Result) -> np.ndarray:
    """The test fitness, or NaN if it only repeats the return."""
    repeats = np.allclose(runs.test_fitness, runs.test_return, 1e-6, 0, equal_nan=True)
    return np.where(repeats, np.nan, runs.test_fitness)


def _without_empty_columns(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def is_known(cell: Any) -> bool:
        value = cell.value if isinstance(cell, statistics.Estimate) else cell
        return isinstance(value, str) or (value is not None and not np.isnan(value))

    kept = [column for column in rows[0] if any(is_known(row[column]) for row in rows)]
    return [{column: row[column] for column in kept} for row in rows]


def learning_curves(page: Page, name: str, groups: Sequence[Labelled]) -> None:
    """Fitness, the share of runs solved, and diversity, leaving out those that don't apply."""
    panels = {
        "Best fitness so far": "best_so_far",
        "Mean fitness": "mean_fitness",
        "Share of runs solved": None,
        "Diversity of the population": "diversity",
    }
    several = _most_runs(groups) > 1
    racing = all(runs.stops_at_success for _, runs in groups)
    if not (racing and several):
        del panels["Share of runs solved"]
    curves = [(label, curves_of(runs)) for label, runs in groups]
    if not any(np.isfinite(each.diversity).any() for _, each in curves):
        del panels["Diversity of the population"]

    rows = 2 if len(panels) == 4 else 1
    figure, _ = new_figure(len(panels) // rows, rows=rows, height=3.2 * rows)
    for axes, (title, field) in zip(figure.axes, panels.items(), strict=True):
        if field is None:
            draw_share_solved(axes, groups)
        else:
            _draw_curves(axes, curves, field)
        axes.set(title=title, xlabel="Episodes")
        if racing and max(runs.episodes.max() for _, runs in groups) > 10 * axes.dataLim.x0 > 0:
            log_scale(axes.xaxis)
    if len(groups) > 1:
        legend_below(figure)

    caption = "Lines are medians across runs, and bands hold the middle half." if several else ""
    if several and racing:
        caption += " A run that has ended keeps its last value."
    if _most_runs(groups) > MOST_CURVES:
        caption += f" Fitness and diversity are those of the first {MOST_CURVES:,} runs."
    page.figure(name, figure, caption)


def _draw_curves(axes: Axes, curves: Sequence[tuple[str, Curves]], field: str) -> None:
    for label, each in curves:
        episodes, values = each.episodes, getattr(each, field)
        band(axes, episodes, values, label, marker="o" if len(episodes) < 8 else None)
    if field == "diversity":
        axes.set_ylim(0, 1.1 * max(axes.dataLim.y1, 1e-3))
    elif axes.dataLim.y1 > _WIDE_RANGE * axes.dataLim.y0 > 0:
        log_scale(axes.yaxis)


def draw_share_solved(axes: Axes, groups: Sequence[Labelled]) -> None:
    end = max(runs.episodes.max() for _, runs in groups)
    for label, runs in groups:
        times = np.sort(runs.episodes[runs.solved])
        last = end if runs.solved.all() else runs.episodes.max()
        episodes = np.concatenate([[max(runs.episodes.min(), 1)], times, [last]])
        shares = np.minimum(np.arange(len(episodes)), len(times)) / len(runs.seeds)
        axes.step(episodes, shares, where="post", label=plain_text(label))
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
