"""Saved weights mean something only under the policy's code that they were trained with."""

import jax
import pytest
from commands import BRIEF, command, snapshot, train, write_project

GAIN = """
import jax.numpy as jnp
import sane_jax

class Gain(sane_jax.Policy):
    def initial_parameters(self):
        return jnp.zeros(2)

    def act(self, parameters, memory, observation, key):
        return jnp.argmax(parameters * (2 + observation[0])), memory
"""


def test_an_edited_policy_is_refused_or_told_of_and_a_comment_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (path := tmp_path / "gain.py").write_text(GAIN)
    train("task=lander.py", *BRIEF, "policy=gain.py", "hydra.run.dir=out")
    path.write_text(f"# A remark.{GAIN}")
    train("resume=out", "max_episodes=60")

    before = snapshot(tmp_path / "out")
    path.write_text(GAIN.replace("argmax(", "argmax(-"))
    assert "Gain has been edited" in train("resume=out", "max_episodes=90", ok=False).err
    assert snapshot(tmp_path / "out") == before
    monkeypatch.setattr(jax, "__version__", "99")  # so that only its actions can tell
    for arguments in (["evaluate"], ["export", "format=numpy"]):
        with pytest.warns(UserWarning, match="Gain has been edited"):
            command(*arguments, "run=out")
    command("report", "run=out")
    assert "Gain has been edited" in (tmp_path / "out/report.html").read_text()
