"""The page for a run's folder, or for a sweep's."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sane_jax.errors import SaneJaxError
from sane_jax.protocols.task import Task
from sane_jax.report import sections
from sane_jax.report.champion import drawing_for, show_champion
from sane_jax.report.episode_plot import episode_figure
from sane_jax.report.page import Page, show
from sane_jax.report.plots import COLOURS
from sane_jax.report.runs import Runs
from sane_jax.report.statistics import Sample
from sane_jax.report.sweep_plots import label_of, sweep_plots, swept_settings
from sane_jax.storage.archive import read_archive
from sane_jax.storage.champions import CHAMPIONS_FILE, load_champions
from sane_jax.storage.checkpoints import read_checkpoint
from sane_jax.storage.files import CHECKPOINT_FILE, CONFIG_FILE
from sane_jax.storage.results import HISTORY_FILE


class SavedJob(NamedTuple):
    folder: Path
    config: Mapping[str, Any] = {}  # with dotted keys
    build_task: Callable[[], Task | None] = lambda: None


def build_report(root: Path, jobs: Sequence[SavedJob], unfinished: Sequence[Path] = ()) -> Page:
    page = Page(f"Report on {'/'.join(root.resolve().parts[-2:])}")
    settings = swept_settings([job.config for job in jobs])
    groups = [
        Runs.load(label_of(swept) or _plain_label(job, root), job.folder)
        for job, swept in zip(jobs, settings, strict=True)
    ]
    ranking = sorted(range(len(jobs)), key=lambda index: _cost(groups[index]))

    page.heading("Outcome")
    if unfinished:
        names = ", ".join(str(folder.relative_to(root)) for folder in unfinished)
        page.text(f"Left out, as they have not finished: jobs {names}.")
    sections.comparison_table(page, "outcome", groups)
    sweep_plots(page, groups, settings)

    recorded = [index for index in ranking if (jobs[index].folder / HISTORY_FILE).exists()]
    if recorded:
        page.heading("Learning")
        if len(recorded) > len(COLOURS):
            page.text(f"These are the best {len(COLOURS)} of {len(recorded):,} jobs.")
        drawn = [groups[index] for index in sorted(recorded[: len(COLOURS)])]
        sections.learning_curves(page, "learning", drawn)

    job, runs = jobs[ranking[0]], groups[ranking[0]]
    page.heading("Champion")
    if len(jobs) > 1:
        page.text(
            f"From here on the page is about the best job, {runs.label}: by fewest unsolved runs, "
            f"then by {'episodes' if runs.stops_at_success else 'test return'}."
        )
    try:
        _champion(page, job, runs)
    except SaneJaxError as error:
        page.text(f"The champion can't be shown. {error}")
    if len(runs) > 1:
        page.heading("Each run")
        sections.table_of_runs(page, "runs", runs)
    if (job.folder / CONFIG_FILE).exists():
        page.heading("Settings")
        page.code((job.folder / CONFIG_FILE).read_text("utf-8"))
    return page


def _plain_label(job: SavedJob, root: Path) -> str:
    if job.folder != root:
        return str(job.folder.relative_to(root))
    targets = (job.config.get(f"{section}._target_") for section in ("algo", "task"))
    return " on ".join(str(each).replace(":", ".").split(".")[-1] for each in targets if each)


def _cost(runs: Runs) -> tuple[float, float]:
    test_return = np.nan_to_num(Sample.of(runs.test_return).mean, nan=-np.inf)
    return 1 - runs.solved.mean(), runs.episodes.mean() if runs.stops_at_success else -test_return


def introduce_champion(page: Page, runs: Runs, run: int) -> None:
    text = f"The champion of seed {runs.seeds[run]} has a test return of "
    text += show(runs.test_return[run])
    if np.isfinite(runs.generalization[run]):
        text += f", and succeeds from {runs.generalization[run]:.0%} of fresh starts"
    if len(runs) > 1:
        text += f". It was picked by that test from {len(runs):,} runs, so the figure flatters it"
    page.text(f"{text}.")


def _champion(page: Page, job: SavedJob, runs: Runs) -> None:
    run, champions = runs.best, load_champions(job.folder)
    seeds = [champion.seed for champion in champions]
    if runs.seeds[run] not in seeds:
        raise SaneJaxError("No run had a finite fitness.")
    introduce_champion(page, runs, run)
    try:
        task = job.build_task()
    except SaneJaxError as error:
        task = None
        page.text(f"Pictures that need the task are left out: {error}")

    search = None
    if (job.folder / CHECKPOINT_FILE).exists():
        state = read_checkpoint(job.folder).state
        search = [leaf[run] for name, leaf in state.items() if name.split(".")[0] == "search"]
    keys = read_archive(job.folder / CHAMPIONS_FILE, "champions")["episode_keys"]
    place = seeds.index(runs.seeds[run])
    if task is not None and drawing_for(task) is None and not task.runs_on_host:
        steps = job.config.get("max_steps") or task.default_max_steps
        if steps > 1:
            figure = episode_figure(champions[place], task, keys[place], int(steps))
            page.figure("champion episode", *figure)
    show_champion(page, "champion", champions[place], task, keys[place], search)
