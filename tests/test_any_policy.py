"""Training chosen policies from end to end, and users' own methods."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_runners import RUNNERS
from test_pairings import ANY_POLICY, POLICIES, quick_and_slow
from test_policies import CARTPOLE, Spot

import sane_jax
from sane_jax import CMA, ES, Box, Discrete, SettingError

slow = pytest.mark.showcase


@pytest.mark.parametrize(
    ("method", "policy"),
    [
        pytest.param("ga", "linear", marks=slow),
        pytest.param("es", "module", marks=slow),
        pytest.param("cma", "conv", marks=slow),
        pytest.param("cosyne", "mlp", marks=slow),
        pytest.param("evosax", "recurrent", marks=slow),
        pytest.param("ccga", "mlp", marks=slow),
    ],
)
def test_a_pairing_learns_to_read_an_image(method, policy):
    settings = {"policy": POLICIES[policy](), "max_episodes": 150_000}
    result = sane_jax.train(ANY_POLICY[method](), Spot(), **settings)
    assert result.test_return[0] > -0.3  # without the image, the best is -0.6


@slow
def test_units_as_species_learn_to_read_an_image():
    algorithm = sane_jax.CCGA(split="units", inner=sane_jax.GA(population_size=16))
    assert sane_jax.train(algorithm, Spot(), policy=sane_jax.MLP(hidden=4)).test_return[0] > -0.3


class Recall(sane_jax.Task):
    """A sign is shown on the first step, and is asked for on the third."""

    observation_space, action_space = Box([-1], [1]), Discrete(2)
    default_max_steps, partially_observed = 3, True

    def reset(self, key):
        return jax.random.bernoulli(key), jnp.array(0)

    def observe(self, state):
        return jnp.where(state[1] == 0, 2.0 * state[0] - 1, 0)[None]

    def step(self, state, action, key):
        return (state[0], state[1] + 1), 1.0 * ((state[1] == 2) & (action == state[0])), False


@slow
def test_the_default_policy_remembers_where_a_task_hides_its_state():
    assert sane_jax.train(CMA(), Recall(), max_episodes=10_000).test_return[0] == 1


_LOAD = """
import sys, numpy, sane_jax
[champion] = sane_jax.load_champions(sys.argv[1])
print(*(champion(each)[0] for each in numpy.load(sys.argv[2])))
assert not {"flax", "test_modules"} & set(sys.modules)
"""


def test_a_modules_champion_loads_and_exports_without_its_code(tmp_path):
    result = sane_jax.train(ES(), Spot(), policy=POLICIES["module"](), max_episodes=1_000)
    sane_jax.save_result(result, tmp_path / "run")
    champion, seen = result.champion(), np.random.default_rng(0).random((5, 16), np.float32)
    np.save(tmp_path / "seen.npy", seen)
    expected = [champion(each)[0] for each in seen]

    command = [sys.executable, "-c", _LOAD, tmp_path / "run", tmp_path / "seen.npy"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=1e-6)
    sane_jax.export(sane_jax.load_champions(tmp_path / "run")[0], tmp_path / "champion.h")
    compiled = RUNNERS[".h"](tmp_path / "champion.h", seen, np.zeros((5, 1), np.float32))
    np.testing.assert_allclose(compiled, expected, atol=1e-5)


class Echo(sane_jax.Task):
    """Answer half of the input, for a bonus that dwarfs the error."""

    bonus: float = 0.0

    observation_space = action_space = Box([-1], [1])
    default_max_steps = 2

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1), jnp.array(False)

    def observe(self, state):
        return state[0]

    def step(self, state, action, key):
        reward = jnp.where(state[1], self.bonus, -abs(action[0] - 0.5 * state[0][0]))
        return (state[0], jnp.array(True)), reward, state[1]


SEARCHES = "SANE GA CCGA ESP CoSyNE SANEBlueprints GENITOR Grow ES CMA Evosax SAMUEL".split()  # noqa: SIM905


@pytest.mark.parametrize("method", quick_and_slow(SEARCHES, "GENITOR"))
def test_a_method_learns_as_well_from_a_billion_plus_a_little(method):
    settings = {"algorithm": getattr(sane_jax, method)(), "max_episodes": 60_000, "runs": 3}
    experiments = [sane_jax.Experiment(task=Echo(bonus=each), **settings) for each in (0, 1e9)]
    plain, huge = sane_jax.train_many(experiments)
    errors = np.median(-plain.test_fitness), np.median(1e9 - huge.test_fitness)
    assert errors[1] < min(2 * errors[0] + 0.02, 0.15)  # ignoring the input costs 0.25


def test_one_method_refines_the_network_of_another():
    grown = sane_jax.Grow(hidden_units=1).encoding(Echo())
    champion = sane_jax.Controller(grown, np.float32([[0.4, 0, 0], [0, 0, 0], [0, 0, 0]]))
    refined = sane_jax.train(CMA(), Echo(), init_from=champion, max_episodes=8_000)
    assert type(refined.champion().policy) is type(grown.policy)
    assert refined.history.generations.best_fitness[0] > -0.1
    assert refined.test_return[0] > -0.02  # it began at -0.06


class Climber(sane_jax.Algorithm):
    fault: str

    def encoding(self, task):
        return ES(hidden_units=2).encoding(task)

    def init(self, encoding, key):
        return encoding.sample(key, 4)

    def ask(self, encoding, state, key):
        return {
            "bare": state,
            "flat": sane_jax.Proposal(state.reshape(4, -1)),
            "starts": sane_jax.Proposal(state, starts=jnp.ones(3, int)),
        }.get(self.fault, sane_jax.Proposal(state))

    def tell(self, encoding, state, proposal, fitness, key):
        return state[:2] if self.fault == "shrinks" else state.astype(jnp.float16)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("bare", "Climber.ask must return a Proposal"),
        ("flat", r"Climber.ask .* float32\[4, 2, 7\], not float32\[4, 14\]"),
        ("starts", r"starts for each genome: \[4\], not \[3\]"),
        ("shrinks", r"Climber.tell .* float32\[4, 2, 7\], not float32\[2, 2, 7\]"),
        ("retypes", "not float16"),
    ],
)
def test_a_users_method_is_told_which_shape_is_wrong(fault, words):
    with pytest.raises(SettingError, match=words):
        sane_jax.train(Climber(fault=fault), CARTPOLE)
