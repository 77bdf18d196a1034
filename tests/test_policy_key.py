"""policy=, kernel=plain and init_from on the command line, against the same calls in Python."""

import shutil

import jax
import numpy as np
import pytest
from commands import BRIEF, command, results, train, write_project

import sane_jax

OWN_POLICY = """
import jax.numpy as jnp
import sane_jax
from physics import START

class Gain(sane_jax.Policy):
    size: int = 2

    def initial_parameters(self):
        return jnp.full(self.size, START)

    def act(self, parameters, memory, observation, key):
        return jnp.argmax(parameters * (1 + observation[0])), memory
"""
MODULES = """
import flax.linen as nn
import numpy as np

class Pilot(nn.Module):
    outputs: int
    bias: bool = True

    @nn.compact
    def __call__(self, observation):
        return nn.Dense(self.outputs, use_bias=self.bias)(observation)

TUNED = {"params": {"Dense_0": {"kernel": np.float32([[3, -4]])}}}
"""


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path / "project"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def champion(folder):
    [loaded] = sane_jax.load_champions(folder)
    return loaded


def test_a_sweep_over_policies_and_a_run_that_inherits_one():
    train("-m", "task=lander.py", *BRIEF, "policy=mlp,null,linear", "hydra.sweep.dir=all")
    kinds = [type(champion(f"all/{job}").policy).__name__ for job in range(3)]
    assert kinds[::2] == ["MLP", "Linear"] and kinds[1] not in kinds[::2]

    train("init_from=all/2", "kernel=plain", "hydra.run.dir=next")
    assert isinstance(champion("next").policy, sane_jax.Linear)
    assert sane_jax.load_result("next").path == "plain"

    sane_jax.save_result(sane_jax.load_result("next"), "from_python")
    train("task=lander.py", *BRIEF, "init_from=from_python", "hydra.run.dir=last")
    assert isinstance(champion("last").policy, sane_jax.Linear)


def test_a_policys_own_keys_reach_it():
    shown = train("-m", "policy=mlp,recurrent", "policy.hidden=[32,32]", "--cfg", "job").out
    assert "sane_jax.MLP\n  hidden:\n  - 32\n  - 32" in shown
    for arguments, message in [
        ("policy.hidden=[3]", "policy=mlp"),
        ("policy=mpl", "Did you mean mlp?"),
        ("algo=es policy=mlp policy.hiden=[3]", "Did you mean hidden?"),
        ("algo=es policy=mlp policy.hidden=[0]", "policy.hidden"),
        ("algo=es policy=lander.py:Nothing", "must name something in"),
        ("policy=linear", "algo=es"),
    ]:
        [line] = train(*arguments.split(), ok=False).err.splitlines()
        assert message in line, arguments


def test_a_module_is_refined_from_its_own_weights_and_then_needs_no_file(tmp_path):
    pytest.importorskip("flax")
    (path := tmp_path / "project/nets.py").write_text(MODULES)
    network = "policy=nets.py:Pilot", "policy.bias=false", "init_from=nets.py:TUNED"
    train("task=lander.py", *BRIEF, *network, "hydra.run.dir=out")
    # Every genome scores alike, so the first champion stands.
    np.testing.assert_array_equal(jax.tree.leaves(champion("out").parameters), [[[3, -4]]])

    path.write_text(MODULES.partition("TUNED")[0])
    train("resume=out", "max_episodes=60")
    path.write_text(MODULES.replace("(observation)", "(-observation)"))
    assert "policy no longer computes" in train("resume=out", "max_episodes=90", ok=False).err
    path.unlink()
    command("evaluate", "run=out")
    command("export", "run=out", "format=numpy")


def test_a_policy_class_goes_with_its_project(tmp_path, monkeypatch):
    (tmp_path / "project/nets").mkdir()
    (tmp_path / "project/nets/gain.py").write_text(OWN_POLICY)
    (tmp_path / "project/nets/physics.py").write_text("START = 0.5")  # not the task's physics.py
    train("task=lander.py", *BRIEF, "policy=nets/gain.py", "hydra.run.dir=out")
    assert results(tmp_path / "project/out")["runs"][0]["test_return"] == 1

    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "moved"))
    assert "mean return of 1 " in command("evaluate", "run=out").out
    command("export", "run=out", "format=numpy")
    train("resume=out", "max_episodes=60")

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "a stranger's"))
    assert "trust=true" in command("export", "run=out", "format=numpy", ok=False).err
    command("export", "run=out", "format=numpy", "policy=nets/gain.py")
