"""The built-in policies, the encoding of any parameters, and their pairing with methods."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate2d
from scipy.special import expit

import sane_jax
from sane_jax import CCGA, CMA, ES, GA, MLP, Box, Conv, CoSyNE, Linear, Recurrent, SettingError
from sane_jax.policies.activations import tanh
from sane_jax.training.pairing import pair

KEY = jax.random.key(0)
CARTPOLE = sane_jax.CartPole()


class Spot(sane_jax.Task):
    """Point to the column of the one lit pixel, from -1 to 1, and add the wind."""

    observation_space = Box.nested({"image": Box(0, 1, shape=(3, 5)), "wind": Box([-1], [1])})
    action_space = Box([-2], [2])
    default_max_steps = 1

    def reset(self, key):
        row, column, wind = jax.random.uniform(key, (3,))
        return jnp.floor(3 * row), jnp.floor(5 * column), 2 * wind - 1

    def observe(self, state):
        image = jnp.outer(jnp.arange(3.0) == state[0], jnp.arange(5.0) == state[1])
        return {"image": image.astype(float), "wind": state[2][None]}

    def step(self, state, action, key):
        return state, -abs(action[0] - (state[1] / 2 - 1 + 0.5 * state[2])), jnp.array(True)


def with_random_weights(policy, task):
    encoding, random = pair(ES(), task, policy).encoding, np.random.default_rng(0)
    weights = jax.tree.map(lambda x: np.float32(random.normal(0, 0.5, x.shape)), encoding.initial)
    inputs = random.uniform(0, 1, (4, task.observation_space.size)).astype(np.float32)
    return encoding.policy, weights, inputs


def dense(layer, inputs, prefix=""):
    return inputs @ layer[f"{prefix}kernel"] + layer[f"{prefix}bias"]


def test_the_small_networks_tanh_is_close_to_the_true_one():
    x = np.float32([*np.linspace(-20, 20, 4_001), 1e-20, 1e30, np.inf])
    np.testing.assert_allclose(tanh(x), np.tanh(x), rtol=1e-6)


def test_an_mlp_follows_its_formula():
    policy, weights, inputs = with_random_weights(MLP(hidden=(5, 3), activation="relu"), CARTPOLE)
    expected = dense(weights[2], dense(weights[1], dense(weights[0], inputs).clip(0)).clip(0))
    outputs = jax.jit(jax.vmap(lambda each: policy.forward(weights, (), each)[0]))(inputs)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_a_recurrent_network_is_a_stack_of_grus():
    policy, weights, inputs = with_random_weights(Recurrent(hidden=(3, 2)), CARTPOLE)
    memory, states, forward = (
        policy.reset(weights),
        [np.zeros(3), np.zeros(2)],
        jax.jit(policy.forward),
    )
    for x in inputs:
        outputs, memory = forward(weights, memory, x)
        for layer, h in enumerate(states):
            r, z = (
                expit(dense(weights[layer], np.r_[x, h], each)) for each in ("reset_", "update_")
            )
            x = states[layer] = (1 - z) * h + z * np.tanh(
                dense(weights[layer], np.r_[x, r * h], "candidate_")
            )
        np.testing.assert_allclose(outputs, dense(weights[2], x), atol=1e-5)


def test_a_convolutional_network_matches_scipy():
    policy, weights, inputs = with_random_weights(Conv(channels=2, hidden=()), Spot())
    image, wind, [[layer]] = inputs[0, :15].reshape(3, 5), inputs[0, 15:], weights["convolutions"]
    maps = [correlate2d(image, layer["kernel"][:, :, 0, each], "same") for each in range(2)]
    features = (np.stack(maps, axis=-1)[::2, ::2] + layer["bias"]).clip(0)
    expected = dense(weights["dense"][0], np.r_[features.ravel(), wind])
    np.testing.assert_allclose(policy.forward(weights, (), inputs[0])[0], expected, atol=1e-5)


SHAPES = st.lists(st.integers(1, 4), max_size=3).map(tuple)


@given(
    st.lists(st.dictionaries(st.sampled_from("abc"), SHAPES, min_size=1), min_size=1, max_size=3),
    st.sampled_from(["none", "layers", "units"]),
)
def test_any_pytree_survives_encoding_to_the_last_bit(layers, split):
    random = np.random.default_rng(0)
    tree = [{k: np.array(random.normal(size=s), "f") for k, s in each.items()} for each in layers]
    encoding = sane_jax.Raveled(policy=Linear(), initial=tree).split_into(split)
    genome, decoded = jax.jit(lambda x: (encoding.encode(x), encoding.decode(encoding.encode(x))))(
        tree
    )
    assert genome.shape == (encoding.parts, encoding.width)
    jax.tree.map(np.testing.assert_array_equal, decoded, tuple(tree))


@pytest.mark.parametrize(("split", "parts"), [("layers", 3), ("units", 3 + 2 + 2)])
def test_a_species_owns_one_layer_or_one_unit(split, parts):
    encoding = pair(CCGA(split=split), CARTPOLE, MLP(hidden=(3, 2))).encoding
    assert encoding.parts == parts
    second = encoding.decode(jnp.zeros((parts, encoding.width)).at[1].set(1))
    owned = [(np.asarray(layer["kernel"]) != 0).all(axis=0).tolist() for layer in second]
    expected = {"layers": [[0, 0, 0], [1, 1], [0, 0]], "units": [[0, 1, 0], [0, 0], [0, 0]]}
    assert owned == expected[split] == [(layer["bias"] != 0).tolist() for layer in second]


class Gains(sane_jax.Policy):
    def initial_parameters(self):
        return {"first": {"gain": np.full(4, 100.0)}, "second": {"gain": np.full(4, -100.0)}}

    def act(self, parameters, memory, observation, key):
        return (observation @ parameters["first"]["gain"] > 0).astype(int), memory


def test_each_species_starts_around_its_own_first_parameters():
    encoding = pair(CCGA(), CARTPOLE, Gains()).encoding
    proposal = jax.jit(lambda: CCGA().ask(encoding, CCGA().init(encoding, KEY), KEY))()
    teams = jax.vmap(encoding.decode)(proposal.genomes)
    np.testing.assert_allclose(teams["first"]["gain"], 100, atol=1)
    np.testing.assert_allclose(teams["second"]["gain"], -100, atol=1)


class TwoActions(Gains):
    def act(self, parameters, memory, observation, key):
        return jnp.zeros(2, int), memory


class Forgetful(Gains):
    def reset(self, parameters):
        return jnp.zeros(3)

    def act(self, parameters, memory, observation, key):
        return jnp.array(0), observation


@pytest.mark.parametrize(
    ("algorithm", "policy", "words"),
    [
        (sane_jax.SANE(), MLP(), "policy .* SANE.* algo=es"),
        (sane_jax.Grow(), MLP(), "policy .* Grow"),
        (CCGA(inner=sane_jax.SAMUEL()), MLP(), "policy .* CCGA"),
        (CCGA(birth_and_death=True), MLP(), "birth_and_death"),
        (CCGA(split="units"), None, "split .* policy=mlp"),
        (CCGA(species=3), MLP(), "species must divide"),
        (ES(hidden_units=3), MLP(), "hidden_units .* Leave it out"),
        (GA(recurrent=True), MLP(), "recurrent"),
        (CoSyNE(bias=True), MLP(), "bias"),
        (CMA(), Conv(), "policy=conv needs .* image"),
        (CMA(), sane_jax.Module(MLP(), {"hidden": 3}), "already built"),
        (CMA(), "mlp", "policy must be a sane_jax.Policy"),
        (CMA(), TwoActions(), r"TwoActions.act .* action .* \[\], not \[2\]"),
        (CMA(), Forgetful(), r"memory .* float32\[3\], not float32\[4\]"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused_in_one_line(algorithm, policy, words):
    with pytest.raises(SettingError, match=words) as refusal:
        pair(algorithm, CARTPOLE, policy)
    assert "\n" not in str(refusal.value) and len(str(refusal.value)) < 200


@pytest.mark.parametrize("hidden", [0, (4, -1), "8", (2.5,), (True,), None])
def test_sizes_of_layers_are_checked(hidden):
    with pytest.raises(SettingError, match="hidden must list sizes"):
        MLP(hidden=hidden)
