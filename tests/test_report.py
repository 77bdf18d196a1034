"""The report and reproduce verbs, as a user runs them."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import sane_jax
from sane_jax import trees
from sane_jax.papers.study import Study
from sane_jax.report.animation import replay, steps_lasted
from sane_jax.report.page import Page


def table(folder, name):
    with (folder / "report" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def saved_runs(folder):
    return json.loads((folder / "results.json").read_text())["runs"]


@pytest.fixture(scope="module")
def reproduction(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduction")
    cli("reproduce", "paper=sane", "quick=true", "seed=5", "hydra.run.dir=out", cwd=folder)
    return folder / "out"


@pytest.mark.showcase
def test_the_reproduction_tabulates_what_its_runs_saved(reproduction):
    rows = {(row["Method"], row[""]): row for row in table(reproduction, "table_4_episodes")}
    for method, folder in (("SANE", "sane"), ("GENITOR", "genitor"), ("1-layer AHC", "ahc1")):
        runs = saved_runs(reproduction / "random" / folder)
        solved = [run["episodes"] for run in runs if run["solved"]]
        assert [run["seed"] for run in runs] == [5, 6, 7, 8]
        assert float(rows[method, "ours"]["Mean"]) == pytest.approx(np.mean(solved))
        assert int(rows[method, "ours"]["Failures"]) == len(runs) - len(solved)
    assert rows["SANE", "published"]["Mean"] == "1691"
    parts = {row["Claim"].split(":")[0] for row in table(reproduction, "verdicts")}
    assert parts == {"Table 4", "Table 5", "Figure 3", "Figure 4", "Section 6", "Section 8"}
    assert {run["generations"] for run in saved_runs(reproduction / "prolonged" / "ccga")} == {10}


@pytest.mark.showcase
def test_resuming_trains_nothing_twice(cli, reproduction):
    results = {path: path.stat().st_mtime_ns for path in reproduction.rglob("results.json")}
    verdicts = table(reproduction, "verdicts")
    (reproduction / "report.html").unlink()
    cli("reproduce", "resume=out", cwd=reproduction.parent)
    assert results == {path: path.stat().st_mtime_ns for path in results}
    assert table(reproduction, "verdicts") == verdicts
    assert (reproduction / "report.html").exists()


@pytest.mark.showcase
def test_a_runs_report_has_every_picture(cli, reproduction):
    folder = reproduction / "random" / "sane"
    cli("report", f"run={folder}", cwd=reproduction.parent)
    pictures = {path.stem.removeprefix("champion_") for path in (folder / "report").glob("*.png")}
    assert pictures == {"learning", "starts", "network", "neurons"}
    assert Image.open(folder / "report" / "champion_at_work.gif").n_frames > 50
    episodes = [int(row["Episodes"]) for row in table(folder, "runs")]
    assert episodes == [run["episodes"] for run in saved_runs(folder)]


@pytest.mark.showcase
def test_a_folder_of_jobs_is_compared_by_what_differs(cli, reproduction):
    folder = reproduction / "long"
    cli("report", f"run={folder}", cwd=reproduction.parent)
    assert [row[""] for row in table(folder, "outcome")] == ["algo=CCGA", "algo=GA", "algo=SANE"]
    assert (folder / "report" / "outcome_by_algo.png").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("report", "run=nowhere"), "run must be the folder of a run or a sweep"),
        (("report", "run=out"), "reproduce resume=out"),
        (("reproduce", "paper=snae"), "Did you mean sane?"),
        (("reproduce", "paper=sane", "hydra.run.dir=out"), "hydra.run.dir is not empty"),
        (("reproduce", "resume=out", "quick=false"), "quick can't change"),
        (("reproduce", "resume=nowhere"), "resume must be a folder that reproduce made"),
    ],
)
@pytest.mark.showcase
def test_bad_input_gets_one_line(cli, reproduction, arguments, words):
    [line] = cli(*arguments, cwd=reproduction.parent, ok=False).stderr.splitlines()
    assert words in line


def test_a_study_carries_populations_over_and_replays_a_champion(tmp_path):
    task, study = sane_jax.CartPole(), Study(tmp_path, Page(""))
    experiment = sane_jax.Experiment(algorithm=sane_jax.SANE(), task=task, max_steps=200)
    first = study.train("", {"first": experiment})["first"]
    brief = experiment.replace(seed=9, max_episodes=200, max_steps=1)
    second = study.train("", {"second": brief}, init_from={"second": first})["second"]
    np.testing.assert_array_equal(second.state.search, first.state.search)

    episodes = replay(first.champion(0), task, first.state.champion_episode[0], 200)
    assert (episodes.steps[-1], episodes.terminated[-1]) == (200, False)
    starts = trees.take(episodes.state, np.array([0, 0]))
    starts.angle[1], starts.angular_velocity[1] = 0.2, 1.0  # past 12 degrees in one step
    assert steps_lasted(first.champion(0), task, starts, 200).tolist() == [200, 0]
