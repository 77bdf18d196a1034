"""Tables and curves that compare sets of runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sane_jax.report import statistics
from sane_jax.report.page import Page
from sane_jax.report.plots import band, legend_below, log_scale, new_figure, plain_text
from sane_jax.report.runs import MOST_CURVES, Runs

_WIDE_RANGE = 100  # fitness that spans such a ratio is drawn on a logarithmic scale


def comparison_table(page: Page, name: str, groups: Sequence[Runs]) -> None:
    any_failed = any(runs.stops_at_success and not runs.solved.all() for runs in groups)
    rows = _without_empty_columns([_summary(runs, any_failed) for runs in groups])
    caption = "Brackets hold 95% intervals across runs." if max(map(len, groups)) > 1 else ""
    if any_failed:
        caption += (
            " The mean covers solved runs alone, so it flatters a row with failures. The median"
            " counts an unsolved run as slower than all others. Episodes per success includes"
            " all that unsolved runs spent."
        )
    page.table(name, rows, caption)


def _summary(runs: Runs, any_failed: bool) -> dict[str, Any]:
    solved, racing = int(runs.solved.sum()), runs.stops_at_success
    median = statistics.median_with_unsolved(runs.episodes, runs.solved)
    return {
        "": runs.label,
        "Runs": len(runs),
        "Solved": solved if runs.can_succeed else None,
        "Mean episodes": statistics.bootstrap_interval(runs.episodes_to_success),
        "Median": median if racing else None,
        "Episodes per success": runs.episodes.sum() / solved
        if racing and solved and any_failed
        else None,
        "Episodes spent": None if racing and solved else runs.episodes.mean(),
        "Test return": statistics.bootstrap_interval(runs.test_return),
        "Generalization, %": statistics.bootstrap_interval(100 * runs.generalization),
        "Diversity": statistics.Sample.of(runs.diversity).mean,
    }


def table_of_runs(page: Page, name: str, runs: Runs) -> None:
    columns = {
        "Seed": map(str, runs.seeds),
        "Solved": np.where(runs.solved, "yes", "no") if runs.can_succeed else [None] * len(runs),
        "Episodes": runs.episodes,
        "Generations": runs.generations,
        "Best fitness": runs.best_fitness,
        "Test return": runs.test_return,
        "Generalization, %": 100 * runs.generalization,
        "Diversity": runs.diversity,
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    page.table(name, _without_empty_columns(rows))


def _without_empty_columns(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def is_known(cell: Any) -> bool:
        value = cell.value if isinstance(cell, statistics.Estimate) else cell
        return isinstance(value, str) or (value is not None and not np.isnan(value))

    kept = [column for column in rows[0] if any(is_known(row[column]) for row in rows)]
    return [{column: row[column] for column in kept} for row in rows]


def learning_curves(page: Page, name: str, groups: Sequence[Runs]) -> None:
    """Fitness, the share of runs solved, and diversity, leaving out those that don't apply."""
    panels = {
        "Best fitness so far": "best_so_far",
        "Mean fitness": "mean_fitness",
        "Share of runs solved": None,
        "Diversity of the population": "diversity",
    }
    several = max(map(len, groups)) > 1
    racing = all(runs.stops_at_success for runs in groups)
    if not (racing and several):
        del panels["Share of runs solved"]
    if not any(np.isfinite(runs.curves.diversity).any() for runs in groups):
        del panels["Diversity of the population"]

    rows = 2 if len(panels) == 4 else 1
    figure, _ = new_figure(len(panels) // rows, rows=rows, height=3.2 * rows)
    for axes, (title, field) in zip(figure.axes, panels.items(), strict=True):
        if field is None:
            draw_share_solved(axes, groups)
        else:
            _draw_curves(axes, groups, field)
        axes.set(title=title, xlabel="Episodes")
        if racing and max(runs.episodes.max() for runs in groups) > 10 * axes.dataLim.x0 > 0:
            log_scale(axes.xaxis)
    if len(groups) > 1:
        legend_below(figure)

    caption = "Lines are medians across runs, and bands hold the middle half." if several else ""
    if several and racing:
        caption += " A run that has ended keeps its last value."
    if max(map(len, groups)) > MOST_CURVES:
        caption += f" Fitness and diversity are those of the first {MOST_CURVES:,} runs."
    page.figure(name, figure, caption)


def _draw_curves(axes: Axes, groups: Sequence[Runs], field: str) -> None:
    for runs in groups:
        episodes, values = runs.curves.episodes, getattr(runs.curves, field)
        band(axes, episodes, values, runs.label, marker="o" if len(episodes) < 8 else None)
    if field == "diversity":
        axes.set_ylim(0, 1.1 * max(axes.dataLim.y1, 1e-3))
    elif axes.dataLim.y1 > _WIDE_RANGE * axes.dataLim.y0 > 0:
        log_scale(axes.yaxis)


def draw_share_solved(axes: Axes, groups: Sequence[Runs]) -> None:
    end = max(runs.episodes.max() for runs in groups)
    for runs in groups:
        times = np.sort(runs.episodes[runs.solved])
        last = end if runs.solved.all() else runs.episodes.max()
        episodes = np.concatenate([[max(runs.episodes.min(), 1)], times, [last]])
        shares = np.minimum(np.arange(len(episodes)), len(times)) / len(runs)
        axes.step(episodes, shares, where="post", label=plain_text(runs.label))
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
