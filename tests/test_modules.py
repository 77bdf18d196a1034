"""Users' Flax and Equinox modules, against the libraries' own forward passes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_policies import CARTPOLE, KEY, Spot

import sane_jax
from sane_jax import ES, SettingError
from sane_jax.training.pairing import pair

nn, nnx = pytest.importorskip("flax.linen"), pytest.importorskip("flax.nnx")
eqx = pytest.importorskip("equinox")


class LinenEyes(nn.Module):
    @nn.compact
    def __call__(self, seen):
        x = nn.gelu(nn.Conv(2, (2, 2))(seen["image"][..., None]))
        x = nn.BatchNorm(use_running_average=True)(nn.max_pool(x, (2, 2)))
        return nn.Dense(1)(nn.LayerNorm()(jnp.append(x, seen["wind"])))


class LinenMemory(nn.Module):
    @nn.compact
    def __call__(self, carry, seen):
        carry, x = nn.LSTMCell(3)(carry, jnp.append(seen["image"], seen["wind"]))
        return carry, nn.Dense(1)(x)

    @nn.nowrap
    def initialize_carry(self, rng, input_shape):
        return jnp.zeros(3), jnp.ones(3)


class NNXEyes(nnx.Module):
    def __init__(self, inputs, outputs, rngs, width=3):
        self.first, self.norm = (
            nnx.Linear(inputs, width, rngs=rngs),
            nnx.BatchNorm(width, rngs=rngs),
        )
        self.dropout, self.last = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(width, outputs, rngs=rngs)

    def __call__(self, seen):
        x = self.norm(self.first(jnp.append(seen["image"], seen["wind"])))
        return self.last(self.dropout(nnx.elu(x)))


class EquinoxMemory(eqx.Module):
    eye: eqx.nn.Conv2d
    cell: eqx.nn.GRUCell
    head: eqx.nn.MLP

    def __init__(self, key):
        self.eye, self.cell = eqx.nn.Conv2d(1, 2, 3, key=key), eqx.nn.GRUCell(7, 3, key=key)
        self.head = eqx.nn.MLP(3, "scalar", 4, 1, key=key)

    def __call__(self, memory, seen):
        memory = self.cell(jnp.append(self.eye(seen["image"][None]), seen["wind"]), memory)
        return memory, self.head(memory)


SEEN = [
    {"image": np.float32(each[:15].reshape(3, 5)), "wind": np.float32(each[15:])}
    for each in np.random.default_rng(0).uniform(0, 1, (4, 16))
]


def jittered(tree):
    random = np.random.default_rng(1)
    return jax.tree.map(lambda x: x + np.float32(random.uniform(0, 0.3, x.shape)), tree)


def linen_eyes():
    variables = jittered(jax.jit(LinenEyes().init)(KEY, SEEN[0]))
    return LinenEyes(), variables, None, lambda _, seen: (None, LinenEyes().apply(variables, seen))


def linen_memory():
    module, carry = LinenMemory(), (jnp.zeros(3), jnp.ones(3))
    variables = jittered(jax.jit(module.init)(KEY, carry, SEEN[0]))
    return module, variables["params"], carry, lambda *inputs: module.apply(variables, *inputs)


def nnx_eyes():
    trained = NNXEyes(16, 1, nnx.Rngs(5))
    trained.norm.mean[...] += 0.5
    oracle = nnx.clone(trained)
    oracle.eval()
    return NNXEyes, trained, None, lambda _, seen: (None, oracle(seen))


def equinox_memory():
    trained, memory = EquinoxMemory(jax.random.key(5)), jnp.ones(3)
    policy = sane_jax.Module(EquinoxMemory, memory=memory)
    return policy, trained, memory, lambda *inputs: trained(*inputs)


@pytest.mark.parametrize("case", [linen_eyes, linen_memory, nnx_eyes, equinox_memory])
def test_a_module_with_its_own_weights_acts_as_its_library_says(case):
    policy, weights, memory, step = case()
    champion = sane_jax.Controller(*pair(sane_jax.CCGA(split="units"), Spot(), policy, weights))
    step = jax.jit(step)
    for seen in SEEN:
        memory, outputs = step(memory, seen)
        action = champion(np.r_[seen["image"].ravel(), seen["wind"]])
        np.testing.assert_allclose(action, 2 * np.tanh(np.ravel(outputs)), atol=1e-5)


def test_a_champions_batch_statistics_come_along_when_it_is_refined():
    policy, variables, *_ = linen_eyes()
    champion = sane_jax.Controller(*pair(ES(), Spot(), policy, variables))
    again = sane_jax.Controller(*pair(sane_jax.GA(), Spot(), policy, champion))
    np.testing.assert_allclose(again(np.ones(16)), champion(np.ones(16)), atol=1e-6)


def test_a_function_may_make_a_policy_or_a_module_with_options():
    def make(outputs, size):
        return sane_jax.Module(nn.GRUCell(outputs), normalize=False) if size else sane_jax.Linear()

    def chosen(size):
        return pair(ES(), CARTPOLE, sane_jax.Module(make, {"size": size})).encoding.policy

    assert isinstance(chosen(0), sane_jax.Linear)
    assert chosen(1).first_memory[0].shape == (2,) and (chosen(1).normalizer.scale == 1).all()


class Formula(nn.Module):
    function: object

    @nn.compact
    def __call__(self, observation):
        return self.function(nn.Dense(2)(observation))


class Counting(nnx.Module):
    def __init__(self, rngs, kind=nnx.Variable):
        self.head, self.total = nnx.Linear(4, 2, rngs=rngs), kind(jnp.zeros(4))

    def __call__(self, observation):
        if isinstance(self.total, nnx.Variable):
            self.total[...] += observation
        else:
            self.total += observation
        return self.head(self.total[...])


def test_the_libraries_own_cells_make_their_first_memory():
    def shapes(cell, task):
        return [each.shape for each in pair(ES(), task, cell).encoding.policy.first_memory]

    class Picture(sane_jax.CartPole):
        observation_space, observation_names = sane_jax.Box(-3, 3, shape=(2, 1, 2)), None

    assert shapes(nnx.LSTMCell(4, 2, rngs=nnx.Rngs(0)), CARTPOLE) == [(2,), (2,)]
    assert shapes(nn.ConvLSTMCell(1, (1, 1)), Picture()) == [(2, 1, 1), (2, 1, 1)]


def test_a_champion_is_not_refined_on_inputs_that_are_as_many_but_mean_something_else():
    class Turned(Spot):
        observation_space = sane_jax.Box.nested(
            {"breeze": sane_jax.Box([-1], [1]), "image": sane_jax.Box(0, 1, shape=(3, 5))}
        )

    champion = sane_jax.Controller(*pair(ES(), Spot(), *linen_memory()[:2]))
    with pytest.raises(SettingError, match=r"breeze.* but the champion reads"):
        pair(ES(), Turned(), None, champion)


@pytest.mark.parametrize(
    ("policy", "weights", "words"),
    [
        (sane_jax.Module(nn.GRUCell(2), memory=np.array([0, 0])), None, "first memory is int"),
        (Counting, None, "assigns to its own total"),
        (sane_jax.Module(Counting, {"kind": jnp.asarray}), None, "assigns to its own total"),
        (sane_jax.Module(nn.Dense, {"feature": 2}), None, "^policy.feature .*mean features"),
        (Formula(lambda x, y: x), None, r"no first memory.* no batch axis: observation\[4\]"),
        (nn.Dense(2), nn.Dense(2), "variables, as .* not Dense"),
        (nn.Dense(3), None, r"the 2 outputs .* shape \(3,\)"),
        (nn.Sequential([nn.Dense(2), lambda x: x @ jnp.ones(5)]), None, "TypeError: dot_general"),
        (Formula(lambda x: (x, x)), None, "no single array"),
        (Formula(lambda x: jax.random.normal(KEY, (2,))), None, "random.* can't be saved"),
        (Formula(lambda x: jax.pure_callback(np.sin, x, x)), None, "pure_callback"),
        (nn.Sequential([lambda x: x[:2]]), None, "no parameters"),
        (nn.Dense(2), {"kernel": np.ones((2, 4)), "bias": np.ones(2)}, r"kernel .*\(2, 4\)"),
        (nn.Dense(2), {"kernel": np.ones((4, 2))}, "bias it has nothing"),
        (nn.Dense(2), {"kernel": np.ones((4, 2)), "bias": np.full(2, np.nan)}, "finite"),
        (None, {"kernel": np.ones((4, 2)), "bias": np.ones(2)}, "also give policy"),
    ],
)
def test_a_module_that_cannot_work_is_refused_in_one_line(policy, weights, words):
    with pytest.raises(SettingError, match=words) as refusal:
        pair(ES(), CARTPOLE, policy, weights)
    assert "\n" not in str(refusal.value)


def test_an_edit_between_two_calls_is_seen():
    sign = [1.0]
    module = Formula(lambda x: sign[0] * x)
    weights = {"Dense_0": {"kernel": np.zeros((4, 2)), "bias": np.array([0.0, 1.0])}}
    before = sane_jax.Controller(*pair(ES(), CARTPOLE, module, weights))
    sign[0] = -1.0
    after = sane_jax.Controller(*pair(ES(), CARTPOLE, module, weights))
    assert (before(np.zeros(4)), after(np.zeros(4))) == (1, 0)
