import json
import shutil
import signal

import jax
import pytest
import yaml
from commands import (
    ENDLESS,
    ROOT,
    episodes_saved,
    outcome,
    results,
    snapshot,
    started,
    train,
    wait_until,
)

import sane_jax
from sane_jax.cli import reproduce
from sane_jax.papers.study import Study
from sane_jax.report.page import Page

SETTINGS = ("runs=3", "pole_length=0.75", "algo.mutation_rate=0.002", "seed=5")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short(tmp_path):
    train(*SETTINGS, "max_episodes=400", "hydra.run.dir=short")
    return tmp_path / "short"


def test_resume_needs_no_other_setting_and_can_raise_the_budget(tmp_path, short):
    train(*SETTINGS, "max_episodes=9000", "hydra.run.dir=long")
    assert outcome(short) != outcome(tmp_path / "long")
    moved = short.rename(tmp_path / "moved")
    train("resume=moved", "max_episodes=9000")
    assert outcome(moved) == outcome(tmp_path / "long")
    assert (moved / "config.yaml").read_text() == (tmp_path / "long/config.yaml").read_text()
    before = snapshot(tmp_path)
    train("resume=moved")
    train("resume=moved", *SETTINGS, "algo=sane")
    assert snapshot(tmp_path) == before
    assert {path.name for path in tmp_path.iterdir()} == {"long", "moved"}

    first, second = json.loads((moved / "provenance.json").read_text())["starts"]
    assert first["versions"]["jax"] == jax.__version__
    assert first["device"] == second["device"] == results(moved)["device"]


def test_mistakes_are_named_and_change_nothing(tmp_path, short):
    before = snapshot(tmp_path)
    for arguments, message in [
        ("resume=short pole_length=1", "Error: pole_length was 0.75"),
        ("resume=short algo.weight_range=1", "init_from="),
        ("resume=short max_episodes=200", "max_episodes must be at least 400"),
        ("resume=short hydra.run.dir=other", "hydra.run.dir can't change"),
        ("resume=short init_from=short", "Give one"),
        ("-m resume=short seed=1,2", "init_from=short"),
        ("resume=nowhere", "resume must be the folder of a run"),
        ("init_from=short algo=qlearning", "init_from holds another kind or size"),
        ("hydra.run.dir=short", "go on with resume="),
        ("-m hydra.sweep.dir=short", "already holds a run"),
        ("-m hydra.sweep.dir=. hydra.sweep.subdir=short", "already holds a run"),
        ("checkpoint_seconds=-1", "checkpoint_seconds must be at least 0"),
        ("tensorboard=maybe", "tensorboard must be true or false"),
        ("objective=speed", "objective must be one of"),
    ]:
        assert message in train(*arguments.split(), ok=False).err, arguments
        assert snapshot(tmp_path) == before, arguments


def test_init_from_takes_the_population_and_the_settings(tmp_path, short):
    train("init_from=short", "pole_length=1", "max_episodes=2000", "hydra.run.dir=next")
    algorithm, common = sane_jax.SANE(mutation_rate=0.002), {"seed": 5, "runs": 3}
    first = sane_jax.train(
        algorithm, sane_jax.CartPole(pole_length=0.75), max_episodes=400, **common
    )
    task = sane_jax.CartPole(pole_length=1)
    expected = sane_jax.train(algorithm, task, init_from=first, max_episodes=2000, **common)
    sane_jax.save_result(expected, "expected")
    assert outcome(tmp_path / "next")[1] == (tmp_path / "expected/history.csv").read_text()

    train("-m", "init_from=short", "pole_length=2,1", "max_episodes=2000", "hydra.sweep.dir=many")
    assert outcome(tmp_path / "many/1") == outcome(tmp_path / "next")
    shutil.rmtree(short)
    train("resume=next", "max_episodes=4000")
    train("resume=many", "max_episodes=4000")
    assert outcome(tmp_path / "many/1") == outcome(tmp_path / "next")


def test_the_environment_is_saved_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setenv("LENGTH", "0.7")
    train("pole_length='${oc.decode:${oc.env:LENGTH}}'", "max_episodes=200", "hydra.run.dir=run")
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["pole_length"] == 0.7


def test_a_run_survives_sigkill_and_sigterm(tmp_path):
    folder = tmp_path / "run"
    with started(
        *ENDLESS, "max_episodes=1e9", "checkpoint_seconds=0", "hydra.run.dir=run"
    ) as first:
        wait_until(lambda: episodes_saved(folder), first)
        assert "in use by another process" in train("resume=run", ok=False).err
        first.kill()
        assert first.wait() == -signal.SIGKILL

    # Only the signal can move the checkpoint on. A new segment shows that there is news.
    killed_at, segments = episodes_saved(folder), len(list(folder.glob("history/0*")))
    with started("resume=run", "checkpoint_seconds=1e6") as second:
        wait_until(lambda: len(list(folder.glob("history/0*"))) > segments, second)
        second.terminate()
        output = second.communicate()[0]
    assert second.returncode == 128 + signal.SIGTERM
    assert "resume=run" in output
    assert "Traceback" not in output
    assert episodes_saved(folder) > killed_at

    budget = f"max_episodes={episodes_saved(folder) + 2000}"
    train("resume=run", budget)
    train(*ENDLESS, budget, "hydra.run.dir=unbroken")
    assert outcome(folder) == outcome(tmp_path / "unbroken")


def test_a_run_of_a_reproduction_resumes_like_any_other(tmp_path):
    task = sane_jax.CartPole(pole_length=2)
    experiment = sane_jax.Experiment(algorithm=sane_jax.SANE(), task=task, max_episodes=200)
    Study(tmp_path, Page(""), config_of=reproduce._config_of).train("", {"part": experiment})
    train("resume=part", "max_episodes=400")
    train("pole_length=2", "max_episodes=400", "hydra.run.dir=unbroken")
    assert outcome(tmp_path / "part") == outcome(tmp_path / "unbroken")


RELEASED = ROOT / "tests" / "version_1"


def test_a_run_of_an_old_reproduction_names_its_classes_by_their_old_modules(tmp_path):
    config = shutil.copytree(RELEASED / "qlearning", tmp_path / "run") / "config.yaml"
    text = config.read_text().replace("sane_jax.QL", "sane_jax.algorithms.qlearning.QL")
    config.write_text(text.replace("sane_jax.CartPole", "sane_jax.tasks.cartpole.CartPole"))
    assert "algorithms.qlearning" in config.read_text()
    assert "Results, history and champions are in" in train("resume=run").out


def test_an_old_sweep_keeps_the_changes_that_it_was_last_resumed_with(tmp_path):
    folder = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    record = json.loads((folder / "sweep.json").read_text())
    record["arguments"] += ["++hydra.sweep.resumed={}", "++hydra.sweep.resumed.max_episodes=96"]
    (folder / "sweep.json").write_text(json.dumps(record))
    shutil.rmtree(folder / "1")
    train("resume=sweep")
    assert [results(folder / job)["max_episodes"] for job in "01"] == [96, 96]
