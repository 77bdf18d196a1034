"""The page for a run's folder, or for a sweep's."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sane_jax.errors import SaneJaxError
from sane_jax.protocols.task import Task
from sane_jax.report import sections
from sane_jax.report.champion import show_best
from sane_jax.report.page import Page
from sane_jax.report.plots import COLOURS
from sane_jax.report.sweep_plots import label_of, sweep_plots, swept_settings
from sane_jax.storage.files import without_folders
from sane_jax.storage.policy_record import policy_change
from sane_jax.storage.provenance import from_environment
from sane_jax.storage.results import HISTORY_FILE, load_result
from sane_jax.storage.task_record import task_change
from sane_jax.training import ranking
from sane_jax.training.result import Result

HIDDEN = "(from the environment)"


class SavedJob(NamedTuple):
    folder: Path
    config: Mapping[str, Any] = {}  # as it was typed, with dotted keys
    build_task: Callable[[], Task | None] = lambda: None


def build_report(
    root: Path, jobs: Sequence[SavedJob], unfinished: Sequence[Path] = (), objective: str = "auto"
) -> Page:
    """People share the page, so it holds no absolute path and no value from the environment."""
    page = Page(f"Report on {root.resolve().name}")
    results = [load_result(job.folder) for job in jobs]
    pairs = list(zip(jobs, results, strict=True))
    swept = swept_settings([_shareable(job, _as_typed(job, result)) for job, result in pairs])
    groups = [
        (label_of(own) or _plain_label(job, result, root), result)
        for own, (job, result) in zip(swept, pairs, strict=True)
    ]
    order = sorted(range(len(jobs)), key=lambda index: ranking.cost(results[index], objective))

    page.heading("Outcome")
    if unfinished:
        names = ", ".join(str(folder.relative_to(root)) for folder in unfinished)
        page.text(f"Left out, as they have not finished: jobs {names}.")
    for (label, result), job in zip(groups, jobs, strict=True):
        if _is_extending(job, result):
            page.text(
                f"{label} was resumed with another budget, and has not finished since. "
                "Its results and settings here are those from before that."
            )
    sections.comparison_table(page, "outcome", groups)
    sweep_plots(page, results, swept)

    recorded = [index for index in order if (jobs[index].folder / HISTORY_FILE).exists()]
    if recorded:
        page.heading("Learning")
        if len(recorded) > len(COLOURS):
            page.text(f"These are the best {len(COLOURS)} of {len(recorded):,} jobs.")
        drawn = [groups[index] for index in sorted(recorded[: len(COLOURS)])]
        sections.learning_curves(page, "learning", drawn)

    job, (label, result) = jobs[order[0]], groups[order[0]]
    page.heading("Champion")
    if len(jobs) > 1:
        rule = ranking.describe_ranking(result, objective)
        page.text(f"From here on the page is about the best job, {label}: by {rule}.")
    try:
        task = _task(page, job)
        if edit := policy_change(job.folder):
            raise SaneJaxError(f"{edit}, and the figures are those of the code as it was.")
        show_best(page, result, task)
    except SaneJaxError as error:
        page.text(f"The champion can't be shown. {without_folders(str(error))}")
    if len(result.seeds) > 1:
        page.heading("Each run")
        sections.table_of_runs(page, "runs", result)
    page.heading("Settings")
    typed = {key: value for key, value in job.config.items() if not key.endswith("._target_")}
    settings = _shareable(job, {**result.settings, **typed, **result.settings})
    page.code("\n".join(label_of({key: value}, digits=None) for key, value in settings.items()))
    return page


def _as_typed(job: SavedJob, result: Result) -> dict[str, Any]:
    """The settings that tell jobs apart, with the budget that the results were made under."""
    if _is_extending(job, result):
        return {**job.config, "max_episodes": result.settings["max_episodes"]}
    return dict(job.config or result.settings)


def _is_extending(job: SavedJob, result: Result) -> bool:
    """Whether the run has been resumed with another budget since its results were written."""
    budget = job.config.get("max_episodes")
    return isinstance(budget, int | float) and budget != result.settings["max_episodes"]


def _shareable(job: SavedJob, settings: Mapping[str, Any]) -> dict[str, Any]:
    # By last name too, since a shorthand or an inner method repeats a setting under another key.
    hidden = {key.rpartition(".")[2] for key in from_environment(job.folder)}

    def shown(key: str, value: Any) -> Any:
        if hidden.intersection(key.split(".")):
            return HIDDEN
        text = without_folders(str(value))
        return value if text == str(value) else text

    return {key: shown(key, value) for key, value in settings.items()}


def _plain_label(job: SavedJob, result: Result, root: Path) -> str:
    if job.folder != root:
        return str(job.folder.relative_to(root))
    return f"{result.settings['algo']} on {result.settings['task']}"


def _task(page: Page, job: SavedJob) -> Task | None:
    """The task that the job was trained on, if it can still be had."""
    try:
        task = job.build_task()
        part = None if task is None else task_change(job.folder, task)
    except SaneJaxError as error:
        # The error may quote a setting.
        reason = (
            "it can't be made." if from_environment(job.folder) else without_folders(str(error))
        )
        page.text(f"Pictures that need the task are left out: {reason}")
        return None
    if part:
        page.text(
            f"The task has been edited since this was trained: its {part} has changed. The figures "
            "are those of the task as it was, and pictures that need the task are left out."
        )
    return None if part else task
