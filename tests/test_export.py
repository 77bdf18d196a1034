import importlib.util
import json
import runpy
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_runners import RUNNERS, STRICT, compiler, output_of
from jax import lax
from omegaconf import OmegaConf

import sane_jax
from sane_jax import trees
from sane_jax.cli.settings import Settings
from sane_jax.protocols.algorithm import Encoding
from sane_jax.protocols.policy import Policy

METHODS = sorted((Path(__file__).parent.parent / "conf" / "algo").glob("*.yaml"))
NOT_NETWORKS = {"ahc1", "qlearning", "samuel", "ccga_samuel"}
SUFFIXES = [".py", ".h"] + [".onnx"] * bool(importlib.util.find_spec("onnxruntime"))
STEPS, DRAWS = 60, 8
TORQUES = sane_jax.Box([-2, 0, 5], [2, 1, 9])
SWITCHES = sane_jax.MultiDiscrete([3, 1, 4])


class Spaces(sane_jax.Task):
    """All that a method needs to know in order to shape its networks."""

    inputs: int
    action_space: object

    @property
    def observation_space(self):
        return sane_jax.Box(-np.linspace(1, 3, self.inputs), 2)

    def reset(self, key):
        raise NotImplementedError

    def step(self, state, action, key):
        raise NotImplementedError


class Formula(Policy):
    """A policy that is any function of its memory, the observation and a key."""

    function: Callable

    def reset(self, parameters):
        return {"state": jnp.array([0.5, -1.0]), "flag": jnp.array(True), "idle": jnp.ones(3)}

    def act(self, parameters, memory, observation, key):
        action, changes = self.function(memory, observation, key)
        return action, memory | changes


class NoGenes(Encoding):
    def sample(self, key, count):
        return ()

    def decode(self, genome):
        return ()


def formula(function):
    policy = Formula(function=function, normalizer=sane_jax.Normalizer.of_range([-1] * 4, [1] * 4))
    return sane_jax.Controller(NoGenes(policy=policy, parts=1), ())


def trajectory(inputs):
    return np.random.default_rng(0).normal(0, 2, (STEPS, inputs)).astype(np.float32)


def play(champion, observations):
    """The JAX policy's actions, and the uniform numbers that their keys give."""

    def step(memory, each):
        key = jax.random.fold_in(jax.random.key(0), each[0])
        action, memory = champion.act(memory, each[1], key)
        return memory, (action, jax.random.uniform(key, (DRAWS,)))

    return lax.scan(step, champion.initial_memory(), (np.arange(STEPS), observations))[1]


def random_champion(algorithm, task):
    """A random genome, with none of its real weights left at zero, that varies its actions."""
    encoding, random = algorithm.encoding(task), np.random.default_rng(0)
    genomes = jax.tree.map(
        lambda x: x + random.normal(0, 0.3, x.shape).astype(x.dtype) * (x.dtype.kind == "f"),
        jax.device_get(jax.jit(lambda: encoding.sample(jax.random.key(1), 16))()),
    )
    observations = trajectory(task.observation_space.size)

    def spread(genome):
        return play(sane_jax.Controller(encoding, genome), observations)[0].std(axis=0).sum()

    liveliest = np.argmax(jax.jit(jax.vmap(spread))(genomes))
    return sane_jax.Controller(encoding, trees.take(genomes, int(liveliest)))


def check_exports(champion, inputs, folder):
    """Every format takes the JAX policy's actions along a trajectory. Returns how many differ."""
    observations = trajectory(inputs)
    expected, noise = jax.device_get(play(champion, observations))
    for suffix in SUFFIXES:
        path = folder / f"champion{suffix}"
        sane_jax.export(champion, path)
        actions = RUNNERS[suffix](path, observations, noise)
        if suffix != ".h":  # whose output is text
            assert (actions.shape, actions.dtype.kind) == (expected.shape, expected.dtype.kind)
        np.testing.assert_allclose(
            actions.reshape(expected.shape), expected, 1e-4, 1e-4, err_msg=suffix
        )
    return len(np.unique(expected, axis=0))


@pytest.mark.parametrize("config", METHODS, ids=lambda path: path.stem)
def test_every_method_is_exported_or_refused_by_name(config, tmp_path):
    algorithm = Settings(OmegaConf.create({"algo": OmegaConf.load(config)}), ()).build("algo")
    if config.stem not in NOT_NETWORKS:
        assert check_exports(random_champion(algorithm, sane_jax.CartPole()), 4, tmp_path) > 1
        return
    encoding = algorithm.encoding(sane_jax.CartPole())
    genome = jax.jit(lambda: trees.take(encoding.sample(jax.random.key(0), 1), 0))()
    champion = sane_jax.Controller(encoding, genome)
    with pytest.raises(sane_jax.SaneJaxError, match=f"{type(champion.policy).__name__} .* to c"):
        sane_jax.export(champion, tmp_path / "champion.h")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("algorithm", "inputs", "actions"),
    [
        (sane_jax.SANE(recurrent=True, neurons="real"), 3, TORQUES),
        (sane_jax.SANE(recurrent=True, neurons="real"), 3, SWITCHES),
        (sane_jax.GA(neurons="real", hidden_units=1), 1, sane_jax.Box([-1], [1])),
        (sane_jax.SANE(hidden_units=200), 300, sane_jax.Discrete(150)),
        (sane_jax.GENITOR(), 4, SWITCHES),
        (sane_jax.GENITOR(), 4, TORQUES),
        (sane_jax.Grow(), 3, TORQUES),
    ],
    ids=["recurrent", "switches", "smallest", "wide", "drawn switches", "shortcuts", "gates"],
)
def test_spaces_and_shapes(algorithm, inputs, actions, tmp_path):
    champion = random_champion(algorithm, Spaces(inputs=inputs, action_space=actions))
    assert check_exports(champion, inputs, tmp_path) > 1


def arithmetic(memory, x, key):
    size = abs(x) + 1
    results = [
        *(f(x) for f in (jnp.sin, jnp.cos, jnp.floor, jnp.ceil, jnp.sign, jnp.expm1, jnp.square)),
        *(f(x) for f in (jax.nn.relu, jax.nn.sigmoid, jax.nn.softplus, jax.nn.softmax)),
        *(f(size) for f in (jnp.log, jnp.sqrt, lax.rsqrt)),
        x - (size - x) / (size * -2.0),
        x**3 + size**-0.3,
        lax.clamp(-0.5, x, size - 2),
        (x * 3).astype(jnp.int32) * 2,
        ((x > 0) ^ (size <= 2)) | ~(x >= -1) & jnp.isfinite(x),
        lax.select_n((x > 0) + (x > 1).astype(jnp.int32), x, size, -size),
    ]
    return jnp.concatenate(results, dtype=float), {}


def rearranging(memory, x, key):
    table, matrix = x[:, None] * x[None, :3], np.arange(8, dtype=np.float32).reshape(2, 4)
    results = [
        matrix @ x,
        jnp.cumsum(x[::-1]),
        jnp.ones(3).at[np.array([2, 0, 2, 1])].add(x),
        x.at[1].set(7.0),
        jnp.take(x, np.array([3, 9, 0]), fill_value=-1.0),
        jnp.stack([x, jnp.tanh(x)], axis=1),
        jnp.pad(x, 1),
        table.sum(axis=0),
        table.min(axis=1),
        table.argmin(axis=0),
        jnp.where(x > 0, x, -jnp.inf).argmax(),
        (table > -1).all(axis=0),
    ]
    return jnp.concatenate([jnp.ravel(each) for each in results], dtype=float), {}


def looping(memory, x, key):
    last, each = lax.scan(
        lambda c, y: (jnp.tanh(c + y * x[0]), c), memory["state"], x, reverse=True
    )
    halved = lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] / 2), (0, x))[1]
    chosen = lax.cond(memory["flag"], jnp.negative, jnp.exp, halved)
    action = jnp.concatenate([each.ravel(), chosen + jax.random.uniform(key, (4,), minval=-3.0)])
    return action, {"state": last[::-1], "flag": x[0] > 0, "idle": memory["idle"] + 1}


def ignoring(memory, x, key):
    return jnp.sum(x * 0.0)[None] + memory["state"], {}


@pytest.mark.parametrize("function", [arithmetic, rearranging, looping, ignoring])
def test_operations(function, tmp_path):
    check_exports(formula(function), 4, tmp_path)


def test_only_memory_that_matters_is_carried(tmp_path):
    assert sane_jax.export(formula(looping), tmp_path / "a.h")["memory"].startswith("3 numbers")
    learner = random_champion(sane_jax.AHC2(), sane_jax.CartPole())
    assert sane_jax.export(learner, tmp_path / "b.h")["memory"] == "none"


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, key: jnp.sort(x), "uses the operation sort"),
        (lambda x, key: x[x.argmax()], "index that depends on its inputs"),
        (lambda x, key: x.argmax() // 2, "uses the operation div"),
        (lambda x, key: x + jax.random.bits(key), "random bits"),
        (lambda x, key: x.astype(jnp.uint8), "computes in uint8"),
        (lambda x, key: lax.while_loop(lambda y: y < 9, jnp.exp, x[0]), "loops"),
    ],
)
def test_what_can_not_be_held_is_refused(function, reason, tmp_path):
    champion = formula(lambda memory, x, key: (function(x, key), {}))
    with pytest.raises(sane_jax.SaneJaxError, match=f"Formula policy .* to numpy: it .*{reason}"):
        sane_jax.export(champion, tmp_path / "champion.py")


def test_the_numpy_controller_keeps_memory_and_draws_noise(tmp_path):
    sane_jax.export(formula(looping), tmp_path / "champion.py")
    make = runpy.run_path(tmp_path / "champion.py")["Controller"]
    controller, observation = make(seed=0), [0.1, 0.2, 0.3, 0.4]
    first, second = controller(observation), controller(observation)
    controller.reset()
    again = controller(observation)
    assert np.all(first[:8] == again[:8])
    assert np.any(first[:8] != second[:8])
    assert np.all(first[8:] != again[8:])
    assert np.all(make(seed=0)(observation) == first)
    with pytest.raises(ValueError, match="shapes"):
        controller([0.1])


@pytest.mark.parametrize("actions", [sane_jax.Discrete(2), sane_jax.Discrete(5)])
def test_noise_of_a_half_gives_the_likeliest_action(actions, tmp_path):
    champion = random_champion(sane_jax.GENITOR(), Spaces(inputs=4, action_space=actions))
    sane_jax.export(champion, tmp_path / "champion.py")
    module, policy = runpy.run_path(tmp_path / "champion.py"), champion.policy
    observations = trajectory(4)
    forward = jax.jit(jax.vmap(lambda x: policy.forward(champion.parameters, policy.read(x))[0]))
    outputs = np.asarray(forward(observations))
    likeliest = outputs.argmax(axis=1) if actions.size > 2 else outputs[:, 0] > 0
    half = np.full(module["NOISE_SIZE"], 0.5)
    assert [module["step"](x, noise=half)[0] for x in observations] == likeliest.tolist()


def test_two_headers_share_a_cpp_program_whatever_their_names(tmp_path):
    sane_jax.export(formula(looping), tmp_path / "left arm.h")
    sane_jax.export(formula(ignoring), tmp_path / "2nd.h")
    (tmp_path / "main.cpp").write_text(
        '#include "left arm.h"\n#include "2nd.h"\n#include "2nd.h"\n'
        "int main() { controller_2nd_reset(nullptr); return LEFT_ARM_NOISE_SIZE - 4; }\n"
    )
    output_of([compiler("c++"), *STRICT, tmp_path / "main.cpp", "-o", tmp_path / "main"])
    output_of([tmp_path / "main"])


def test_only_an_earlier_export_is_replaced(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("print('mine')")
    with pytest.raises(sane_jax.SaneJaxError, match="not an earlier export"):
        sane_jax.export(formula(ignoring), path)
    assert path.read_text() == "print('mine')"
    with pytest.raises(sane_jax.SettingError, match="must end in"):
        sane_jax.export(formula(ignoring), tmp_path / "mine.txt")
    for suffix in SUFFIXES:
        path = tmp_path / f"again{suffix}"
        sane_jax.export(formula(ignoring), path)
        before = path.read_bytes()
        sane_jax.export(formula(looping), path)
        assert path.read_bytes() != before


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "run"
    sane_jax.save_result(sane_jax.train(sane_jax.SANE(), sane_jax.CartPole(), runs=10), folder)
    return folder


def test_the_exported_champion_drives_gymnasium(cli, folder):
    gymnasium = pytest.importorskip("gymnasium")
    printed = cli("export", "run=run", "format=numpy", cwd=folder.parent).stdout
    runs = json.loads((folder / "results.json").read_text())["runs"]
    assert f"seed {max(runs, key=lambda run: run['test_return'])['seed']} " in printed
    assert "chosen on the test" in printed
    assert list(folder.parent.iterdir()) == [folder]

    controller = runpy.run_path(folder / "champion.py")["Controller"]()
    environment, total = gymnasium.make("CartPole-v1"), 0
    for seed in range(20):
        observation, over = environment.reset(seed=seed)[0], False
        while not over:
            observation, reward, *endings, _ = environment.step(controller(observation))
            total, over = total + reward, any(endings)
    assert total / 20 >= 475


def test_a_seed_picks_its_champion(cli, folder, tmp_path):
    printed = cli("export", f"run={folder}", "format=c", "seed=3", cwd=tmp_path).stdout
    assert "chosen on the test" not in printed
    sane_jax.export(sane_jax.load_champions(folder)[3], tmp_path / "champion_3.h")
    assert (folder / "champion_3.h").read_text() == (tmp_path / "champion_3.h").read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "run is missing"),
        (["run=nowhere"], "run must be the folder"),
        (["run=run", "format=nunpy"], "Did you mean numpy?"),
        (["run=run", "seed=10"], "seed must be one with a champion (from 0 to 9)"),
        (["run=run", "name=../up"], "name must be letters"),
    ],
)
def test_bad_input_is_one_line(cli, folder, arguments, complaint):
    [line] = cli("export", *arguments, cwd=folder.parent, ok=False).stderr.splitlines()
    assert complaint in line
