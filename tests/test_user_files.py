"""A result belongs to the user's code as it is now, wherever the project has gone."""

import json
import shutil
import sys

import pytest
import yaml
from commands import BRIEF, command, results, train, write_project


@pytest.fixture(autouse=True)
def in_a_new_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def score(folder, name="results.json"):
    [run] = json.loads((folder / name).read_text())["runs"]
    return run["test_return"]


def evaluated(tmp_path, *arguments):
    shutil.rmtree(tmp_path / "evaluation", ignore_errors=True)
    printed = command("evaluate", *arguments, f"hydra.run.dir={tmp_path}/evaluation")
    return score(tmp_path / "evaluation", "evaluation.json"), printed.out + printed.err


@pytest.mark.parametrize(
    ("reading", "launcher"),
    [("top", "batch"), ("inside", "batch"), ("inside", "basic"), ("path", "batch")],
)
def test_each_file_of_a_sweep_has_its_own_neighbours(tmp_path, reading, launcher):
    for version in (1, 2):
        write_project(tmp_path / f"v{version}", reward=version, reading=reading)
    path = list(sys.path)
    files = "task=v1/lander.py,v2/lander.py"
    train("-m", files, *BRIEF, f"hydra/launcher={launcher}", "hydra.sweep.dir=out")
    assert [score(tmp_path / "out" / job) for job in "01"] == [1, 2]
    assert "v2/lander.py" in (tmp_path / "out/sweep.csv").read_text()
    assert "physics" not in sys.modules and sys.path == path


def test_a_copied_project_uses_its_own_files_and_a_moved_one_still_works(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path / "first"))
    train("task=lander.py", *BRIEF, "hydra.run.dir=out/run")
    train("-m", "task=lander.py", *BRIEF, "seed=1,2", "hydra.sweep.dir=out/sweep")

    monkeypatch.chdir(shutil.copytree(tmp_path / "first", tmp_path / "copy"))
    (tmp_path / "copy/physics.py").write_text("REWARD = 2.0  # edited\n")
    reward, printed = evaluated(tmp_path, "run=out/run")
    assert reward == 2 and "has changed" in printed
    assert "init_from=" in train("resume=out/run", "max_episodes=60", ok=False).err

    monkeypatch.chdir(tmp_path)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    reward, printed = evaluated(tmp_path, "run=moved/out/run")
    assert reward == 1 and "has changed" not in printed
    shutil.rmtree(moved / "out/sweep/1")
    for folder, job in (("run", "run"), ("sweep", "sweep/1")):
        train(f"resume=moved/out/{folder}", "max_episodes=60")
        assert results(moved / "out" / job)["max_episodes"] == 60
    command("report", "run=moved/out/run")
    assert "left out" not in (moved / "out/run/report.html").read_text()


def test_a_run_and_its_file_may_each_move_alone(tmp_path):
    write_project(tmp_path / "a, b")
    train('task="a, b/lander.py"', "task.bonus=3", *BRIEF, "hydra.run.dir=run")
    saved = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["task"]
    assert saved == {"_target_": f"{tmp_path}/a, b/lander.py:Lander", "bonus": 3, "spare": "text"}

    (tmp_path / "old").mkdir()
    (tmp_path / "run").rename(tmp_path / "old/run")
    assert evaluated(tmp_path, "run=old/run")[0] == 4
    reward, printed = evaluated(tmp_path, "run=old/run", "task.bonus=5")
    assert reward == 6 and "has changed" not in printed

    (tmp_path / "a, b").rename(tmp_path / "code")
    assert "task=" in command("evaluate", "run=old/run", ok=False).err
    assert evaluated(tmp_path, "run=old/run", "task=code/lander.py")[0] == 4
    train("resume=old/run", "task=code/lander.py", "max_episodes=60")
    assert evaluated(tmp_path, "run=old/run")[0] == 4


def test_a_file_is_imported_afresh_for_each_environment(tmp_path):
    write_project(tmp_path, reward="float(__import__('os').environ['REWARD'])")
    for_each_job = "+hydra.job.env_set.REWARD=${seed}", "task.bonus='${oc.decode:${oc.env:REWARD}}'"
    train("-m", "task=lander.py", *BRIEF, "seed=1,2", *for_each_job, "hydra.sweep.dir=out")
    assert [score(tmp_path / "out" / job) for job in "01"] == [2, 4]

    per_job = "+hydra.job.env_set.XLA_NOTE=${seed}", "+hydra.job.env_set.REWARD=1"
    refusal = train("-m", "task=lander.py", *BRIEF, "seed=1,2", *per_job, ok=False)
    assert "env_set.XLA_NOTE can't differ" in refusal.err


def test_jax_is_set_up_before_a_file_can_start_it(cli, tmp_path):
    """The file makes an array as it is imported, and then stops the command with what it sees."""
    (tmp_path / "eager.py").write_text(
        "import jax\nTABLE = jax.numpy.arange(3)\n"
        "raise ValueError(f'{jax.config.jax_platforms} on {jax.device_count()} devices')"
    )
    settings = "task=eager.py", "device=cpu", "+hydra.job.env_set.JAX_NUM_CPU_DEVICES=3"
    for mode in ([], ["-m"]):
        printed = cli("train", *mode, *settings, cwd=tmp_path, ok=False, env={"JAX_PLATFORMS": ""})
        assert "cpu on 3 devices" in printed.stderr


def test_help_lists_the_settings_of_a_file(tmp_path):
    write_project(tmp_path)
    assert "bonus: 0.0" in train("task=lander.py", "--help").out


REGISTERING = {
    "gymnasium": """
import gymnasium, numpy as np, sane_jax

class Paying(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (PAY,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(PAY, np.float32), {}

    def step(self, action):
        return np.zeros(PAY, np.float32), PAY, True, False, {}

if UNGUARDED or "Paying-v0" not in gymnasium.registry:
    gymnasium.register("Paying-v0", Paying)

class Task(sane_jax.GymnasiumTask):
    name = "Paying-v0"
""",
    "gymnax": """
import gymnax, sane_jax
from gymnax.environments import CartPole

class Paying(CartPole):
    def step_env(self, *arguments):
        observation, state, _, *rest = super().step_env(*arguments)
        return observation, state, float(PAY), *rest

gymnax.register("Paying-v0", Paying)

class Task(sane_jax.GymnaxTask):
    name = "Paying-v0"
""",
}


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize(
    ("library", "files"),
    [
        ("gymnasium", "v1/paying.py,v2/paying.py"),
        ("gymnasium", "first.py,second.py"),
        ("gymnax", "v1/paying.py,v2/paying.py"),
    ],
)
def test_each_file_of_a_sweep_has_the_environment_that_it_registered(tmp_path, library, files):
    pytest.importorskip(library)
    for pay, name in enumerate(files.split(","), 1):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(
            f"PAY, UNGUARDED = {pay}, {'/' not in name}{REGISTERING[library]}"
        )
    train("-m", "seed=1,2", f"task={files}", *BRIEF, "max_steps=1", "hydra.sweep.dir=out")
    assert [score(tmp_path / "out" / job) for job in "0123"] == [1, 2, 1, 2]
