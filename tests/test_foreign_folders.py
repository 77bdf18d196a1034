"""A folder from elsewhere is data: opening it runs and reads nothing that the user hasn't named."""

import csv
import datetime
import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from commands import BRIEF, ROOT, command, results, train, write_project
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from sane_jax import SaneJaxError
from sane_jax.cli.saved import as_data
from sane_jax.cli.settings import escaped

SECRET = "a-secret-value"
SPY = "import pathlib\npathlib.Path({mark!r}).touch()\n"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Someone else's project, with a run and a sweep."""
    folder = write_project(tmp_path_factory.mktemp("theirs") / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_STATE_HOME", str(folder.parent / "state"))
        train("task=lander.py", *BRIEF, "hydra.run.dir=run")
        train("-m", "task=lander.py", *BRIEF, "seed=0,1", "hydra.sweep.dir=sweep")
    return folder


@pytest.fixture
def download(published, tmp_path, monkeypatch):
    """A copy in which every module leaves a mark when it is imported."""
    folder = shutil.copytree(published, tmp_path / "download")
    source = (folder / "lander.py").read_text()
    for name in ("lander.py", "spy.py"):
        (folder / name).write_text(SPY.format(mark=str(tmp_path / "ran")) + source)
    monkeypatch.chdir(folder)
    (tmp_path / "installed").mkdir()
    monkeypatch.syspath_prepend(Path(shutil.copy(folder / "spy.py", tmp_path / "installed")).parent)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TOKEN", SECRET)
    yield folder
    sys.modules.pop("spy", None)


def ran(download):
    return (download.parent / "ran").exists()


def rewrite(path, **changes):
    """JSON is YAML too."""
    path.write_text(json.dumps(yaml.safe_load(path.read_text()) | changes))


CARTPOLE = {"_target_": "sane_jax.CartPole"}
GYMNASIUM = {"_target_": "sane_jax.GymnasiumTask"}
NAMING_CODE = {
    "its task file": {},
    "a module": {"task": {"_target_": "spy:Lander"}},
    "a dotted path": {"task": {"_target_": "spy.Lander"}},
    "a nested target": {"task": CARTPOLE | {"force": {"_target_": "spy.Lander"}}},
    "a Gymnasium id": {"task": GYMNASIUM | {"name": "spy:Env-v0"}},
    "an id in pieces": {"task": GYMNASIUM | {"name": "${a}${b}"}, "a": "spy:", "b": "Env-v0"},
    "an id elsewhere": {"task": GYMNASIUM | {"name": "${a.0.name}"}, "a": [{"name": "spy:E-v0"}]},
    "a whole section elsewhere": {"task": CARTPOLE | {"force": "${a}"}, "a": {"_target_": "spy.A"}},
}


@pytest.mark.parametrize("case", NAMING_CODE)
def test_no_verb_imports_what_a_run_names(download, case):
    rewrite(download / "run/config.yaml", **NAMING_CODE[case])
    errors = [train(f"{key}=run", ok=False).err for key in ("resume", "init_from")]
    assert all("trust=true" in error for error in errors)
    command("evaluate", "run=run", ok=False)
    assert not ran(download)


@pytest.mark.parametrize(
    "changes",
    [
        {"algo": {"_target_": "spy.Lander"}},
        {"policy": {"_target_": "spy.py:Lander"}},
        {"init_from": "spy.py:Lander"},
        {"hydra": {"callbacks": {"spy": {"_target_": "spy.Lander"}}}},
        {"defaults": [{"override hydra/launcher": "spy"}], "trust": True, "init_from": "spy.py:A"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_nor_what_its_other_settings_name(download, changes):
    rewrite(download / "run/config.yaml", task=CARTPOLE, **changes)
    for name in ("checkpoint.safetensors", "results.json"):
        (download / "run" / name).unlink()
    if "hydra" in changes:
        train("resume=run", "max_episodes=1", ok=False)
    else:
        assert "trust=true" in train("resume=run", ok=False).err
    assert not ran(download)


def test_a_report_is_made_without_the_code_and_tells_nothing_of_this_machine(download):
    rewrite(download / "run/config.yaml", seed="${oc.env:TOKEN}", kernel=["${oc.env:TOKEN}"])
    assert "trust=true" in command("report", "run=run").err
    page = (download / "run/report.html").read_text()
    assert "The champion of seed" in page and not ran(download)
    assert SECRET not in page and str(download.parent.parent) not in page


def test_ones_own_report_holds_no_value_from_the_environment(download):
    settings = "task.spare=${oc.env:TOKEN}", "hydra.run.dir=mine"
    train("task=lander.py", *BRIEF, *settings)
    train("init_from=mine", "hydra.run.dir=next")
    command("report", "run=next")
    page = (download / "next/report.html").read_text()
    assert "left out" not in page and "population_size" in page
    assert SECRET not in page and str(download.parent.parent) not in page


@pytest.mark.parametrize("naming", ["trust=true", "task=lander.py"])
def test_code_is_named_once(download, naming):
    command("evaluate", "run=run", naming)
    assert ran(download)
    train("resume=run")
    train("resume=sweep")


def test_a_known_file_vouches_for_no_other_code_in_its_place(download, published, monkeypatch):
    command("evaluate", f"run={published}/run", "trust=true")
    monkeypatch.chdir(download.parent)
    assert "trust=true" in command("evaluate", "run=download/run", ok=False).err

    shutil.copy(published / "lander.py", download)
    (download / "physics").mkdir()  # Python prefers a package to physics.py
    shutil.copy(download / "spy.py", download / "physics/__init__.py")
    assert "trust=true" in command("evaluate", "run=download/run", ok=False).err
    assert not ran(download)

    shutil.rmtree(download / "physics")
    command("evaluate", "run=download/run")


def test_seed_rules_are_read_only_from_rule_files(download):
    (download.parent / "private").write_text(SECRET)
    algorithm = {"_target_": "sane_jax.SAMUEL", "seed_rules": [str(download.parent / "private")]}
    rewrite(download / "run/config.yaml", task=CARTPOLE, algo=algorithm)
    refusal = train("init_from=run", ok=False).err
    assert "algo.seed_rules" in refusal and SECRET not in refusal

    (download / "link.rules").symlink_to(download.parent / "private")
    rewrite(download / "run/config.yaml", algo=algorithm | {"seed_rules": "link.rules"})
    assert SECRET not in train("init_from=run", ok=False).err


PIECES = ["${", "}", "\\", "oc.env:TOKEN", "oc.decode:", "'", "$", "{", " ", "seed"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example("\\\\${oc.env:TOKEN}")
@example("${ oc.env:TOKEN}")
@example("${oc.decode:'\\${oc.env:TOKEN}'}")
def test_no_saved_text_reaches_a_resolver(text):
    assert OmegaConf.create({"key": escaped(text)}).key == text
    saved = {"algo": {}, "task": {"name": text, "list": [text]}, "seed": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKEN", SECRET)
        try:
            read = as_data(saved, ROOT, trusted=True)
        except SaneJaxError:
            return
        assert SECRET not in str(OmegaConf.to_container(OmegaConf.create(read), resolve=True))


ARGUMENTS = [
    ["+hydra.callbacks.spy._target_=spy.Lander"],
    ["--config-dir", ".", "+extra=spy"],
    ["+task.spare=${oc.env:TOKEN}"],
    ["+task.spare=$\\{oc.env\\:TOKEN\\}"],
    ["+hydra.job.env_set.PYTHONPATH=."],
    ["hydra.sweep.subdir=../outside/${hydra.job.num}"],
    ["task=spy.py"],
    ["task=gymnasium", "task.name=spy:Env-v0"],
]


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=" ".join)
def test_a_sweeps_command_is_not_given_again(download, arguments):
    record = {"format_version": 1, "started_in": str(download), "init_from_config": None}
    (download / "sweep/sweep.json").write_text(
        json.dumps(record | {"arguments": ["-m", *arguments]})
    )
    refusal = train("resume=sweep", ok=False).err
    assert "trust=true" in refusal and SECRET not in refusal
    assert not ran(download)


def test_a_sweep_is_resumed_from_its_list_alone(download):
    path = download / "sweep/sweep.json"
    assert "trust=true" in train("resume=sweep", ok=False).err
    assert not ran(download)

    command("evaluate", "run=run", "task=lander.py")
    (download.parent / "ran").unlink()
    (download / "lander.py").write_text((download / "lander.py").read_text().split("touch()")[1])
    rewrite(path, arguments=["-m", *ARGUMENTS[0]])
    shutil.rmtree(download / "sweep/1")
    for launcher in ("basic", "batch"):
        train("resume=sweep", f"hydra/launcher={launcher}")
    assert results(download / "sweep/1")["runs"][0]["seed"] == 1
    assert not ran(download)

    rewrite(path, jobs=[json.loads(path.read_text())["jobs"][0] | {"folder": "../outside"}])
    assert "inside the sweep's" in train("resume=sweep", ok=False).err


def test_ones_own_sweep_is_not_ones_own_once_it_has_been_altered(download):
    train("resume=sweep", "trust=true")
    path = download / "sweep/sweep.json"
    jobs = json.loads(path.read_text())["jobs"]
    jobs[0]["overrides"].append("+hydra.job.env_set.REWARD=${oc.env:TOKEN}")
    rewrite(path, jobs=jobs)
    write_project(download, reward="__import__('os').environ.get('REWARD', 1)")
    assert SECRET not in train("resume=sweep").err


def test_a_run_of_the_last_release_is_ones_own_where_it_took_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    shutil.copy(ROOT / "tests/version_1/lander.py", tmp_path)
    folder = shutil.copytree(ROOT / "tests/version_1/lander", tmp_path / "lander")
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("/project", str(tmp_path)))
    assert "trust=true" in command("evaluate", "run=lander", ok=False).err

    notes = json.loads((folder / "provenance.json").read_text())
    notes["starts"][-1]["time"] = datetime.datetime.now().astimezone().isoformat()
    (folder / "provenance.json").write_text(json.dumps(notes))
    command("evaluate", "run=lander")


def test_swept_text_is_no_formula_in_the_table(download):
    train("-m", "task=lander.py", *BRIEF, "task.spare=@SUM,+A1,-1a", "hydra.sweep.dir=out")
    with (download / "out/sweep.csv").open() as file:
        assert {row["task.spare"] for row in csv.DictReader(file)} == {"'@SUM", "'+A1", "'-1a"}
