"""What every method and every task must do. A new YAML in conf/ joins this table by itself."""

import jax
import numpy as np
import plain
import pytest
from conftest import ROOT
from hydra import compose, initialize_config_module

import sane_jax
from sane_jax import trees
from sane_jax.cli.settings import Settings
from sane_jax.storage.durable import FolderJob, train_into_folders

# The adapters need an environment's name and an extra, and have tests of their own.
ADAPTERS = {"brax", "gymnasium", "gymnax"}
METHODS = sorted(path.stem for path in ROOT.glob("conf/algo/*.yaml"))
TASKS = sorted({path.stem for path in ROOT.glob("conf/task/*.yaml")} - ADAPTERS)
SLOW_TO_COMPILE = dict.fromkeys(("samuel", "ccga_samuel"), pytest.mark.showcase)
PAIRS = [
    *(pytest.param(each, "cartpole", marks=SLOW_TO_COMPILE.get(each, ())) for each in METHODS),
    *(("sane", task) for task in TASKS if task != "cartpole"),
]


def build(method, task):
    if method == "evosax":
        pytest.importorskip("evosax")
    with initialize_config_module("sane_jax.conf", version_base="1.3"):
        settings = Settings(compose("config", [f"algo={method}", f"task={task}"]), [])
    return settings.build("algo"), settings.build("task")


@pytest.mark.parametrize(("method", "task_name"), PAIRS)
def test_training_keeps_the_contract(method, task_name, tmp_path):
    algorithm, task = build(method, task_name)
    slots = sane_jax.Experiment(algorithm=algorithm, task=task).shapes.slots
    budget = {"max_episodes": max(4 * slots, 50), "max_steps": 200, "stop_at_success": False}

    batch = sane_jax.train(algorithm, task, seed=1, runs=3, **budget)
    alone = sane_jax.train(algorithm, task, seed=2, **budget)

    assert plain.same(trees.take(batch.state, 1), trees.take(alone.state, 0))
    assert not plain.same(trees.take(batch.state, 0), trees.take(batch.state, 1))
    assert (batch.episodes <= budget["max_episodes"]).all() and (batch.generations > 1).all()
    assert not batch.nan_episodes.any() and np.isfinite(batch.test_return).all()
    assert (np.diff(alone.history.generations.episodes) > 0).all()
    assert alone.history.generations.best_fitness.max() == alone.best_fitness[0]

    for episodes in (budget["max_episodes"] // 2, budget["max_episodes"]):
        job = FolderJob(alone.experiment.replace(max_episodes=episodes), tmp_path / "resumed")
        [resumed] = train_into_folders([job])
    assert plain.same((resumed.state, resumed.history), (alone.state, alone.history))

    sane_jax.save_result(batch, tmp_path / "saved")
    loaded = sane_jax.load_champions(tmp_path / "saved")[1]
    observation = task.observe(task.reset(jax.random.key(0, impl=task.key_type)))
    assert plain.same(loaded.genome, alone.champion(0).genome)
    assert plain.same(loaded(observation), alone.champion(0)(observation))


@pytest.mark.parametrize("task_name", TASKS)
@pytest.mark.parametrize("method", METHODS)
def test_a_pairing_fits_or_is_refused_in_words(method, task_name):
    algorithm, task = build(method, task_name)
    try:
        shapes = sane_jax.Experiment(algorithm=algorithm, task=task).shapes
    except sane_jax.SettingError as error:
        assert task_name != "cartpole" and len(str(error)) < 300
    else:
        assert shapes.slots > 0
