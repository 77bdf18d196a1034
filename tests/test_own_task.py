import json
import runpy
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from omegaconf import OmegaConf

import sane_jax
from sane_jax import Box, SettingError
from sane_jax.cli.settings import Settings
from sane_jax.cli.user_code import UserCode

TUTORIAL = Path(__file__).parent.parent / "examples" / "landing.py"


def test_the_tutorial_learns_to_land(capsys):
    champion = runpy.run_path(str(TUTORIAL), run_name="__main__")["result"].champion()
    assert "Lands gently from" in capsys.readouterr().out
    height, velocity = 25.0, -2.0
    for _ in range(300):
        velocity += 0.1 * (6 * float(champion([height, velocity])[0]) - 1.6)
        height += 0.1 * velocity
        if height <= 0:
            break
    assert height <= 0 and -1 < velocity < 0


def test_a_file_sweeps_and_is_rebuilt_from_another_folder(cli, tmp_path):
    shutil.copy(TUTORIAL, tmp_path / "rocket.py")
    settings = "algo=es", "task.gravity=1.6,50", "max_episodes=20000", "hydra.sweep.dir=out"
    cli("train", "-m", "task=rocket.py:Landing", *settings, cwd=tmp_path)
    light, heavy = (json.loads((tmp_path / f"out/{job}/results.json").read_text()) for job in "01")
    assert light["runs"][0]["test_return"] > 50 > heavy["runs"][0]["test_return"]

    cli("evaluate", "run=0", "hydra.run.dir=again", cwd=tmp_path / "out")
    [again] = json.loads((tmp_path / "out/again/evaluation.json").read_text())["runs"]
    assert again["test_return"] == light["runs"][0]["test_return"]


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (None, ":A", "does not exist"),
        ("x = = 1", ":A", r"SyntaxError.*line 1"),
        ("\n1 / 0", ":A", r"ZeroDivisionError.*mine.py, line 2"),
        ("A = 1", ":A", "It defines none"),
        (TUTORIAL.read_text(), ":Lander", "Did you mean Landing"),
        ("import sane_jax\nclass A(sane_jax.Task): pass", "", "no reset and step method"),
    ],
    ids=["absent", "syntax", "raises", "no task", "misspelt", "abstract"],
)
def test_a_file_that_gives_no_task_is_explained(tmp_path, source, name, message):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(SettingError, match=message):
        UserCode().load(f"{tmp_path}/mine.py{name}", "task")


def test_a_config_builds_nothing_but_components():
    with pytest.raises(SettingError, match="must be the class of a task"):
        Settings(OmegaConf.create({"task": {"_target_": "math.sqrt"}}), []).build("task")


class Combination(sane_jax.Task):
    """The reward is -1 until two dials both match cues that hide among 140 inputs."""

    action_space = sane_jax.MultiDiscrete([2, 3])
    observation_space = Box(np.full(140, -1), 1)
    default_max_steps = 2

    def reset(self, key):
        return jax.random.bernoulli(key)

    def observe(self, state):
        return jnp.zeros(140).at[128:].set(2.0 * state - 1)

    def step(self, state, action, key):
        opened = (action[0] == state) & (action[1] == 2 * state)
        return state, opened - 1.0, opened


def test_sane_learns_from_sparse_negative_rewards_and_inputs_past_the_papers_labels():
    result = sane_jax.train(sane_jax.SANE(), Combination(), max_episodes=200_000)
    assert result.test_return[0] == 0
    actions = [result.champion()(Combination().observe(state)).tolist() for state in (0, 1)]
    assert actions == [[0, 0], [1, 2]]


def test_a_fitness_function_is_searched_as_ask_and_tell_would():
    inputs, xor = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    spaces = {"observation_space": Box([0, 0], [1, 1]), "action_space": sane_jax.Discrete(2)}
    task = sane_jax.FitnessTask.of(lambda net: jnp.sum(net(inputs) == xor), target=4, **spaces)
    algorithm = sane_jax.GA(population_size=20, hidden_units=3, neurons="real")
    result = sane_jax.train(algorithm, task)
    assert result.solved[0] and result.test_return[0] == 4

    search, scores = sane_jax.AskTell(algorithm, **spaces), []
    for _ in range(result.generations[0]):
        scores += [sum(np.array([each(x) for x in inputs]) == xor) for each in search.ask()]
        search.tell(scores[-20:])
    assert scores.index(4) + 1 == result.episodes[0]
    np.testing.assert_allclose(search.champion().genome, result.champion().genome, rtol=1e-4)


def test_only_a_noisy_score_gets_several_starts():
    spaces = {"observation_space": Box([0], [1]), "action_space": Box([0], [1])}
    for function, expected in [(lambda network: 0, (1, 1)), (lambda network, key: 0, (8, 64))]:
        task = sane_jax.FitnessTask.of(function, **spaces)
        search = sane_jax.Experiment(algorithm=sane_jax.GA(), task=task).search
        assert (search.goal.starts, search.goal.trials) == expected


def test_an_edited_task_is_trained_afresh_and_never_resumed(cli, tmp_path):
    path, settings = tmp_path / "rocket.py", ("task=rocket.py", "algo=es", "max_episodes=2000")
    source = TUTORIAL.read_text()
    path.write_text(source)
    cli("train", *settings, "hydra.run.dir=first", cwd=tmp_path)

    path.write_text("# A comment.\n" + source.replace("velocity", "speed"))
    cli("train", "resume=first", "max_episodes=3000", cwd=tmp_path)
    cli("report", "run=first", cwd=tmp_path)
    assert "One episode of the champion" in (tmp_path / "first/report.html").read_text()

    path.write_text(source.replace("- 0.1 * action[0]", "- 1e4"))
    refusal = cli("train", "resume=first", "max_episodes=4000", cwd=tmp_path, ok=False).stderr
    assert "has been edited" in refusal and "init_from=first" in refusal
    cli("train", *settings, "hydra.run.dir=second", cwd=tmp_path)
    [run] = json.loads((tmp_path / "second/results.json").read_text())["runs"]
    assert run["best_fitness"] < -1e4 and run["test_return"] < -1e4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gravity=2", "Did you mean task.gravity?"),
        ("task.wind=2", "annotated fields"),
        ("--algo grow", "algo=VALUE"),
        ("-m seed=1,2 hydra.run.dir=out", "use hydra.sweep.dir"),
    ],
)
def test_a_newcomers_slip_gets_its_mend(cli, tmp_path, arguments, message):
    typed = sorted([f"task={TUTORIAL}", *arguments.split()], key=lambda each: "=" in each)
    assert message in cli("train", *typed, cwd=tmp_path, ok=False).stderr


def test_a_time_limit_under_the_wrong_name_is_refused():
    class Hasty(runpy.run_path(str(TUTORIAL))["Landing"]):
        max_episodes = 150

    with pytest.raises(SettingError, match="Set default_max_episodes"):
        sane_jax.check_task(Hasty())
