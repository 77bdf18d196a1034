"""A sweep's outcome against each of the keys that it varied."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sane_jax.report import statistics
from sane_jax.report.page import Page
from sane_jax.report.plots import COLOURS, legend_below, log_scale, new_figure, plain_text
from sane_jax.report.statistics import Estimate
from sane_jax.training.result import Result

Settings = Mapping[str, Any]
_WIDE_RANGE = 30  # values that span such a ratio are drawn on a logarithmic scale


def swept_settings(configs: Sequence[Settings]) -> list[dict[str, Any]]:
    """Of each flat config, the keys that differ from another's.

    Settings that differ only because the method or the task does are left out.

    >>> swept_settings([{"algo._target_": "a.GA", "algo.size": 2, "seed": 0},
    ...                 {"algo._target_": "a.ES", "algo.size": 3, "seed": 0}])
    [{'algo': 'GA'}, {'algo': 'ES'}]
    """
    seen: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for config in configs:
        for key, value in config.items():
            owners = (key.rsplit(".", depth)[0] for depth in range(1, key.count(".") + 1))
            kinds = [f"{owner}._target_" for owner in owners if f"{owner}._target_" != key]
            seen[key, *map(config.get, kinds)].add(repr(value))
    swept = dict.fromkeys(key for (key, *_), values in seen.items() if len(values) > 1)

    def entry(key: str, value: Any) -> tuple[str, Any]:
        if key.endswith("._target_"):
            return key.removesuffix("._target_"), str(value).replace(":", ".").split(".")[-1]
        return key, value

    return [dict(entry(key, each[key]) for key in swept if key in each) for each in configs]


def label_of(settings: Settings, digits: int | None = 4) -> str:
    def spell(value: Any) -> str:
        if isinstance(value, bool | None):
            return {True: "true", False: "false", None: "null"}[value]
        return f"{value:.{digits}g}" if digits and isinstance(value, float) else str(value)

    return ", ".join(f"{key}={spell(value)}" for key, value in settings.items())


def _share_solved(runs: Result) -> Estimate:
    if not runs.can_succeed:
        return Estimate(np.nan)
    return statistics.share_interval(int(runs.solved.sum()), len(runs.seeds)).scaled(100)


_OUTCOMES: dict[str, Callable[[Result], Estimate]] = {
    "Runs solved, %": _share_solved,
    "Mean episodes of solved runs": lambda r: statistics.bootstrap_interval(r.episodes_to_success),
}


def sweep_plots(page: Page, groups: Sequence[Result], settings: Sequence[Settings]) -> None:
    score = f"Mean {groups[0].score_name.replace('_', ' ')}"
    finders = _OUTCOMES | {score: lambda runs: statistics.bootstrap_interval(runs.scores)}
    outcomes = {title: np.array(list(map(find, groups))) for title, find in finders.items()}
    outcomes = {title: each for title, each in outcomes.items() if np.isfinite(each).any()}
    for key in dict.fromkeys(key for each in settings for key in each) if outcomes else ():
        lines = defaultdict(list)
        for job, each in enumerate(settings):
            if key in each:
                lines[label_of({other: each[other] for other in each if other != key})].append(job)
        jobs = [job for members in lines.values() for job in members]
        joined = len(lines) <= min(len(COLOURS), len(jobs) - 1)

        figure, _ = new_figure(len(outcomes), height=3.4)
        for axes, (title, estimates) in zip(figure.axes, outcomes.items(), strict=True):
            values = {job: settings[job][key] for job in jobs}
            _draw(axes, key, values, estimates, lines if joined else {"": jobs}, joined)
            axes.set(title=title, xlabel=plain_text(key))
        if joined and len(lines) > 1:
            legend_below(figure)
        page.figure(f"outcome by {key}", figure, "A point is a job, with its 95% interval.")


def _draw(
    axes: Axes,
    key: str,
    values: Mapping[int, Any],
    estimates: np.ndarray,
    lines: Mapping[str, list[int]],
    joined: bool,
) -> None:
    numeric = all(type(value) in (int, float) for value in values.values())
    names = {job: label_of({key: value})[len(key) + 1 :] for job, value in values.items()}
    choices = list(dict.fromkeys(names.values()))
    for number, (label, jobs) in enumerate(lines.items()):
        aside = 0.5 * (number - (len(lines) - 1) / 2) / len(lines)
        x = np.array([values[j] if numeric else choices.index(names[j]) + aside for j in jobs])
        order = np.argsort(x)
        middle, low, high = estimates[jobs][order].T
        style = "o-" if numeric and joined else "o"
        (line,) = axes.plot(x[order], middle, style, markersize=4, label=plain_text(label))
        axes.vlines(x[order], low, high, color=line.get_color(), alpha=0.5)
    if not numeric:
        slant: Any = {"rotation": 30, "ha": "right"} if len("".join(choices)) > 24 else {}
        axes.set_xticks(range(len(choices)), list(map(plain_text, choices)), **slant)
        axes.set_xlim(-0.5, len(choices) - 0.5)
    elif max(values.values()) > _WIDE_RANGE * min(values.values()) > 0:
        log_scale(axes.xaxis)
