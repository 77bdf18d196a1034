"""The look that all figures share."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike

# Okabe and Ito's palette, which colour-blind readers can tell apart, and two more.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222"),
    *("#7b4fb5", "#8c6d31"),
)
GREY = "#8a939e"


def new_figure(columns: int = 1, *, rows: int = 1, height: float = 3.6, **options: Any) -> Any:
    """A figure and its axes: one, or an array of them. `options` go to Figure.subplots."""
    figure = Figure((7.0 if columns == 1 else 10.0, height), layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for each in figure.axes:
        each.set_prop_cycle(color=COLOURS)
        each.spines[["top", "right"]].set_visible(False)
        each.grid(color="#e6eaee", linewidth=0.8)
        each.set_axisbelow(True)
    return figure, axes


def plain_text(text: str) -> str:
    """Keeps matplotlib from reading a label as a formula, or hiding it from a legend."""
    return text.replace("$", r"\$").replace("_", " _", text.startswith("_"))


def log_scale(axis: Any) -> None:
    """Make `axes.xaxis` or `axes.yaxis` logarithmic, with ordinary numbers as its labels."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_data_interval()
    if 0 < high < 50 * low:  # too narrow for powers of ten alone
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def legend_below(figure: Figure) -> None:
    """One legend for all the panels, from the first one's labels."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    characters = int(12 * figure.get_figwidth())
    columns = max(1, min(len(labels), characters // (max(map(len, labels)) + 8)))
    figure.set_figheight(figure.get_figheight() + 0.23 * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def band(axes: Axes, x: ArrayLike, curves: ArrayLike, label: str, **style: Any) -> None:
    """The median of `curves`, which has a row for each run, and a band over their middle half."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all NaN is a gap
        low, median, high = np.nanquantile(np.asarray(curves, float), [0.25, 0.5, 0.75], axis=0)
    (line,) = axes.plot(x, median, label=plain_text(label), **style)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
