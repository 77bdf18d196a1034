"""Every method on every pole task, beside the published records."""

from typing import Any, NamedTuple

import numpy as np

from sane_jax.algorithms.cosyne import CoSyNE
from sane_jax.algorithms.esp import ESP
from sane_jax.algorithms.grow import Grow
from sane_jax.algorithms.sane_blueprints import SANEBlueprints
from sane_jax.papers.study import Study
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.report import sections, statistics
from sane_jax.report.champion import show_champion
from sane_jax.report.page import show
from sane_jax.report.plots import legend_below, log_scale, new_figure
from sane_jax.tasks.cartpole import CartPole
from sane_jax.tasks.double_pole import GRID_STARTS, DoublePole
from sane_jax.tasks.poles import PoleTask
from sane_jax.training.experiment import Experiment
from sane_jax.training.result import Result

TITLE = "Pole balancing: SANE's successors, and grow"


class Entrant(NamedTuple):
    label: str
    algorithm: Algorithm
    runs: int
    budget: int


class Benchmark(NamedTuple):
    title: str
    task: PoleTask
    published: tuple[int | None, ...] = (None, None, None)  # mean episodes of the first METHODS
    record: int | None = None
    holder: str = "CMA-ES"


METHODS = {
    "sane_blueprints": Entrant("SANE with blueprints", SANEBlueprints(), 10, 1_000_000),
    "esp": Entrant("ESP", ESP(), 20, 200_000),
    "cosyne": Entrant("CoSyNE", CoSyNE(), 50, 20_000),
    "grow": Entrant("grow", Grow(), 100, 200_000),
}
BENCHMARKS = {
    "one_pole": Benchmark("One pole", CartPole(), record=430, holder="1-layer AHC"),
    "one_pole_hidden": Benchmark("One pole, no velocities", CartPole(velocities=False)),
    "two_poles": Benchmark("Two poles", DoublePole(), (12_600, 3_800, 954), 585),
    "two_poles_hidden": Benchmark(
        "Two poles, no velocities", DoublePole(velocities=False), (262_700, 7_374, 1_249), 860
    ),
    "two_poles_damping": Benchmark(
        "Two poles, no velocities, damping",
        DoublePole(velocities=False, damping=True),
        (451_612, 26_342, 3_416),
        1_141,
    ),
}
QUICK = {"two_poles": ("cosyne", "grow")}
QUICK_RUNS = 4
DIFFERENCES = (
    "Sources: the one-pole record is from Moriarty and Miikkulainen 1996, CMA-ES from"
    " Heidrich-Meisner and Igel 2009, and the rest from Gomez, Schmidhuber and Miikkulainen 2008.",
    "Start: the long pole leans by 0.07 rad (4 degrees). Some published figures start at 1 degree.",
    "Settings: CMA-ES's figures are the best of a grid for each task. grow has one set of"
    " defaults, chosen on these very tasks, on other seeds.",
    "Networks: grow starts from one unit with centred inputs, where the published methods had"
    " networks of a fixed size. The other three have tanh units, centred inputs and no bias, which"
    " is assumed, as are blueprint SANE's sizes and rates. The one-pole record read 162 boxes.",
    "Counting: every episode counts, up to and including the success. With damping, a"
    " generation's best is tried for 100,000 steps only if it lasted its 1,000, and that trial"
    " counts too. Success does not depend on the test from 625 starts.",
    "Damping: the last 100 steps are summed in blocks of 10. That is exact for an episode of 1,000"
    " steps, and counts the oldest block in proportion for one that fails earlier.",
    "Unsolved runs: a mean covers solved runs alone, and the verdict is withheld unless all were"
    " solved. A median counts an unsolved run as slower than all others.",
    "Arithmetic: 32-bit floats, with polynomials for sine and cosine.",
)


def reproduce(study: Study) -> None:
    page = study.page
    page.heading("Differences in protocol")
    for line in DIFFERENCES:
        page.text(line)
    for name, benchmark in BENCHMARKS.items():
        methods = QUICK.get(name, ()) if study.quick else tuple(METHODS)
        experiments = {f"{name}/{each}": _experiment(study, each, benchmark) for each in methods}
        if experiments:
            results = study.train(benchmark.title, experiments).values()
            _report(study, name, benchmark, dict(zip(methods, results, strict=True)))
    if not study.quick:
        _generalization(study)
    study.findings += ["Differences in protocol:", *(f"  {line}" for line in DIFFERENCES)]


def _experiment(study: Study, name: str, benchmark: Benchmark) -> Experiment:
    method = METHODS[name]
    runs = QUICK_RUNS if study.quick else method.runs
    return Experiment(
        algorithm=method.algorithm, task=benchmark.task, runs=runs, max_episodes=method.budget
    )


def _report(study: Study, name: str, benchmark: Benchmark, results: dict[str, Result]) -> None:
    page = study.page
    published = dict(zip(METHODS, (*benchmark.published, benchmark.record), strict=True))
    groups = [(METHODS[method].label, result) for method, result in results.items()]
    two_poles = isinstance(benchmark.task, DoublePole)
    rows = [
        _row(*group, METHODS[method].budget, published[method], GRID_STARTS if two_poles else 100)
        for method, group in zip(results, groups, strict=True)
    ]
    record = f" The figure beside grow is the record, by {benchmark.holder}." * bool(
        benchmark.record
    )
    passing = " Published champions pass 250 to 300 starts." * benchmark.task.damping
    page.heading(benchmark.title)
    page.table(name, rows, f"Brackets hold 95% intervals.{record}{passing}")

    study.findings.append(f"{benchmark.title}.{record}")
    for row in rows:
        line = f"  {row['Method']:<21}{row['Solved']:>10} solved"
        line += f", mean {show(row['Mean episodes'])}, median {show(row['Median'])}"
        if row["Published"]:
            line += f"; published {row['Published']:,}: {row['Verdict']}"
        study.findings.append(line)

    figure, axes = new_figure()
    sections.draw_share_solved(axes, groups)
    axes.set(title="Share of runs solved", xlabel="Episodes")
    log_scale(axes.xaxis)
    legend_below(figure)
    page.figure(f"{name}_solved", figure)
    if name == "two_poles":
        page.heading("A champion of grow", level=3)
        show_champion(page, name, results["grow"].champion(0), benchmark.task)


def _row(
    label: str, runs: Result, budget: int, published: int | None, starts: int
) -> dict[str, Any]:
    verdict = statistics.Verdict.INCONCLUSIVE
    if published and runs.solved.all():
        verdict = statistics.judge_figure(runs.episodes, published)
    passed = np.where(runs.solved, starts * runs.generalization, np.nan)
    return {
        "Method": label,
        "Solved": f"{runs.solved.sum()} of {len(runs.seeds)}",
        "Budget": budget,
        "Mean episodes": statistics.bootstrap_interval(runs.episodes_to_success),
        "Median": statistics.median_with_unsolved(runs.episodes, runs.solved),
        "Published": published,
        "Verdict": verdict if published else None,
        f"Starts passed, of {starts}": statistics.bootstrap_interval(passed),
    }


def _generalization(study: Study) -> None:
    title, name = "One pole, goal=robust", "one_pole_robust"
    experiment = Experiment(
        algorithm=Grow(), task=CartPole(), goal="robust", runs=100, max_episodes=50_000
    )
    result = study.train(title, {f"{name}/grow": experiment})[f"{name}/grow"]
    share = show(statistics.bootstrap_interval(100 * result.generalization))
    finding = (
        f"After 50,000 episodes, grow's champions balance {share}% of fresh random starts."
        " SANE's balanced 48% in its paper, where the search ended at its first success."
    )
    study.page.heading(title)
    study.page.text(finding)
    study.findings += [f"{title}.", f"  {finding}"]
