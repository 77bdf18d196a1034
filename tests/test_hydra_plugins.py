import json
import signal
from pathlib import Path

import psutil
import pytest
import yaml
from commands import (
    BRIEF,
    ENDLESS,
    ROOT,
    episodes_saved,
    outcome,
    results,
    snapshot,
    started,
    train,
    wait_until,
    write_project,
)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name):
    return "--config-dir", ROOT / "examples", "-m", f"+sweep={name}", "hydra.sweep.dir=out"


def test_joblib_workers_share_a_gpu_and_give_the_same_results(cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    printed = cli("train", *example("joblib"), "pole_length=0.5,1", cwd=tmp_path).stdout
    assert "All 2 jobs are in" in printed
    train("pole_length=1", "hydra.run.dir=alone")
    assert outcome(tmp_path / "out/1") == outcome(tmp_path / "alone")
    [start] = json.loads((tmp_path / "out/1/provenance.json").read_text())["starts"]
    assert start["xla"]["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_a_preempted_submitit_job_goes_on_where_it_was(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    settings, folder = (*ENDLESS, "max_episodes=1.5e6"), tmp_path / "out/0"
    with started(*example("slurm_local"), *settings, "checkpoint_seconds=0") as sweep:
        wait_until(lambda: episodes_saved(folder), sweep)
        children = psutil.Process(sweep.pid).children(recursive=True)
        [job] = [each for each in children if "submitit.core._submit" in each.cmdline()]
        for number in (signal.SIGTERM, signal.SIGUSR2):  # as Slurm does
            job.send_signal(number)
        output = sweep.communicate()[0]
    assert sweep.returncode == 0, output
    assert len(json.loads((folder / "provenance.json").read_text())["starts"]) == 2
    train(*settings, "hydra.run.dir=unbroken")
    assert outcome(folder) == outcome(tmp_path / "unbroken")


def test_the_slurm_example_is_checked_without_its_gpu_before_it_is_submitted(cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    refusal = cli("train", *example("slurm"), "pole_length=1,-1", cwd=tmp_path, ok=False)
    assert "pole_length must be above 0" in refusal.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_optuna_finds_the_best_job_in_either_direction(tmp_path, direction):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = ("hydra.sweeper.n_trials=8", "hydra.sweeper.n_jobs=4")
    search += (f"hydra.sweeper.direction={direction}",)
    if direction == "maximize":
        search += ("hydra.sweeper.storage=sqlite:///study.db",)
    train(*example("optuna"), *search, "runs=2", "max_episodes=choice(200,5000)")
    jobs = [results(tmp_path / "out" / str(number))["runs"] for number in range(8)]
    solved = [runs for runs in jobs if all(run["solved"] for run in runs)]
    assert 0 < len(solved) < len(jobs)
    best = yaml.safe_load((tmp_path / "out/optimization_results.yaml").read_text())
    assert abs(best["best_value"]) == min(
        sum(run["episodes"] for run in runs) / 2 for runs in solved
    )

    if direction == "minimize":
        before = snapshot(tmp_path / "out/7")
        train("resume=out")
        assert snapshot(tmp_path / "out/7") == before


@pytest.mark.filterwarnings("ignore")
def test_optuna_tunes_a_users_task_in_a_project_that_then_moves(tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    monkeypatch.chdir(write_project(tmp_path / "project"))
    search = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.sampler.seed=0")
    search += ("task=lander.py:Lander", "task.bonus=interval(0.5,2)", "hydra.sweep.dir=out")
    train("-m", *search, *BRIEF)
    scores = [results(Path("out", job))["runs"][0]["test_fitness"] for job in "0123"]
    best = yaml.safe_load(Path("out/optimization_results.yaml").read_text())
    assert best["best_params"]["task.bonus"] == pytest.approx(max(scores) - 1, abs=1e-5)

    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "moved"))
    train("resume=out", "max_episodes=60")
    assert results(Path("out/3"))["max_episodes"] == 60


def test_optuna_may_allow_trials_with_bad_settings(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = (*example("optuna"), "hydra.sweeper.n_trials=8", "runs=1", "pole_length=1,-1")
    assert "pole_length must be above 0" in train(*search, ok=False).err
    train(*search, "hydra.sweeper.max_failure_rate=1")
    assert 0 < len(list(tmp_path.glob("out/*/results.json"))) < 8
