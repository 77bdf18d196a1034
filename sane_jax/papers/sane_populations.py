"""Sections 6 and 8 of the SANE paper: diversity on the long pole, and adapting to a change."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from sane_jax.algorithms.ccga import CCGA
from sane_jax.algorithms.ga import GA
from sane_jax.algorithms.sane import SANE
from sane_jax.papers import sane_published as paper
from sane_jax.papers.sane_published import Claim
from sane_jax.papers.study import Study
from sane_jax.report import statistics
from sane_jax.report.page import Page, show
from sane_jax.report.plots import COLOURS, band, legend_below, log_scale, new_figure
from sane_jax.report.sections import comparison_table, draw_share_solved
from sane_jax.report.statistics import Verdict, bootstrap_interval, judge, judge_figure
from sane_jax.tasks.cartpole import CartPole
from sane_jax.training.experiment import Experiment
from sane_jax.training.result import Result

LONG_POLE = 2.0
ALGORITHMS = {"SANE": SANE(), "GA": GA(), "CCGA": CCGA()}
EPISODES_PER_GENERATION = {"SANE": 200, "GA": 200, "CCGA": 400}
#: The folders of the adapted runs and of the fresh ones, and what changed.
CHANGES = {
    ("lengthened", "long"): "from 0.5 m, at the first success, to 2.0 m",
    ("shortened", "random"): "from 2.0 m, after figure 4's long evolution, to 0.5 m",
}
Results = Mapping[str, Result]


def train(study: Study, short_sane: Result) -> dict[str, Result]:
    """`short_sane` is table 4's result, whose number of runs and episode length are kept."""
    like = short_sane.experiment.replace(seed=0, max_episodes=2_000 if study.quick else 200_000)
    generations, runs, steps = (10, 4, 300) if study.quick else (200, 20, 2_000)

    def experiment(method: str, pole_length: float, **changes: Any) -> Experiment:
        task = CartPole(pole_length=pole_length)
        return like.replace(algorithm=ALGORITHMS[method], task=task, **changes)

    experiments = {"random/ga": experiment("GA", 0.5)}
    for method, size in EPISODES_PER_GENERATION.items():
        experiments[_folder("long", method)] = experiment(method, LONG_POLE)
        experiments[_folder("prolonged", method)] = experiment(
            method,
            LONG_POLE,
            runs=runs,
            max_episodes=generations * size,
            max_steps=steps,
            stop_at_success=False,
        )
    results = study.train("Figure 4", experiments) | {"random/sane": short_sane}

    experiments, sources = {}, {}
    for method in ("SANE", "GA"):
        for name, source, length in (
            ("lengthened", "random", LONG_POLE),
            ("shortened", "prolonged", 0.5),
        ):
            earlier = sources[_folder(name, method)] = results[_folder(source, method)]
            # Other seeds, so that a population doesn't meet the starts that it evolved on.
            changes = {"seed": like.runs, "runs": earlier.experiment.runs}
            experiments[_folder(name, method)] = experiment(method, length, **changes)
    return results | study.train("Section 8", experiments, init_from=sources)


def _folder(stage: str, method: str) -> str:
    return f"{stage}/{method.lower()}"


def write(page: Page, results: Results) -> list[Claim]:
    page.heading("Diversity")
    claims = _long_pole(page, results) + _figure_4(page, results)
    page.heading("Adapting to a change")
    return claims + _adaptation(page, results)


def _long_pole(page: Page, results: Results) -> list[Claim]:
    page.heading("Section 6: the long pole", level=3)
    rows: list[tuple[Any, ...]] = []
    claims, diversity = [], {}
    for method in EPISODES_PER_GENERATION:
        result, published = results[_folder("long", method)], paper.LONG_POLE.get(method)
        solved, runs = int(result.solved.sum()), len(result.solved)
        diversity[method] = result.diversity[result.solved]
        ours = (
            statistics.share_interval(solved, runs).scaled(100),
            bootstrap_interval(result.generations[result.solved]),
            bootstrap_interval(diversity[method]),
        )
        rows.append((method, "ours", runs, *ours))
        if published is None:
            continue
        share = 100 * published.solved / paper.LONG_POLE_RUNS
        rows.append((method, "published", paper.LONG_POLE_RUNS, share, *published[1:]))
        p = statistics.shares_p(solved, runs, published.solved, paper.LONG_POLE_RUNS)
        outcome = "solves it every time" if share == 100 else "mostly fails"
        claims.append(
            Claim(
                f"Section 6: on the long pole, {method} {outcome}",
                f"{published.solved} of {paper.LONG_POLE_RUNS} solved",
                f"{solved} of {runs} solved",
                judge(p >= 0.05),
            )
        )
        if method == "SANE":
            verdict = judge_figure(result.generations[result.solved], published.generations)
            text = "Section 6: SANE's mean generations on the long pole"
            claims.append(Claim(text, show(published.generations), show(ours[1]), verdict))
    titles = ("Method", "", "Runs", "Solved, %", "Mean generations", "Diversity at success")
    caption = (
        "Pole length 2.0 m, random starts. A generation is 200 episodes, or 400 for CCGA, whose "
        "diversity is the mean within its species."
    )
    page.table("long pole", [dict(zip(titles, row, strict=True)) for row in rows], caption)
    means = (show(bootstrap_interval(diversity[method])) for method in paper.LONG_POLE)
    claim = Claim(
        "Section 6: at success, SANE's population is more diverse than the GA's",
        " against ".join(show(each.diversity) for each in paper.LONG_POLE.values()),
        " against ".join(means),
        statistics.judge_less(diversity["GA"], diversity["SANE"]),
    )
    return [*claims, claim]


def _figure_4(page: Page, results: Results) -> list[Claim]:
    page.heading("Figure 4", level=3)
    figure, axes = new_figure(height=3.8)
    curves: dict[str, Float[np.ndarray, "runs generations"]] = {}
    for method, colour in zip(EPISODES_PER_GENERATION, COLOURS, strict=False):
        result = results[_folder("prolonged", method)]
        curves[method] = np.reshape(result.history.generations.diversity, (len(result.solved), -1))
        band(axes, 1 + np.arange(curves[method].shape[1]), curves[method], method, color=colour)
        if points := paper.DIVERSITY.get(method):
            label = f"{method}, published"
            axes.plot(list(points), list(points.values()), "s", color=colour, label=label)
    axes.set(xlabel="Generation", ylabel="Diversity", ylim=(0, 0.52))
    legend_below(figure)
    runs = len(curves["SANE"])
    caption = (
        f"Medians of {runs} runs, with bands over their middle half. All go on past success, so "
        f"none drops out. Episodes end at {result.experiment.max_steps:,} steps rather than "
        "120,000, as a converged population plays thousands of full ones. Squares are the values "
        "that the paper's text gives, from runs that seem to have stopped at success."
    )
    page.figure("figure 4", figure, caption)

    claims = []
    for method, points in paper.DIVERSITY.items():
        for generation, published in points.items():
            values = curves[method][:, generation - 1 : generation]
            verdict = judge_figure(values, published, lower_is_better=None)
            text = f"Figure 4: diversity of {method} at generation {generation}"
            claims.append(Claim(text, show(published), show(bootstrap_interval(values)), verdict))
    at_plateau, at_end = curves["SANE"][:, paper.PLATEAU - 1 : paper.PLATEAU], curves["SANE"][:, -1]
    p = statistics.welch_p(at_plateau, at_end)
    claims.append(
        Claim(
            f"Figure 4: SANE's diversity levels off by generation {paper.PLATEAU}",
            "a plateau",
            f"{show(bootstrap_interval(at_end))} at generation {curves['SANE'].shape[1]}",
            Verdict.INCONCLUSIVE if np.isnan(p) else judge(p >= 0.05),
        )
    )
    until_success = results[_folder("long", "SANE")]
    lowest = until_success.history.generations.diversity.min()
    claim = Claim(
        f"Figure 4: SANE's diversity stays above {paper.LOWEST_SANE_DIVERSITY} until success",
        f"in all of {paper.LONG_POLE_RUNS} runs",
        f"as low as {show(lowest)}, in {len(until_success.solved)} runs",
        judge(bool(lowest >= paper.LOWEST_SANE_DIVERSITY)),
    )
    return [*claims, claim]


def _adaptation(page: Page, results: Results) -> list[Claim]:
    page.text(
        "Section 8 conjectures that SANE's diverse population adapts to a change sooner than a "
        "converged one. Here the pole's length changes, and episodes count from the change. The "
        "test is Mann and Whitney's at the 5% level, with unsolved runs ranked last. A success in "
        "the first few episodes means that the population could already do the new task."
    )
    claims = []
    figure, panels = new_figure(2, sharey=True)
    for axes, ((stage, fresh), change) in zip(panels, CHANGES.items(), strict=True):
        groups = [
            (f"{method}, {kind}", results[_folder(folder, method)])
            for method in ("SANE", "GA")
            for kind, folder in (("carried over", stage), ("fresh", fresh))
        ]
        page.heading(f"The pole {stage} {change}", level=3)
        comparison_table(page, f"pole {stage}", groups)
        draw_share_solved(axes, groups)
        axes.set(title=f"Share solved, pole {stage}", xlabel="Episodes")
        log_scale(axes.xaxis)
        for rival, name in ((groups[2], "the GA's"), (groups[1], "a fresh one")):
            times = [np.where(runs.solved, runs.episodes, np.inf) for _, runs in (groups[0], rival)]
            p, (own, other) = statistics.rank_p(*times), map(np.median, times)
            claims.append(
                Claim(
                    f"Section 8: with the pole {stage}, SANE's population beats {name}",
                    "a conjecture",
                    f"medians {show(own)} against {show(other)} episodes, p = {show(p)}",
                    _judge_conjecture(p, own < other),
                )
            )
    legend_below(figure)
    page.figure("adaptation", figure)
    return claims


def _judge_conjecture(p: float, sooner: bool) -> Verdict:
    if p < 0.05:
        return Verdict.SUPPORTED if sooner else Verdict.CONTRADICTED
    return Verdict.INCONCLUSIVE
