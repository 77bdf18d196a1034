"""SAMUEL from end to end: users' rule files, other tasks, and the paper's experiment."""

import csv

import numpy as np
import pytest

import sane_jax
from sane_jax import SAMUEL, Box, CartPole, Discrete, SettingError, Task, trees
from sane_jax.papers.ccga import behaviour_classes, resting_rules
from sane_jax.rules.text import parse_rules
from sane_jax.tasks.foraging import VOCABULARY


def test_rules_balance_a_pole_and_the_saved_champion_seeds_a_new_search(tmp_path):
    task = CartPole(start="centered")
    result = sane_jax.train(SAMUEL(), task, runs=2, max_steps=500, max_episodes=20_000)
    assert result.solved.all() and result.generations.max() > 1
    sane_jax.save_result(result, tmp_path)

    champion = result.champion(1).genome.rules
    seeds = SAMUEL(seed_rules=tmp_path / "champion_1.rules").encoding(task).seeds
    for saved, read in zip(*(trees.take(x[:4], x.in_use) for x in (champion, seeds)), strict=True):
        np.testing.assert_array_equal(saved, read)


class Blank(Task):
    inputs: int
    actions: int
    observation_space = property(lambda self: Box(np.zeros(self.inputs), 1))
    action_space = property(lambda self: Discrete(self.actions))
    reset = step = None


@pytest.mark.parametrize(
    ("task", "reason"),
    [(Blank(inputs=100, actions=2), "32 sensors"), (Blank(inputs=2, actions=999), "256 actions")],
)
def test_a_task_too_large_for_rules_is_refused(task, reason):
    with pytest.raises(SettingError, match=f"can't control Blank: .*{reason}.*algo=sane"):
        SAMUEL().encoding(task)


def test_rules_are_classed_as_in_the_paper():
    text = """if food is present and energy in 80..100 then speed 0, turn 0
        if food is absent and energy in 50..90 then speed 0, turn 0
        if energy in 50..100 then speed 0, turn any
        if energy in 90..100 then speed 0..2, turn 0
        always speed 0, turn 0"""
    rules = parse_rules(text, VOCABULARY)
    assert behaviour_classes(rules).T.tolist() == [[1, 0, 0], [0, 1, 0], *[[0, 0, 1]] * 3]
    assert resting_rules(rules).tolist() == [True, False, True, False, False]


@pytest.mark.showcase
def test_the_quick_reproduction(cli, tmp_path):
    process = cli("reproduce", "paper=ccga", "quick=true", "hydra.run.dir=out", cwd=tmp_path)
    assert "reconstruction" in process.stdout and "Resting when well fed" in process.stdout
    out = tmp_path / "out"
    assert list(out.rglob("*.gif")) and list(out.rglob("figure*4.png"))
    assert "# Species 2: " in (out / "coevolution" / "champion_0.rules").read_text()

    [table] = out.rglob("table*1.csv")
    means = {row[0]: float(row[2]) for row in list(csv.reader(table.read_text().splitlines()))[1:]}
    for name in ("coevolution", "standard"):
        history = np.genfromtxt(out / name / "history.csv", delimiter=",", names=True)
        runs = [history[history["seed"] == seed] for seed in range(3)]
        trials = [min(run["episodes"][run["best_fitness"] >= 70], default=1_000) for run in runs]
        assert means[name] == pytest.approx(np.mean(trials), rel=1e-3)
        assert np.mean([run["mean_fitness"][-1] - run["mean_fitness"][0] for run in runs]) > 0
