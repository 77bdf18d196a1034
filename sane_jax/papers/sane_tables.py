"""Section 5 of the SANE paper: tables 3 to 5, their significance tests, and figure 3."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from sane_jax.papers import sane_published as paper
from sane_jax.papers.sane_published import METHODS, STARTS, Claim, Method, Spread
from sane_jax.report import statistics
from sane_jax.report.page import Page, show
from sane_jax.report.plots import COLOURS, GREY, legend_below, log_scale, new_figure
from sane_jax.report.sections import comparison_table, learning_curves
from sane_jax.report.statistics import Sample, Verdict, bootstrap_interval, judge, judge_figure
from sane_jax.training.result import Result

PAIRS = list(itertools.combinations(METHODS, 2))
Results = Mapping[str, Result]  # by "start/method"
Values = Mapping[Method, Float[np.ndarray, " solved"]]


def write(page: Page, results: Results) -> list[Claim]:
    page.heading("Learning speed")
    page.text(
        "As in the paper, the statistics of tables 3 to 5 cover the solved runs alone. A mean is "
        "reproduced if Welch's test can't tell it from the published one at the 5% level. SANE's "
        "range of weights and Q-learning's temperature are not published, and were calibrated on "
        "other seeds, so their agreement is partly by construction. A method with significantly "
        "more failures than published is not reproduced, whatever its mean."
    )
    claims = [
        each for start in _starts(results) for each in _speed(page, start, _from(results, start))
    ]
    random = _from(results, "random")
    page.heading("Generalization")
    return [*claims, *_generalization(page, random), _figure_3(page, random[paper.SANE])]


def _starts(results: Results) -> list[str]:
    return [start for start in STARTS if f"{start}/{paper.SANE.folder}" in results]


def _from(results: Results, start: str) -> dict[Method, Result]:
    return {method: results[f"{start}/{method.folder}"] for method in METHODS}


def _speed(page: Page, start: str, results: Mapping[Method, Result]) -> list[Claim]:
    table = STARTS[start]
    page.heading(f"{table}: {start} starts", level=3)
    episodes = {method: each.episodes[each.solved] for method, each in results.items()}
    published = {method: method.episodes[start] for method in METHODS}
    rows, claims = [], []
    for method, result in results.items():
        spread, runs = published[method], len(result.solved)
        failures = runs - len(episodes[method])
        verdict = judge_figure(episodes[method], spread.sample)
        # A mean of the solved runs says little if far more of them failed.
        if statistics.shares_p(failures, runs, spread.failures, paper.RUNS) < 0.05:
            more = failures / runs > spread.failures / paper.RUNS
            verdict = Verdict.NOT_REPRODUCED if more else verdict
        ours, theirs = _beside(method, episodes[method], spread)
        rows.append(ours | {"Failures": failures, "Verdict": verdict})
        rows.append(theirs | {"Failures": spread.failures})
        claims.append(
            Claim(
                f"{table}: mean episodes of {method.name}, {start} starts",
                f"{show(spread.mean)}; {spread.failures} failed",
                f"{show(ours['Mean'])}; {failures} failed",
                verdict,
            )
        )
    page.table(f"{table} episodes", rows, "Episodes up to and including the first success.")
    claims.append(_time(page, table, results, {m: m.seconds[start] for m in METHODS}))
    differing = [pair for pair in PAIRS if pair not in paper.EPISODES_ALIKE]
    claims.append(_tests(page, table, episodes, published, differing))
    groups = [(method.name, result) for method, result in results.items()]
    comparison_table(page, f"{table} with failures", groups)
    learning_curves(page, f"{table} learning", groups)
    return claims


def _beside(
    method: Method, values: np.ndarray, published: Spread, lower_is_better: bool = True
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our row of a table, and the paper's."""
    extremes = [values.min(), values.max()] if len(values) else [np.nan, np.nan]
    best, worst = extremes if lower_is_better else extremes[::-1]
    titles = ("Method", "", "Mean", "Best", "Worst", "SD")
    ours = (
        method.name,
        "ours",
        bootstrap_interval(values),
        best,
        worst,
        Sample.of(values).deviation,
    )
    theirs = (method.name, "published", *published[:4])
    return dict(zip(titles, ours, strict=True)), dict(zip(titles, theirs, strict=True))


def _time(
    page: Page, table: str, results: Mapping[Method, Result], published: Mapping[Method, Spread]
) -> Claim:
    rows, means = [], {}
    for method, result in results.items():
        steps = np.zeros(len(result.solved))
        for part in result.history_parts():
            np.add.at(steps, part.run, part.generations.steps)
        milliseconds = (1_000 * result.seconds.search * steps / np.sum(steps))[result.solved]
        ours, theirs = _beside(method, milliseconds, published[method])
        rows.append(ours | {"": "ours, ms", "Mean steps": Sample.of(steps[result.solved]).mean})
        rows.append(theirs | {"": "published, s"})
        means[method] = np.nan_to_num(ours["Mean"].value, nan=np.inf)
    caption = (
        "Time to success, without compiling. Our runs share the device, so each is given the share"
        " of its method's search time that its simulated steps make up. The paper's are CPU seconds"
        " on an IBM RS6000 25T. Only the order of the methods is comparable."
    )
    page.table(f"{table} time", rows, caption)
    fastest = min(means, key=means.__getitem__)
    text = f"{table}: SANE takes the least time"
    return Claim(text, "SANE", fastest.name, judge(fastest == paper.SANE))


def _tests(
    page: Page,
    table: str,
    values: Values,
    published: Mapping[Method, Spread],
    differing: Collection[tuple[Method, Method]],
) -> Claim:
    def finding(first: Method, second: Method, differs: bool, first_is_lower: bool) -> str:
        return f"{(first if first_is_lower else second).name} is lower" if differs else "alike"

    rows = []
    for pair in PAIRS:
        ours, theirs = [Sample.of(values[m]) for m in pair], [published[m].sample for m in pair]
        p = statistics.welch_p(*ours)
        claimed = finding(*pair, pair in differing, theirs[0].mean < theirs[1].mean)
        found = finding(*pair, p < paper.SIGNIFICANCE, ours[0].mean < ours[1].mean)
        rows.append(
            {
                "Pair": " and ".join(method.name for method in pair),
                "The paper says": claimed,
                "p from its figures": statistics.welch_p(*theirs),
                "We find": None if np.isnan(p) else found,
                "Our p": p,
                "Verdict": Verdict.INCONCLUSIVE if np.isnan(p) else judge(found == claimed),
            }
        )
    caption = (
        f"Welch's test of each difference in means, at p < {paper.SIGNIFICANCE}. The paper doesn't"
        " name its test, and its own means and deviations don't bear out all that it says."
    )
    page.table(f"{table} tests", rows, caption)
    agreeing = sum(row["Verdict"] == Verdict.REPRODUCED for row in rows)
    return Claim(
        f"{table}: which differences are significant",
        f"{len(differing)} of {len(PAIRS)} pairs differ",
        f"the same finding for {agreeing} of {len(PAIRS)} pairs",
        judge(agreeing == len(PAIRS)),
    )


def _generalization(page: Page, results: Mapping[Method, Result]) -> list[Claim]:
    page.heading("Table 5", level=3)
    shares = {m: 100 * each.generalization[each.solved] for m, each in results.items()}
    rows, claims = [], []
    for method, values in shares.items():
        verdict = judge_figure(values, method.generalization.sample, lower_is_better=False)
        ours, theirs = _beside(method, values, method.generalization, lower_is_better=False)
        rows += [ours | {"Verdict": verdict}, theirs]
        text = f"Table 5: generalization of {method.name}, %"
        claims.append(Claim(text, show(theirs["Mean"]), show(ours["Mean"]), verdict))
    caption = (
        "The percentage of 100 random starts that a champion balances for 1,000 steps, with "
        "learning off. We take the paper's to be those of table 4."
    )
    page.table("table 5", rows, caption)
    published = {method: method.generalization for method in METHODS}
    return [*claims, _tests(page, "Table 5", shares, published, paper.GENERALIZATION_DIFFERS)]


def _figure_3(page: Page, result: Result) -> Claim:
    episodes, shares = result.episodes[result.solved], 100 * result.generalization[result.solved]
    r = statistics.correlation(episodes, shares)
    page.heading("Figure 3", level=3)
    figure, axes = new_figure()
    axes.scatter(episodes, shares, alpha=0.8)
    axes.set(xlabel="Episodes to success", ylabel="Generalization, %", ylim=(0, 100))
    page.figure("figure 3", figure, f"SANE's runs from random starts. Pearson's r is {show(r)}.")
    verdict = judge(r.low <= 0 <= r.high) if r.has_interval else Verdict.INCONCLUSIVE
    text = "Figure 3: SANE's speed says nothing of its generalization"
    return Claim(text, "no correlation", f"r = {show(r)}", verdict)


def headline(page: Page, results: Results) -> None:
    starts = _starts(results)
    figure, [panels] = new_figure(len(starts), height=2.9, sharex=True, sharey=True, squeeze=False)
    for start, axes in zip(starts, panels, strict=True):
        for row, (method, result) in enumerate(_from(results, start).items()):
            spread = method.episodes[start]
            ours = bootstrap_interval(result.episodes[result.solved])
            marks = (
                ("Ours", ours, (~result.solved).sum(), row - 0.17, COLOURS[0], "o"),
                ("Published", statistics.mean_interval(spread.sample), spread.failures,
                 row + 0.17, GREY, "s"),
            )  # fmt: skip
            for label, (mean, low, high), failures, y, colour, marker in marks:
                axes.plot(mean, y, marker, color=colour, label=None if row else label)
                axes.hlines(y, low, high, colour)
                if failures:
                    where = axes.get_yaxis_transform()
                    axes.text(1, y, f"{failures} failed", transform=where, color=colour, **_NOTE)
        axes.set(title=f"{start.capitalize()} starts", xlabel="Mean episodes to success")
        axes.update_datalim([(25, 0), (80_000, 0)])  # with room for the notes
        log_scale(axes.xaxis)
    panels[0].set_yticks(range(len(METHODS)), [method.name for method in METHODS])
    panels[0].set(xlim=panels[0].dataLim.intervalx, ylim=(len(METHODS) - 0.4, -0.6))
    legend_below(figure)
    page.figure("headline", figure, "Tables 3 and 4: means of the solved runs, with 95% intervals.")


_NOTE = {"ha": "right", "va": "center", "size": 8}
