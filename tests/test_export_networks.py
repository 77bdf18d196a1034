"""Each kind of policy, users' modules included, in every format."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_runners import RUNNERS
from test_export import SUFFIXES, TORQUES, Spaces, check_exports

import sane_jax
from sane_jax.training.pairing import pair

IMAGE = (6, 6, 2)


class Camera(Spaces):
    inputs = 72
    observation_space = sane_jax.Box(-2, 3, shape=IMAGE)


def champion_of(policy, task):
    encoding = pair(sane_jax.ES(), task, policy).encoding
    genome = jax.tree.map(
        lambda leaf: np.random.default_rng(0).normal(0, 0.5, leaf.shape[1:]).astype(leaf.dtype),
        jax.eval_shape(lambda: encoding.sample(jax.random.key(0), 1)),
    )
    return sane_jax.Controller(encoding, genome)


def linen_module():
    nn = pytest.importorskip("flax.linen")

    class Watcher(nn.Module):
        def initialize_carry(self):
            return jnp.zeros(4), jnp.zeros(4)

        @nn.compact
        def __call__(self, memory, image):
            x = nn.BatchNorm(use_running_average=True)(nn.Conv(4, (3, 3))(image))
            x = nn.max_pool(nn.gelu(x), (2, 2), (2, 2))
            x = nn.MultiHeadAttention(2)(nn.LayerNorm()(x.reshape(9, 4)))
            memory, x = nn.OptimizedLSTMCell(4)(memory, x.mean(axis=0))
            return memory, nn.Dense(3)(x)

    return Watcher()


def nnx_module():
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    return nnx.Sequential(
        lambda image: image[None],
        nnx.ConvTranspose(2, 4, (2, 2), (2, 2), rngs=rngs),
        nnx.GroupNorm(4, 2, rngs=rngs),
        nnx.silu,
        lambda x: nnx.avg_pool(x, (5, 5), (5, 5), "SAME").ravel(),
        nnx.RMSNorm(36, rngs=rngs),
        nnx.Dropout(0.5, rngs=rngs),
        nnx.Linear(36, 3, rngs=rngs),
    )


def equinox_module():
    nn, key = pytest.importorskip("equinox").nn, jax.random.key(0)
    layers = [
        nn.Lambda(lambda image: image.transpose(2, 0, 1)),
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="CIRCULAR", key=key),
        nn.GroupNorm(2, 4),
        nn.MaxPool2d(2, 2),
        nn.AdaptiveAvgPool2d(2),
        nn.Lambda(jnp.ravel),
        nn.LayerNorm(16),
        nn.MLP(16, 3, 8, 1, jax.nn.elu, key=key),
    ]
    return nn.Sequential(layers)


@pytest.mark.parametrize(
    "policy",
    [
        sane_jax.Linear(),
        sane_jax.MLP(hidden=(300, 300), activation="relu"),
        sane_jax.Recurrent(hidden=(5, 3)),
        sane_jax.Conv(channels=(3, 4)),
    ],
    ids=lambda policy: type(policy).__name__,
)
def test_the_packages_networks(policy, tmp_path):
    assert check_exports(champion_of(policy, Camera(action_space=TORQUES)), 72, tmp_path) > 10


@pytest.mark.parametrize("make", [linen_module, nnx_module, equinox_module])
def test_users_modules(make, tmp_path):
    assert check_exports(champion_of(make(), Camera(action_space=TORQUES)), 72, tmp_path) > 10


def test_a_module_that_can_not_be_exported_is_named_with_its_operation(tmp_path):
    nn = pytest.importorskip("flax.linen")

    class Ranker(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(3)(jnp.sort(x))

    champion = champion_of(Ranker(), Spaces(inputs=4, action_space=TORQUES))
    with pytest.raises(sane_jax.SaneJaxError, match=r"The Ranker policy .* the operation sort"):
        sane_jax.export(champion, tmp_path / "champion.h")


@pytest.mark.parametrize("policy", [None, sane_jax.MLP(hidden=(4,))], ids=["own", "mlp"])
def test_a_small_signal_on_a_large_offset_keeps_its_precision(policy, tmp_path):
    class Pressure(Spaces):
        observation_space = sane_jax.Box([101_324.0], [101_326.0])

    centered = champion_of(policy, Pressure(inputs=1, action_space=TORQUES))
    plain = sane_jax.Normalizer.of_range([-1], [1])
    near_zero = sane_jax.Controller(centered.encoding.with_normalizer(plain), centered.genome)
    signal = np.float32(np.arange(-8, 9)[:, None] / 8 + 1 / 128)
    for suffix in SUFFIXES:
        path = tmp_path / f"champion{suffix}"
        sane_jax.export(centered, path)
        actions = RUNNERS[suffix](path, 101_325 + signal, np.zeros_like(signal))
        np.testing.assert_allclose(actions, near_zero(signal), atol=1e-5, err_msg=suffix)
