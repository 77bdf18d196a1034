"""A run that was trained with JAX_ENABLE_X64=1 keeps its precision through every verb."""

import json

from commands import BRIEF, command, results, train, write_project

FINE = 1 + 2**-40


def test_a_run_in_double_precision_is_opened_in_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path, reward=FINE))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    settings = "task=lander.py", *BRIEF, "hydra.run.dir=out"
    cli("train", *settings, cwd=tmp_path, env={"JAX_ENABLE_X64": "1"})

    train("resume=out", "max_episodes=60")
    assert results(tmp_path / "out")["runs"][0]["test_return"] == FINE
    command("evaluate", "run=out", "hydra.run.dir=again")
    assert (
        json.loads((tmp_path / "again/evaluation.json").read_text())["runs"][0]["test_return"]
        == FINE
    )
    command("export", "run=out", "format=numpy")
    assert "REAL = np.float64" in (tmp_path / "out/champion.py").read_text()

    write_project(tmp_path, reward=2)
    command("report", "run=out")
    assert "has been edited" in (tmp_path / "out/report.html").read_text()
    monkeypatch.setenv("JAX_ENABLE_X64", "0")
    assert "Set JAX_ENABLE_X64=1" in train("resume=out", "max_episodes=90", ok=False).err
