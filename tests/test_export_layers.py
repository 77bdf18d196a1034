"""The layers of deep networks, in every format against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_runners import RUNNERS
from jax import lax
from test_export import SUFFIXES, Formula, NoGenes

import sane_jax
from sane_jax.layouts import ArrayLayout
from sane_jax.protocols.task import Interface


def weights(*shape):
    return np.random.default_rng(shape).normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("f4")


def check(function, shape, folder, dtype=np.float32, tolerance=2e-5):
    """Returns the size of each file."""

    def outputs(x):
        return jnp.concatenate([jnp.ravel(each) for each in function(x.reshape(shape))])

    policy = Formula(function=lambda memory, x, key: (outputs(x), {}))
    champion = sane_jax.Controller(
        NoGenes(policy=policy, parts=1), (), interface=Interface(ArrayLayout(shape))
    )
    observations = np.random.default_rng(0).normal(0, 2, (3, np.prod(shape))).astype(dtype)
    expected = jax.jit(jax.vmap(outputs))(observations)
    for suffix in SUFFIXES:
        path = folder / f"champion{suffix}"
        sane_jax.export(champion, path)
        actions = RUNNERS[suffix](path, observations, np.zeros((3, 1), dtype))
        np.testing.assert_allclose(actions, expected, tolerance, tolerance, err_msg=suffix)
    return [(folder / f"champion{suffix}").stat().st_size for suffix in SUFFIXES]


def convolve(image, kernels, strides=(1, 1), padding="SAME", **options):
    numbers = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(
        image[None], kernels, strides, padding, dimension_numbers=numbers, **options
    )[0]


def convolutions(x):
    return [
        convolve(x, weights(3, 3, 4, 5)) + weights(1, 1, 5),
        convolve(x, weights(2, 3, 4, 2), (2, 1), "VALID"),
        convolve(x, weights(2, 2, 4, 3), padding=[(0, 3), (1, 0)], rhs_dilation=(2, 1)),
        convolve(x, weights(3, 3, 2, 6), (2, 2), feature_group_count=2),
        convolve(x, weights(3, 3, 4, 1), padding=[(2, -1), (0, 0)], lhs_dilation=(2, 1)),
        lax.conv(x, weights(2, 5, 3), (1,), "SAME"),  # six signals of five channels
        lax.conv(x[None, None], weights(2, 1, 2, 2, 2), (1, 2, 1), "SAME"),
    ]


def pools(x):
    return [
        lax.reduce_window(x, -jnp.inf, lax.max, (2, 2, 1), (2, 2, 1), "VALID"),
        lax.reduce_window(x, -jnp.inf, lax.max, (3, 3, 1), (2, 1, 1), "SAME"),
        lax.reduce_window(x, -jnp.inf, lax.max, (2, 1, 1), (1, 1, 1), "SAME", None, (4, 1, 1)),
        lax.reduce_window(x, jnp.inf, lax.min, (1, 2, 2), (1, 1, 2), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (3, 2, 1), (1, 2, 1), "SAME") / 6,
        x.mean(axis=(0, 1)),
        x.max(axis=0),
    ]


def normalisations_and_attention(x):
    groups = x.reshape(6, 5, 2, 2)
    tokens = x[0] @ weights(4, 3)
    return [
        jax.nn.standardize(x) * weights(1, 1, 4) + weights(4),
        (groups - groups.mean((0, 1, 3), keepdims=True)) / groups.std((0, 1, 3), keepdims=True),
        x * lax.rsqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6),
        jax.nn.softmax(tokens @ tokens.T) @ x[1],
        jnp.einsum("abc,adc->dab", x, jnp.tanh(x)),
        jnp.einsum("abc,bad->dc", x, weights(5, 6, 2)),
        weights(7, 6) @ x[:, 0, 0],
        jax.checkpoint(jnp.sin)(x[0]),
    ]


def activations(x):
    names = """celu elu gelu glu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid log_softmax
    mish relu6 selu silu soft_sign softplus squareplus""".split()  # noqa: SIM905
    row = x[0] * 20 ** np.linspace(-1, 1.3, 4, dtype=np.float32)
    return [
        *(getattr(jax.nn, name)(row) for name in names),
        jax.nn.gelu(row, approximate=False),
        *(function(row) for function in (jnp.arctan, jnp.round, lax.round)),
        jnp.tan(jnp.tanh(row)),
    ]


@pytest.mark.parametrize("layers", [convolutions, pools, normalisations_and_attention, activations])
def test_layers(layers, tmp_path):
    check(layers, (6, 5, 4), tmp_path)


def test_a_large_network_takes_room_in_proportion_to_its_weights(tmp_path):
    first, second, dense = weights(3, 3, 3, 16), weights(3, 3, 16, 32), weights(2048, 48)

    def network(x):
        for kernels in (first, second):
            scale = weights(1, 1, kernels.shape[-1])
            x = jax.nn.relu(jax.nn.standardize(convolve(x, kernels) + scale) * scale)
            x = lax.reduce_window(x, -jnp.inf, lax.max, (2, 2, 1), (2, 2, 1), "VALID")
        return [x.ravel() @ dense]

    sizes = check(network, (32, 32, 3), tmp_path, tolerance=1e-4)
    per_weight = np.array(sizes) / (first.size + second.size + dense.size)
    assert np.all(per_weight < [6.5, 18, 4.3][: len(sizes)])


def test_double_precision_is_kept(tmp_path):
    def network(x):
        hidden = jnp.tanh((x + 1e9 - (1e9 + 0.25)) @ weights(4, 5).astype(float))
        return [jax.nn.softmax(hidden), jnp.where(x > 0, jnp.sin(x), jnp.cos(x)), hidden.max()]

    with jax.enable_x64():
        check(network, (4,), tmp_path, np.float64, tolerance=1e-6)
        check(lambda x: [jax.nn.softplus(x) / 3], (4,), tmp_path, np.float64, tolerance=1e-13)
