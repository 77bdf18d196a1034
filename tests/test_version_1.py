"""Folders that release 0.1.0 wrote, for every method, must stay usable.

version_1/ holds them as if they had been trained in /project, and actions.json what that release's
champions answered to some observations.
"""

import json
import shutil
from collections import Counter

import jax
import numpy as np
import plain
import pytest
from commands import command, results, train
from conftest import ROOT

import sane_jax
from sane_jax.storage import migrations, records
from sane_jax.storage.archive import read_archive, write_archive

RELEASED = ROOT / "tests" / "version_1"
ANSWERS = json.loads((RELEASED / "actions.json").read_text())
NOT_NETWORKS = ("ahc1", "qlearning", "samuel", "ccga_samuel")
QUICK = ("sane", "lander")


def marked(names):
    showcase = pytest.mark.showcase
    return [name if name in QUICK else pytest.param(name, marks=showcase) for name in names]


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    for path in (*tmp_path.glob("*/config.yaml"), tmp_path / "sweep" / "sweep.json"):
        path.write_text(path.read_text().replace("/project", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_acts_as_released(champions, name):
    answers = ANSWERS[name]
    for champion, expected in zip(champions, answers["actions"], strict=True):
        actions = [champion(observation) for observation in answers["observations"]]
        np.testing.assert_allclose(actions, expected, atol=1e-4)


@pytest.mark.parametrize("name", ANSWERS)
def test_champions_act_as_they_did_and_survive_saving_again(name, tmp_path):
    assert_acts_as_released(sane_jax.load_champions(RELEASED / name), name)
    path = tmp_path / "champions.safetensors"
    write_archive(path, "champions", read_archive(RELEASED / name / path.name, "champions"))
    assert b"sane_jax." not in path.read_bytes()
    assert_acts_as_released(sane_jax.load_champions(tmp_path), name)


@pytest.mark.parametrize("name", marked(ANSWERS))
def test_a_folder_evaluates_exports_and_resumes(project, name):
    folder = project / name
    before, history = results(folder), (folder / "history.csv").read_text().splitlines()

    command("evaluate", f"run={name}", "trust=true", "hydra.run.dir=evaluation")
    evaluated = json.loads((project / "evaluation" / "evaluation.json").read_text())["runs"]
    for now, then in zip(evaluated, before["runs"], strict=True):
        assert now["test_return"] == pytest.approx(then["test_return"], rel=0.02)

    if name not in NOT_NETWORKS:
        command("export", f"run={name}", "format=numpy")
        assert (folder / "champion.py").exists()

    train(f"resume={name}", f"max_episodes={2 * before['max_episodes']}")
    for now, then in zip(results(folder)["runs"], before["runs"], strict=True):
        assert now["episodes"] > then["episodes"] or then["solved"]
        assert now["best_fitness"] >= then["best_fitness"]
    first = [line.split(",")[:6] for line in history[1:]]
    longer = [line.split(",")[:6] for line in (folder / "history.csv").read_text().splitlines()]
    assert all(row in longer for row in first)


@pytest.mark.showcase
@pytest.mark.parametrize("name", [*ANSWERS, "sweep"])
def test_a_folder_reports(project, name):
    command("report", f"run={name}", "trust=true")
    page = (project / name / "report.html").read_text()
    assert "The champion of seed" in page
    assert "left out" not in page and "be shown" not in page and "has changed" not in page


def test_an_interrupted_run_ends_as_an_unbroken_one(project):
    train("resume=interrupted")
    train("resume=sane", "max_episodes=960")
    assert results(project / "interrupted")["runs"] == results(project / "sane")["runs"]


def test_a_run_that_had_only_its_first_populations_goes_on_from_them(project):
    train("resume=seeded")
    train("init_from=sane", "hydra.run.dir=unbroken")
    assert results(project / "seeded")["runs"] == results(project / "unbroken")["runs"]


def test_a_run_that_never_ended_goes_on_with_the_scaling_that_it_trained_with(project):
    """Today's measurement would find the faint first input, and ahc2 would measure the fourth."""
    [released] = sane_jax.load_champions("barometer")
    for name in ("champions.safetensors", "results.json"):
        (project / "barometer" / name).unlink()
    train("init_from=barometer", "trust=true", "hydra.run.dir=next")
    train("resume=barometer", "trust=true", "max_episodes=80")
    observation = np.float32([101_325.5, 0.3, -0.2, 12])
    for folder in ("barometer", "next"):
        [now] = sane_jax.load_champions(folder)
        inputs = (each.policy.normalizer(observation) for each in (now, released))
        np.testing.assert_allclose(*inputs, rtol=1e-5)


class Clock(sane_jax.Task):
    action_space = sane_jax.Discrete(2)
    default_max_steps = 1

    def reset(self, key):
        return 2e9 + 4_000 * jax.random.normal(key, (1,))

    def step(self, state, action, key):
        return state, 0.0, True


def test_a_faint_signal_was_a_constant_however_large_its_offset():
    experiment = sane_jax.Experiment(algorithm=sane_jax.ES(), task=Clock())
    normalizer = migrations.unsaved_encoding(experiment).policy.normalizer
    assert normalizer.scale == pytest.approx([2 / 4e9])


@pytest.mark.parametrize(
    ("method", "task"), [("AHC2", "CartPole"), ("ESP", "DoublePole"), ("SAMUEL", "CartPole")]
)
def test_the_scaling_of_the_packages_own_tasks_has_not_changed(method, task):
    parts = {"algorithm": getattr(sane_jax, method)(), "task": getattr(sane_jax, task)()}
    experiment = sane_jax.Experiment(**parts)
    assert plain.same(migrations.unsaved_encoding(experiment), experiment.search.encoding)


def test_an_edit_is_noticed_before_and_after_resuming_but_a_new_setting_is_not(project):
    path = project / "lander.py"
    source = path.read_text()
    path.write_text(edited := source.replace("6 * action", "7 * action"))
    assert "its test return has changed" in train("resume=lander", "trust=true", ok=False).err

    path.write_text(source)
    train("resume=lander")
    assert None not in (run["test_fitness"] for run in results(project / "lander")["runs"])
    assert "edited" not in command("evaluate", "run=lander", "task.gravity=3").out
    path.write_text(edited)
    assert "its step has changed" in command("evaluate", "run=lander").out


def test_a_sweep_resumes(project):
    train("resume=sweep", "max_episodes=96")
    for now, then in zip(*(results(project / f)["runs"] for f in ("sweep/0", "sane")), strict=True):
        assert (now["episodes"], now["best_fitness"]) == (then["episodes"], then["best_fitness"])


def test_each_kind_of_record_has_a_name_of_its_own():
    names = Counter(kind.__name__ for kind in records.own_records())
    assert names["RealWeights"] == max(names.values()) == 1


@pytest.mark.parametrize("kind", ["SAMUEL", "sane_jax.tasks.cartpole:CartPole", "os:system"])
def test_a_file_can_build_nothing_but_records(kind):
    assert sane_jax.CartPole and sane_jax.SAMUEL
    with pytest.raises(TypeError, match="not a kind of record"):
        records.class_of(kind)
