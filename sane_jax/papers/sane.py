"""Moriarty and Miikkulainen 1996: every table and figure of results, and section 8's conjecture."""

from typing import Any

from sane_jax.papers import sane_populations, sane_tables
from sane_jax.papers.sane_published import METHODS, STARTS
from sane_jax.papers.study import Study
from sane_jax.report.champion import show_best
from sane_jax.tasks.cartpole import CartPole
from sane_jax.training.experiment import Experiment

TITLE = "Redoing the SANE paper (Moriarty and Miikkulainen 1996)"
FULL: dict[str, Any] = {"runs": 50, "max_episodes": 50_000}
QUICK: dict[str, Any] = {"runs": 4, "max_episodes": 2_000, "max_steps": 300}
QUICK_WARNING = "This was a quick check, with a few short runs. Its verdicts mean nothing."


def reproduce(study: Study) -> None:
    size, page = QUICK if study.quick else FULL, study.page
    # A quick run is nearly all compiling, and each kind of start has programs of its own.
    starts = ["random"] if study.quick else list(STARTS)
    experiments = {
        f"{start}/{method.folder}": Experiment(
            algorithm=method.algorithm, task=CartPole(start=start), **size
        )
        for method in METHODS
        for start in starts
    }
    results = study.train("Tables 3 to 5", experiments)
    populations = sane_populations.train(study, results["random/sane"])

    study.observe("Drawing", [])
    claims = sane_tables.write(page, results) + sane_populations.write(page, populations)
    page.heading("A SANE champion")
    show_best(page, results["random/sane"], experiments["random/sane"].task)

    position = len(page)
    page.heading("Verdicts")
    if study.quick:
        page.text(QUICK_WARNING)
    sane_tables.headline(page, results)
    page.table("verdicts", [claim.as_row() for claim in claims], "Brackets hold 95% intervals.")
    page.move_to_top(position)
    verdicts = [f"{claim.verdict:>21}: {claim.text}" for claim in claims]
    study.findings += [QUICK_WARNING] if study.quick else verdicts
