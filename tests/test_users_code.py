"""A result belongs to the code that the user has now, and is what plain JAX computes from it."""

import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import CACHE, ROOT
from operations import OPERATIONS

import sane_jax
from sane_jax import ES, Experiment
from sane_jax.engine.runners import runner_for
from sane_jax.engine.tracing import trace_job

SMALL = ES(population_size=8, hidden_units=2)
GLOBALS = {}


class Aim(sane_jax.Task):
    action_space = sane_jax.Box([-1.0], [1.0])
    observation_space = sane_jax.Box([-1.0], [1.0])
    default_max_steps = 1
    default_max_episodes = 4_000

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1, maxval=1)

    def step(self, state, action, key):
        return state, -jnp.abs(action[0] - 0.5 * state[0]), jnp.array(True)


@pytest.fixture(scope="module")
def champion():
    return sane_jax.train(SMALL, Aim()).champion()


def test_a_second_search_sees_the_new_labels(monkeypatch):
    inputs = jnp.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    task = sane_jax.FitnessTask.of(
        lambda network: jnp.sum(network(inputs) == GLOBALS["labels"]),
        observation_space=sane_jax.Box([0, 0], [1, 1]),
        action_space=sane_jax.Discrete(2),
        target=4,
    )
    for labels in ([0, 1, 1, 1], [1, 0, 0, 0]):
        monkeypatch.setitem(GLOBALS, "labels", jnp.array(labels))
        found = sane_jax.train(SMALL, task).champion()
        assert [int(found(case)) for case in inputs] == labels


@pytest.mark.parametrize("size", [1, 5_000])
def test_a_second_evaluation_sees_an_array_that_changed_in_place(champion, size):
    table = np.zeros(size, np.float32)

    class Paying(Aim):
        def step(self, state, action, key):
            return state, jnp.asarray(table)[jax.random.randint(key, (), 0, size)], jnp.array(True)

    for pay in (2, 3):
        table[:] = pay
        assert sane_jax.evaluate([champion], Paying()).test_return == pay


def test_a_second_evaluation_sees_the_globals_of_jitted_helpers_and_loops(champion, monkeypatch):
    bonus = jax.jit(lambda reward: reward + GLOBALS["pay"])

    def substep(reward):
        return reward + GLOBALS["pay"]

    class Paying(Aim):
        def step(self, state, action, key):
            reward = jax.lax.while_loop(lambda reward: reward < 1, substep, 0 * state[0])
            return state, bonus(reward), jnp.array(True)

    for pay in (2.0, 3.0):
        monkeypatch.setitem(GLOBALS, "pay", pay)
        assert sane_jax.evaluate([champion], Paying()).test_return == 2 * pay


def test_a_second_search_sees_the_globals_of_a_users_method(monkeypatch):
    class Fixed(ES):
        def ask(self, encoding, state, key):
            proposal = super().ask(encoding, state, key)
            return proposal._replace(genomes=proposal.genomes * 0 + GLOBALS["weight"])

    for weight in (1.0, 2.0):
        monkeypatch.setitem(GLOBALS, "weight", weight)
        result = sane_jax.train(Fixed(population_size=2), sane_jax.CartPole(), max_episodes=2)
        assert (result.champion().genome == weight).all()


def test_a_champion_that_saturates_scores_the_same_when_deployed():
    class Gear(Aim):
        action_space = sane_jax.Box([0.0], [3.0])

        def step(self, state, action, key):
            return state, jnp.where(action[0].astype(int) < 3, action[0], -100.0), jnp.array(True)

    found = sane_jax.train(SMALL, Gear(), max_episodes=100).champion()
    found.genome = np.float32([[0, 40, 20], [0, 40, 20]])
    assert found([0.0]) == 3 and sane_jax.evaluate([found], Gear()).test_return == -100


@pytest.mark.parametrize(("reward", "expected"), [(0.1, 12_000), (np.inf, None)])
def test_long_sums_do_not_drift(champion, reward, expected):
    class Tenths(Aim):
        default_max_steps = 120_000
        skip_checks = True

        def step(self, state, action, key):
            return state, reward, jnp.array(False)

        def succeeded(self, episode):
            return episode.total_reward == (expected or np.inf)

        def fitness(self, episode):
            return jnp.minimum(episode.total_reward, 1e6)

    assert sane_jax.evaluate([champion], Tenths(), episodes=2).generalization == 1


@pytest.mark.parametrize(
    "names",
    [
        ("loop_of_sorts", "bool_product", "half_products"),
        ("narrowing_bitcast", "widening_bitcast"),
        ("far_angles", "substeps", "set", "empty"),
    ],
    ids="+".join,
)
def test_the_engine_agrees_with_plain_vmap(names):
    class Awkward(Aim):
        default_max_steps = 5
        default_max_episodes = 200

        def reset(self, key):
            values = jax.random.uniform(key, (4,), minval=-2, maxval=2)
            return OPERATIONS[names[0]](values, key), jnp.zeros((0, 2)), key

        def observe(self, state):
            return state[0][:1]

        def step(self, state, action, key):
            reward = sum(OPERATIONS[name](state[0], state[2]).sum() for name in names)
            return (state[0][::-1], state[1], key), reward + action[0], jnp.array(False)

    tuned, ordinary = (sane_jax.train(SMALL, Awkward(), kernel=each) for each in ("auto", "plain"))
    assert (tuned.path, ordinary.path) == ("portable", "plain")
    for name in ("best_fitness", "test_return"):
        np.testing.assert_allclose(getattr(tuned, name), getattr(ordinary, name), rtol=1e-4)


def test_double_precision_is_kept_throughout():
    class Fine(Aim):
        def step(self, state, action, key):
            return state, 1 - 1e-10 * jnp.abs(action[0] - 0.5), jnp.array(True)

    with jax.enable_x64(True):
        result = sane_jax.train(SMALL, Fine(), runs=2)
        assert abs(result.champion()([0.3])[0] - 0.5) < 0.1
    assert 0 < 1 - result.test_return[0] < 1e-11


@pytest.mark.parametrize("held_as", ["field", "global"])
def test_a_large_table_is_held_once(held_as):
    table = np.arange(5_000_000, dtype=np.float32)

    class Table(Aim):
        data: jax.Array = dataclasses.field(default_factory=lambda: table[:1])

        def step(self, state, action, key):
            data = self.data if held_as == "field" else jnp.asarray(table)
            row = jax.random.randint(key, (), len(data) - 2, len(data))
            return state, action[0] + data[row] / len(data), jnp.array(True)

    task = Table(data=table) if held_as == "field" else Table()
    result = sane_jax.train(SMALL, task, runs=3, device="cpu")
    np.testing.assert_allclose(result.test_return, 2, atol=0.02)
    job = trace_job(result.experiment.search)
    program = runner_for(job, jax.devices("cpu")[:1], 3).program
    assert table.nbytes < program.needed_bytes < 1.2 * table.nbytes
    assert max(len(stage.as_text()) for stage in program.stages) < table.nbytes / 4


def test_jobs_with_other_data_do_not_share_a_batch():
    class Table(Aim):
        data: np.ndarray

        def step(self, state, action, key):
            return state, self.data.mean(), jnp.array(True)

    tasks = [Table(data=np.full(2_048, pay, np.float32)) for pay in (1, 2, 1)]
    experiments = [Experiment(algorithm=SMALL, task=task, max_episodes=64) for task in tasks]
    assert [each.test_return[0] for each in sane_jax.train_many(experiments)] == [1, 2, 1]


TWO_DEVICES = """
import sys
import jax, numpy as np, sane_jax
from pathlib import Path
from sane_jax.storage.cache import use_cache
from sane_jax import *
use_cache(Path(sys.argv[1]))

class Drift(sane_jax.Task):
    observation_space = sane_jax.Box(-1, np.ones(4))
    action_space = sane_jax.Discrete(2)
    default_max_steps = 20
    def reset(self, key):
        return jax.random.uniform(key, (4,), minval=-1)
    def step(self, state, action, key):
        push = jax.numpy.asarray(np.linspace(-1, 1, 2_000))[jax.random.randint(key, (), 0, 2_000)]
        push = push if LARGE else jax.random.normal(key)
        state += 0.1 * (action - 0.5 + jax.numpy.sin(state[::-1]) + push)
        return state, 1.0, abs(state).max() > 1.5

every_device = jax.devices
for index, name in enumerate(sys.argv[2:]):
    LARGE, shard = index % 3 == 2, ("runs", "population")[index % 2]
    def train():
        settings = dict(runs=3, max_episodes=1_300, starts=2, validation_starts=4, shard=shard)
        return sane_jax.train(eval(name), Drift(), device="cpu", **settings)
    jax.devices = every_device
    two = train()
    jax.devices = lambda *kind: every_device(*kind)[:1]
    one = train()
    assert len(every_device("cpu")) == 2 and np.isfinite(two.test_return).all()
    np.testing.assert_array_equal(two.test_return, one.test_return, name)
    np.testing.assert_array_equal(two.best_fitness, one.best_fitness, name)
"""
OTHER_METHODS = """SANE() AHC2() Grow() GA() ES() CCGA() ESP() CoSyNE() SANEBlueprints()
    GENITOR() CMA() AHC1() QLearning() Evosax()
    SAMUEL(max_rules=16) CCGA(inner=SAMUEL(max_rules=16))"""


@pytest.mark.parametrize(
    "methods",
    ["Grow()", pytest.param(OTHER_METHODS, marks=pytest.mark.showcase, id="others")],
)
def test_a_users_task_gives_the_same_result_on_two_devices(methods, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    command = [sys.executable, "-c", TWO_DEVICES, CACHE / "sane_jax", *methods.split()]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
