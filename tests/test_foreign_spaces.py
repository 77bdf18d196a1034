"""Champions and their exports take an environment's own observations and give its own actions."""

import runpy

import jax
import numpy as np
import pytest
from export_runners import run_c

import sane_jax
from sane_jax import GymnasiumTask, SettingError
from sane_jax.protocols.task import Interface

gymnasium = pytest.importorskip("gymnasium")
spaces = gymnasium.spaces

IMAGE = spaces.Box(0, 255, (3, 2, 2), np.uint8)
NESTED = spaces.Dict(
    zoom=spaces.Box(-1, 1, ()),
    camera=IMAGE,
    hand=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
)
PAIRS = {
    "discrete": (spaces.Discrete(4, start=2), spaces.Discrete(3, start=-1)),
    "image": (IMAGE, spaces.Box(-0.1, 0.1, (2, 2), np.float64)),
    "grids": (
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]),
        spaces.MultiDiscrete([[2], [3]], np.int16, start=[[4], [-2]]),
    ),
    "nested": (
        NESTED,
        spaces.Dict(
            gear=spaces.Discrete(3, start=1),
            pedals=spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Box(-2, 2, (1,), np.int8)]),
            lights=spaces.MultiBinary(2),
        ),
    ),
}


class Echo(gymnasium.Env):
    """Shows what it is told to, and keeps the actions that it gets."""

    def __init__(self, pair):
        self.observation_space, self.action_space = PAIRS[pair]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return self.observation_space.sample(), 0.0, True, False, {}


def champion_of(task, scale=3.0):
    encoding = sane_jax.GA(neurons="real", hidden_units=4).encoding(task)
    genome = jax.tree.map(
        lambda leaf: np.random.default_rng(1).normal(0, scale, leaf.shape[1:]).astype(leaf.dtype),
        jax.eval_shape(lambda: encoding.sample(jax.random.key(0), 1)),
    )
    return sane_jax.Controller(encoding, genome, interface=Interface.of(task))


def in_order(space, value):
    if isinstance(space, spaces.Dict):
        return [leaf for key in space for leaf in in_order(space[key], value[key])]
    if isinstance(space, spaces.Tuple):
        return [leaf for pair in zip(space, value, strict=True) for leaf in in_order(*pair)]
    return [np.asarray(value)]


def numbers(space, value):
    return np.concatenate([np.ravel(leaf) for leaf in in_order(space, value)], dtype=np.float32)


@pytest.mark.parametrize("pair", PAIRS)
def test_a_champion_and_its_exports_speak_the_environments_language(pair, tmp_path):
    task, (shown, accepted) = GymnasiumTask(factory=Echo, options={"pair": pair}), PAIRS[pair]
    sane_jax.check_task(task)
    champion = champion_of(task)
    shown.seed(0)
    observations = [shown.sample() for _ in range(12)]
    for each in observations:
        flat = spaces.flatten(shown, each)
        np.testing.assert_array_equal(task.observation_space.layout.flatten(each), flat)
        assert champion(each) in accepted
        jax.tree.map(np.testing.assert_array_equal, champion(flat), champion(each))
    expected = np.array([numbers(accepted, champion(each)) for each in observations])
    assert len(np.unique(expected, axis=0)) > 1

    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *observations)
    actions = champion(batch)
    together = [leaf.reshape(12, -1) for leaf in in_order(accepted, actions)]
    np.testing.assert_allclose(np.hstack(together), expected, atol=1e-5)

    for suffix in (".py", ".h"):
        sane_jax.export(champion, tmp_path / f"champion{suffix}")
    exported = runpy.run_path(tmp_path / "champion.py")["Controller"]()
    for each, action in zip(observations, expected, strict=True):
        assert exported(each) in accepted
        np.testing.assert_allclose(numbers(accepted, exported(each)), action, atol=1e-5)
    rows = np.array([numbers(shown, each) for each in observations])
    from_c = run_c(tmp_path / "champion.h", rows, np.zeros((12, 1), np.float32))
    np.testing.assert_allclose(from_c.reshape(12, -1), expected, atol=1e-5)

    runtime = pytest.importorskip("onnxruntime")
    sane_jax.export(champion, tmp_path / "champion.onnx")
    session = runtime.InferenceSession(tmp_path / "champion.onnx")
    feed = {
        each.name: leaf.astype(np.int64 if "int" in each.type else np.float32)
        for each, leaf in zip(session.get_inputs(), in_order(shown, batch), strict=True)
    }
    for ours, theirs in zip(session.run(None, feed), in_order(accepted, actions), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_an_export_lists_its_inputs_in_order(tmp_path):
    task = GymnasiumTask(factory=Echo, options={"pair": "nested"})
    listed = (
        "0 observation.zoom, 1-12 observation.camera[3][2][2], "
        "13 observation.hand.0 (discrete), 14-15 observation.hand.1[2]"
    )
    assert sane_jax.export(champion_of(task), tmp_path / "a.h")["inputs"] == listed

    class Named(sane_jax.CartPole):
        observation_names = ("x */ #error", '""" \\', "θ", "rad/s??/\n")

    words = sane_jax.export(champion_of(Named()), tmp_path / "champion.h")["inputs"]
    assert words == "0 x _/ _error, 1 ___ _, 2 θ, 3 rad/s__/_"
    run_c(tmp_path / "champion.h", np.zeros((1, 4), np.float32), np.zeros((1, 1), np.float32))
    sane_jax.export(champion_of(Named()), tmp_path / "champion.py")
    assert ", ".join(runpy.run_path(tmp_path / "champion.py")["INPUTS"]) == words


def test_saturated_actions_stay_inside_a_box_of_doubles(tmp_path):
    task = GymnasiumTask(factory=Echo, options={"pair": "image"})
    champion, bright = champion_of(task, scale=100), np.full(IMAGE.shape, 200, np.uint8)
    sane_jax.export(champion, tmp_path / "champion.py")
    for controller in (champion, runpy.run_path(tmp_path / "champion.py")["Controller"]()):
        assert 0.1 - 1e-7 < np.abs(controller(bright)).max() <= 0.1


def test_all_discrete_observations_at_once_are_a_batch():
    champion = champion_of(GymnasiumTask(factory=Echo, options={"pair": "discrete"}))
    assert champion(np.arange(2, 6)).tolist() == [champion(each) for each in range(2, 6)]


@pytest.mark.parametrize(
    ("pair", "observation", "message"),
    [
        ("discrete", 1, "observation is outside its discrete space: 1"),
        ("image", np.zeros((2, 3, 2)), r"must have the shape \(3, 2, 2\), not \(2, 3, 2\)"),
        ("image", {"camera": 0}, "must be numbers, not dict"),
        ("nested", {"zoom": 0, "camera": 0}, "lacks hand"),
        ("nested", {"zoom": 0, "camera": 0, "hand": (0, [0, 0])}, "observation.camera must have"),
    ],
)
def test_a_wrong_observation_is_named(pair, observation, message):
    with pytest.raises(SettingError, match=message):
        champion_of(GymnasiumTask(factory=Echo, options={"pair": pair}))(observation)
