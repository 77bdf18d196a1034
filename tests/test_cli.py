import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from commands import command, train

import sane_jax
from sane_jax.cli.composer import Composer


def read_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def trained(cli, tmp_path_factory):
    home = tmp_path_factory.mktemp("cli")
    process = cli("train", "start=centered", "seed=3", "runs=5", "hydra.run.dir=out", cwd=home)
    return home, process.stdout


def test_the_files_hold_what_python_returns(trained):
    folder = trained[0] / "out"
    expected = sane_jax.train(sane_jax.SANE(), sane_jax.CartPole(start="centered"), seed=3, runs=5)

    results = read_json(folder / "results.json")
    assert (results["format_version"], results["device"]) == (2, expected.device)
    assert set(results["seconds"]) == {"compile", "search", "total"}
    assert [run["seed"] for run in results["runs"]] == [3, 4, 5, 6, 7]
    for key in results["runs"][0].keys() - {"seed", "metrics"}:
        np.testing.assert_allclose(
            [run[key] for run in results["runs"]], getattr(expected, key), 1e-6
        )

    with (folder / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    for key in ("generation", "episodes", "best_fitness", "mean_fitness", "diversity"):
        column = getattr(expected.history.generations, key)
        np.testing.assert_array_equal(np.float32([row[key] for row in rows]), column)

    for run, champion in enumerate(sane_jax.load_champions(folder)):
        np.testing.assert_array_equal(champion.genome, expected.champion(run).genome)


def test_the_summary_is_plain_words(trained):
    for phrase in ("Solved 5 of 5 runs", "of 100 fresh starts", "to search", "are in out"):
        assert phrase in trained[1]
    assert "\x1b" not in trained[1]


def test_evaluate_replays_the_champions_under_any_physics(cli, trained):
    home = trained[0]

    def evaluate(name, *overrides):
        cli("evaluate", "run=out", *overrides, f"hydra.run.dir={name}", cwd=home)
        return [run["test_return"] for run in read_json(home / name / "evaluation.json")["runs"]]

    tested = [run["test_return"] for run in read_json(home / "out" / "results.json")["runs"]]
    assert evaluate("same") == tested
    assert evaluate("longer", "pole_length=3") != tested
    assert evaluate("winning", "start=centered", "max_steps=120000") == [120_000] * 5


def test_an_earlier_run_is_never_overwritten(cli, trained):
    def contents():
        return {
            path: path.read_bytes() for path in (trained[0] / "out").rglob("*") if path.is_file()
        }

    before = contents()
    process = cli("train", "algo=ga", "hydra.run.dir=out", cwd=trained[0], ok=False)
    assert "hydra.run.dir" in process.stderr
    assert contents() == before


def test_a_spent_budget_is_a_result(cli, tmp_path):
    process = cli("train", "pole_length=2.0", "max_episodes=200", cwd=tmp_path)
    [results] = tmp_path.rglob("results.json")
    assert "Not solved" in process.stdout
    assert read_json(results)["runs"][0]["solved"] is False


@pytest.mark.parametrize("name", ["2027_01_04", "1.10", "1e3", "true", "a,b (é)"])
def test_a_folder_has_the_name_that_was_typed(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    train("max_episodes=200", f"hydra.run.dir={name}")
    train(f"resume={name}")
    (tmp_path / "sweeps").mkdir()
    monkeypatch.chdir(tmp_path / "sweeps")
    train("-m", f"init_from=../{name}", f"hydra.sweep.dir={name}")
    found = {str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("results.json")}
    assert found == {name, f"sweeps/{name}/0"}


def test_a_command_leaves_its_arguments_alone_and_composes_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seen, compose = [], Composer._load_configuration_impl

    def counting(*arguments, **options):
        seen.append(sys.argv[1:])
        return compose(*arguments, **options)

    monkeypatch.setattr(Composer, "_load_configuration_impl", counting)
    train("max_episodes=200", "hydra.run.dir=1_0")
    assert seen == [["max_episodes=200", "hydra.run.dir=1_0"]]
    assert "pole_length: 0.5" in command("evaluate", "run=1_0", "--cfg", "job").out


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("pole_length=-1", "pole_length"),
        ("pole_length=long", "pole_length"),
        ("pole_lenght=1", "Did you mean pole_length"),
        ("+colour=red", "colour"),
        ("+algo.elitism=1", "algo.elitism"),
        ("algo=sain", "Did you mean sane"),
        ("algo=ccga algo.population_size=3", "algo.population_size"),
        ("algo.population_size=10000000 algo.hidden_units=4000", "algo.population_size"),
        ("max_episodes=10", "max_episodes"),
        ("device=tpu", "device"),
        ("distributed.processes=2", "distributed.coordinator"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_key(tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    [line] = train(*arguments.split(), ok=False).err.splitlines()
    assert named in line
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def imported_by(program):
    program = f"import atexit, sys\natexit.register(lambda: print(*sys.modules))\n{program}"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


@pytest.mark.parametrize("verb", ["train", "evaluate", "report", "export", "reproduce"])
def test_help_answers_without_loading_jax(verb):
    program = (
        f"sys.argv = ['sane-jax', '{verb}', '--help']\nfrom sane_jax.cli.main import main\nmain()"
    )
    printed = imported_by(program)
    assert "Settings" in printed and "jax" not in printed


def test_the_library_loads_neither_hydra_nor_anything_heavy():
    loaded = imported_by("import sane_jax\nsane_jax.train, sane_jax.SANE, sane_jax.CartPole")
    assert not loaded & {"hydra", "omegaconf", "matplotlib", "scipy.stats", "optax"}
