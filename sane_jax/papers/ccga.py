"""Potter, De Jong and Grefenstette 1995: figure 4, and tables 1 and 2."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy import stats

from sane_jax import trees
from sane_jax.algorithms.ccga import CCGA
from sane_jax.papers.study import Study
from sane_jax.report import statistics
from sane_jax.report.champion import show_champion
from sane_jax.report.page import show
from sane_jax.report.plots import GREY, new_figure
from sane_jax.report.statistics import Sample
from sane_jax.rules.arrays import Rules
from sane_jax.rules.samuel import SAMUEL
from sane_jax.tasks.foraging import GOOD_FITNESS, RULE_FILES, VOCABULARY, Foraging
from sane_jax.training.assessment import evaluate
from sane_jax.training.controller import Controller
from sane_jax.training.experiment import Experiment
from sane_jax.training.result import Result

TITLE = "A Coevolutionary Approach to Learning Sequential Decision Rules"
PUBLISHED_TRIALS = {
    "coevolution": {"Mean": 830, "Min": 300, "Max": 1_700, "Deviation": 392},
    "standard": {"Mean": 1_440, "Min": 350, "Max": 3_550, "Deviation": 909},
}
PUBLISHED_RUNS, PUBLISHED_P = 10, 0.034
CLASSES = ("Food present, %", "Food absent, %", "General, %")
PUBLISHED_CLASSES = ((92.3, 1.4, 6.2), (4.5, 75.8, 19.7))
PUBLISHED_SIZES = (83, 97)
WRITTEN = {
    "Standing still": ["still"],
    "The seed rules": ["food_present", "food_absent"],
    "The enemy's rules": ["enemy"],
    "Careful rules": ["careful"],
}
WELL_FED = 50
_SCALE = {scale.name: index for index, scale in enumerate(VOCABULARY.scales)}


def experiments(quick: bool) -> dict[str, Experiment]:
    samuel = SAMUEL(max_rules=32) if quick else SAMUEL()
    standard = Experiment(
        algorithm=samuel,
        task=Foraging(episodes_per_trial=100) if quick else Foraging(),
        runs=3 if quick else PUBLISHED_RUNS,
        max_episodes=1_000 if quick else 7_500,
        goal="first_success",
        stop_at_success=False,
    )
    return {"coevolution": standard.replace(algorithm=CCGA(inner=samuel)), "standard": standard}


def reproduce(study: Study) -> None:
    results = study.train("Evolving rules", experiments(study.quick))
    study.observe("Drawing", [])
    _world(study, results["standard"].experiment)
    _figure_4(study, results)
    _table_1(study, results)
    _table_2(study, results["coevolution"])
    _final_team(study, results["coevolution"])
    for name, result in results.items():
        for remark in result.experiment.algorithm.remarks(result.state.search):
            study.report(f"{name.capitalize()}: {remark}")


def trials_to_good_fitness(result: Result) -> Float[np.ndarray, " runs"]:
    """Counted in whole generations, as in the paper. NaN for a run that never got there."""
    run, generations = result.history
    good, trials = generations.best_fitness >= GOOD_FITNESS, np.full(len(result.seeds), np.nan)
    np.fmin.at(trials, run[good], generations.episodes[good])
    return trials


def behaviour_classes(rules: Rules) -> Bool[np.ndarray, "3 *rules"]:
    """The rules that match only with food present, only with food absent, and either way."""
    low, span = (np.asarray(each)[..., _SCALE["food"]] for each in rules.intervals)
    return np.array([low == 1, (low == 0) & (span == 0), span == 1]) & np.asarray(rules.in_use)


def resting_rules(rules: Rules) -> Bool[np.ndarray, "*rules"]:
    """Those that stop the robot, on condition that its energy is at or above a high level."""
    low, span = map(np.asarray, rules.intervals)
    energy, speed = _SCALE["energy"], _SCALE["speed"]
    scale = VOCABULARY.scales[energy]
    well_fed = low[..., energy] * scale.step >= WELL_FED
    well_fed &= (low + span)[..., energy] == scale.levels - 1
    return np.asarray(rules.in_use) & well_fed & ((low + span)[..., speed] == 0)


def _world(study: Study, experiment: Experiment) -> None:
    task, page = experiment.task, study.page
    note = (
        "The paper gives none of its world's constants, so this world is a reconstruction, and "
        "only the pattern of the results can be compared."
    )
    study.findings.append(note)
    page.text(f"{note} The constants were fixed before any evolution, with these rule sets.")
    if study.quick:
        page.text("This is the quick setting: too few runs, trials and episodes for conclusions.")

    def controller(names: list[str]) -> Controller:
        files = [RULE_FILES / f"{name}.rules" for name in names]
        encoding = experiment.algorithm.replace(seed_rules=files).encoding(task)
        return Controller(encoding, _first_genome(encoding), study.seed)

    scores = evaluate(list(map(controller, WRITTEN.values())), task, device=study.device)
    rows = [
        {"Written rules": name, "Mean energy": energy}
        for name, energy in zip(WRITTEN, scores.test_return, strict=True)
    ]
    page.table("written rules", rows, f"Means of {task.test_episodes} trials, without learning.")


_first_genome = jax.jit(lambda encoding: trees.take(encoding.sample(jax.random.key(0), 1), 0))


def _figure_4(study: Study, results: dict[str, Result]) -> None:
    figure, panels = new_figure(2, sharey=True)
    for name, result in results.items():
        rows, shape = result.history.generations, (len(result.seeds), -1)
        best = np.fmax.accumulate(rows.best_fitness.reshape(shape), axis=1)
        trials = rows.episodes.reshape(shape)[0]
        both = np.array([best, rows.mean_fitness.reshape(shape)])
        for axes, curves in zip(panels, both, strict=True):
            mean, low, high = np.transpose([statistics.mean_interval(x) for x in curves.T])
            (line,) = axes.plot(trials, mean, label=name)
            axes.fill_between(trials, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
    for axes, title in zip(panels, ("Best fitness so far", "Mean fitness"), strict=True):
        axes.axhline(GOOD_FITNESS, color=GREY, linestyle=":")
        axes.set(title=title, xlabel="Trials", ylim=(0, 100))
    panels[0].legend(loc="lower right", frameon=False)
    study.page.heading("Figure 4: the speed of learning")
    caption = (
        "Means across runs, with 95% intervals. The left panel is the paper's. A best score is "
        "partly luck, so the right one adds the mean of each generation's trials."
    )
    study.page.figure("figure 4", figure, caption)


def _table_1(study: Study, results: dict[str, Result]) -> None:
    rows: list[dict[str, Any]] = []
    samples = []
    for name, result in results.items():
        trials, published = trials_to_good_fitness(result), PUBLISHED_TRIALS[name]
        counted = np.where(np.isnan(trials), result.episodes, trials)
        samples.append(counted)
        figures = counted.mean(), counted.min(), counted.max(), Sample.of(counted).deviation
        reached = f"{np.isfinite(trials).sum()} of {len(trials)}"
        rows.append({"": name, "Runs": reached} | dict(zip(published, figures, strict=True)))
        every = f"{PUBLISHED_RUNS} of {PUBLISHED_RUNS}"
        rows.append({"": f"{name}, in the paper", "Runs": every} | published)

    varies = any(np.ptp(sample) for sample in samples)
    summaries = [figure for sample in samples for figure in Sample.of(sample)]
    p = stats.ttest_ind_from_stats(*summaries, alternative="less").pvalue if varies else np.nan
    verdict = statistics.judge(p < 0.05) if varies else statistics.Verdict.INCONCLUSIVE
    finding = (
        f"Trials to a fitness of 70: {samples[0].mean():,.0f} with coevolution and "
        f"{samples[1].mean():,.0f} without, one-sided p = {p:.3g} (the paper: 830, 1,440 and "
        f"{PUBLISHED_P}). That coevolution is faster: {verdict}."
    )
    study.page.heading("Table 1: trials to a fitness of 70")
    caption = "Runs is how many got there. One that didn't counts as its whole budget."
    study.page.table("table 1", rows, caption)
    study.report(finding)


def _table_2(study: Study, result: Result) -> None:
    rules = trees.take(result.state.search.representatives.rules, np.s_[:, :, 0])
    classes, sizes = behaviour_classes(rules), rules.in_use.sum(axis=-1)
    shares = 100 * classes.sum(axis=-1) / sizes  # class, run, species
    resting = resting_rules(rules)
    rows: list[dict[str, Any]] = []
    for species, published in enumerate(PUBLISHED_CLASSES):
        ours = map(statistics.bootstrap_interval, [*shares[..., species], sizes[:, species]])
        columns, name = (*CLASSES, "Rules"), f"Species {species + 1}"
        rows.append({"": name} | dict(zip(columns, ours, strict=True)))
        theirs = (*published, PUBLISHED_SIZES[species])
        rows.append({"": f"{name}, in the paper"} | dict(zip(columns, theirs, strict=True)))
    study.page.heading("Table 2: the species' niches")
    caption = (
        "The best rule set of each species' last generation: means over all runs, with 95% "
        "intervals. The paper took its first five runs."
    )
    study.page.table("table 2", rows, caption)
    own = shares[0, :, 0].mean(), shares[1, :, 1].mean()
    study.report(
        f"Rules in their species' seeded niche: {own[0]:.0f}% for food present and {own[1]:.0f}% "
        f"for food absent (the paper: 92% and 76%). That most stay in it: "
        f"{statistics.judge(min(own) > 50)}.",
    )

    study.page.heading("Resting when well fed")
    study.page.text(
        "The paper saw a third niche among the second species' general rules: stop when energy is "
        f"high. Here a rule counts if it sets speed 0 and needs energy from {WELL_FED} or more up "
        "to full. The finding is reproduced if most runs have such a general rule in that species."
    )
    general = (resting & classes[2])[:, 1].any(axis=-1)
    study.report(
        f"Resting when well fed: the second species has a general rule for it in {general.sum()} "
        f"of {len(general)} runs, so it is {statistics.judge(general.mean() > 0.5)}. With any "
        f"condition on food, it has one in {resting[:, 1].any(axis=-1).sum()} runs, and they are "
        f"{show(100 * resting[:, 1].sum() / sizes[:, 1].sum())}% of its rules.",
    )


def _final_team(study: Study, result: Result) -> None:
    team = trees.take(result.state.search.representatives, np.s_[0, :, 0])
    search = result.experiment.search
    study.page.heading("Figure 3: the first run's final team")
    study.page.text(
        "The evolved robot is blue and the enemy orange. An eaten pellet takes its eater's colour."
    )
    show_champion(study.page, "team", Controller(search.encoding, team, study.seed), search.task)
