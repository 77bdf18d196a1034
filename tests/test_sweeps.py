import csv
import json
import os
import shutil

import pytest
from commands import BRIEF, outcome, results, snapshot, train, write_project
from hydra.experimental.callback import Callback

from sane_jax.storage import durable

GRID = ("pole_length=0.5,1", "algo.mutation_rate=null,0.01", "runs=3", "max_episodes=1000")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def batches(monkeypatch):
    """The number of jobs in each device batch that is trained."""
    sizes, original = [], durable.continue_training

    def counting(progresses, **options):
        sizes.append(len(progresses))
        return original(progresses, **options)

    monkeypatch.setattr(durable, "continue_training", counting)
    return sizes


def table(folder):
    return list(csv.DictReader((folder / "sweep.csv").read_text().splitlines()))


def test_a_sweep_compiles_as_often_as_one_job(cli, tmp_path):
    def compilations(*arguments):
        log = cli("train", *arguments, cwd=tmp_path, env={"JAX_LOG_COMPILES": "1"}).stderr
        return log.count("Finished XLA compilation")

    values = ("pole_length=0.5,0.6,1,1.5", "seed=0,7", "max_episodes=200,400", "runs=1,2")
    assert compilations("-m", *values, "algo.weight_range=2,2.5") == compilations() > 0


def test_batched_jobs_equal_those_of_hydras_own_launcher_and_those_run_alone(tmp_path, batches):
    numbers = ("pole_length=0.5,1", "seed=0,${hydra:job.num}", "++runs=1,3", "max_episodes=1000")
    naming = "hydra.sweep.subdir=${hydra.job.num}/${runs}/${hydra:runtime.choices.algo}"
    train("-m", *numbers, naming, "hydra.sweep.dir=batch")
    assert batches == [8]
    stock = ("hydra/launcher=basic", "hydra/sweeper=basic")
    train("-m", *numbers, naming, *stock, "hydra.sweep.dir=basic")
    assert table(tmp_path / "batch") == table(tmp_path / "basic")
    for row in table(tmp_path / "batch"):
        batch, basic = (tmp_path / way / row["folder"] for way in ("batch", "basic"))
        assert outcome(batch) == outcome(basic)
        assert (batch / "config.yaml").read_text() == (basic / "config.yaml").read_text()
    train("pole_length=1", "seed=7", "runs=3", "max_episodes=1000", "hydra.run.dir=alone")
    assert outcome(tmp_path / "alone") == outcome(tmp_path / "batch/7/3/sane")


def test_each_shape_is_one_batch_and_the_table_is_ranked(tmp_path, batches):
    printed = train("-m", *GRID, "hydra.sweep.dir=out").out
    assert batches == [2, 2]
    rows = table(tmp_path / "out")
    assert [row["rank"] for row in rows] == ["1", "2", "3", "4"]
    merits = []
    for row in rows:
        runs = results(tmp_path / "out" / row["folder"])["runs"]
        solved = [run["episodes"] for run in runs if run["solved"]]
        assert int(row["solved"]) == len(solved)
        assert row["pole_length"] == ("0.5", "1")[int(row["job"]) // 2]
        merits.append((-len(solved), sum(solved) if len(solved) == 3 else 0))
    assert merits == sorted(merits)
    assert len(set(merits)) > 1
    assert [line.split()[1] for line in printed.splitlines()[2:6]] == [row["job"] for row in rows]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pole_length=1,-1", "pole_length must be above 0"),
        ("pole_length=1,-1 hydra/launcher=basic", "pole_length must be above 0"),
        ("pole_length=1,-1 hydra/sweeper=basic", "pole_length must be above 0"),
        ("pole_length=1,-1 hydra.sweeper.max_batch_size=1", "pole_length must be above 0"),
        ("max_episodes=1000,1", "max_episodes must cover"),
        ("algo=sane,ga algo.networks=100", "algo.networks is not a setting"),
        ("algo=sane,nope", "algo=nope is unknown"),
        ("seed=1,2 hydra.sweep.subdir=same", "a folder of its own"),
    ],
)
def test_a_bad_job_is_refused_before_any_starts(tmp_path, batches, arguments, message):
    assert message in train("-m", *arguments.split(), "hydra.sweep.dir=out", ok=False).err
    assert not batches
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("launcher", ["batch", "basic"])
def test_a_failure_loses_no_other_job_and_resume_does_only_that_one(
    tmp_path, batches, monkeypatch, launcher
):
    counting = durable.continue_training

    def failing(progresses, **options):
        if progresses[0].experiment.algorithm.mutation_rate is None:
            raise RuntimeError("the device fell over")
        yield from counting(progresses, **options)

    with monkeypatch.context() as patch:
        patch.setattr(durable, "continue_training", failing)
        printed = train("-m", *GRID, f"hydra/launcher={launcher}", "hydra.sweep.dir=out", ok=False)
    assert "2 of 4 jobs did not finish" in printed.err
    assert "the device fell over" in printed.err
    assert "Traceback" in (tmp_path / "out/errors.txt").read_text()
    status = {row["job"]: row["status"] for row in table(tmp_path / "out")}
    assert status == {"0": "failed", "1": "finished", "2": "failed", "3": "finished"}

    finished = snapshot(tmp_path / "out/1")
    batches.clear()
    train("resume=out")
    assert sum(batches) == 2
    assert snapshot(tmp_path / "out/1") == finished
    assert {row["status"] for row in table(tmp_path / "out")} == {"finished"}
    assert not (tmp_path / "out/errors.txt").exists()


def test_resuming_a_sweep_raises_its_budget_and_nothing_else(tmp_path, batches):
    naming = "hydra.sweep.subdir=${hydra.job.override_dirname}"
    train("pole_length=1,2", "max_episodes=400", naming, "hydra.sweep.dir=out", "-m")
    before = snapshot(tmp_path)
    assert "init_from=" in train("resume=out", "seed=1", ok=False).err
    assert "already holds a sweep" in train("-m", "hydra.sweep.dir=out", ok=False).err
    assert "already holds a sweep" in train("hydra.run.dir=out", ok=False).err
    assert "one job's folder" in train("init_from=out", ok=False).err
    assert snapshot(tmp_path) == before
    assert "max_episodes must be" in train("resume=out", "max_episodes=-1", ok=False).err

    job = "max_episodes=400,pole_length=2"
    shutil.rmtree(tmp_path / "out" / job)
    train("resume=out")
    moved = (tmp_path / "out").rename(tmp_path / "a b")
    train("-m", "resume='a b'", "max_episodes=3000")
    train("pole_length=2", "max_episodes=3000", "hydra.run.dir=alone")
    assert outcome(moved / job) == outcome(tmp_path / "alone")
    batches.clear()
    train("resume='a b'", "hydra/launcher=basic")
    assert not batches


class Listener(Callback):
    def on_job_end(self, config, job_return, **_):
        heard = {"length": config.pole_length, "value": job_return.return_value}
        heard["greeting"] = os.environ["GREETING"]
        with open(f"{config.hydra.runtime.output_dir}/heard.json", "w") as file:  # noqa: PTH123
            json.dump(heard, file)


def test_users_callbacks_hear_of_each_job(tmp_path):
    listener = f"+hydra.callbacks.listener._target_={__name__}.Listener"
    greeting = "+hydra.job.env_set.GREETING=hello"
    train("-m", "pole_length=0.5,1", listener, greeting, "hydra.sweep.dir=out")
    [run] = results(tmp_path / "out/1")["runs"]
    heard = json.loads((tmp_path / "out/1/heard.json").read_text())
    assert heard == {"length": 1, "value": run["episodes"], "greeting": "hello"}


def test_a_job_that_was_extended_alone_keeps_its_budget(tmp_path, batches):
    train("-m", "pole_length=1,2", "max_episodes=400", "hydra.sweep.dir=out")
    train("resume=out/1", "max_episodes=1000")
    extended = snapshot(tmp_path / "out/1")
    for changes, budget in [((), 400), (("max_episodes=600",), 600), ((), 600)]:
        train("resume=out", *changes)
        assert {row["status"] for row in table(tmp_path / "out")} == {"finished"}
        assert results(tmp_path / "out/0")["max_episodes"] == budget
        assert snapshot(tmp_path / "out/1") == extended


def test_a_sweep_resumes_from_its_list_whatever_its_command_would_give_now(tmp_path, monkeypatch):
    monkeypatch.setenv("LENGTH", "2")
    length = "pole_length='${oc.decode:${oc.env:LENGTH}}'"
    train("-m", length, "seed=0,1", "max_episodes=400", "hydra.sweep.dir=out")
    before = outcome(tmp_path / "out/1")
    shutil.rmtree(tmp_path / "out/1")
    monkeypatch.delenv("LENGTH")
    train("resume=out")
    assert outcome(tmp_path / "out/1") == before


CONSTRAINED = '''
from lander import Lander

class Constrained(Lander):
    """The more it earns, the more it breaks a constraint."""

    def fitness(self, episode):
        return -episode.total_reward
'''


def test_jobs_are_ranked_by_fitness_and_none_is_solved_without_a_target(tmp_path):
    (write_project(tmp_path) / "limits.py").write_text(CONSTRAINED)
    printed = train("-m", "task=limits.py", *BRIEF, "task.bonus=5,1,3", "hydra.sweep.dir=out").out
    rows = table(tmp_path / "out")
    assert [(row["task.bonus"], row["test_fitness"]) for row in rows] == [
        ("1", "-2.0"),
        ("3", "-4.0"),
        ("5", "-6.0"),
    ]
    printed += train("resume=out/0").out
    assert "olved" not in printed and {row["solved"] for row in rows} == {""}
