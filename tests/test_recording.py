"""A replayed recording computes what plain JAX does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from sane_jax import SaneJaxError
from sane_jax.policies.recording import record, replay

TABLE = np.arange(12, dtype=np.float32).reshape(3, 4)
ACTIVATIONS = """celu elu gelu glu hard_swish hard_tanh leaky_relu log_sigmoid log_softmax mish relu
relu6 selu sigmoid silu soft_sign softmax softplus squareplus standardize""".split()  # noqa: SIM905
GROUPS = {
    "activations": lambda x: [
        *(getattr(jax.nn, name)(x) for name in ACTIVATIONS),
        jax.nn.gelu(x, approximate=False),
    ],
    "arithmetic": lambda x: (
        (x**3, abs(x) ** 1.5, x % 0.3, x // 0.3, jnp.round(2 * x), jnp.arctan2(x, 2), x.clip(0, 1)),
        ((x > 0) & ~(x > 1) ^ (x < -1), jnp.where(x > 0, x, -jnp.inf), x.astype(jnp.bfloat16) * 3),
        (x @ TABLE.T, jnp.einsum("ij,ik->ijk", x, x), jnp.linalg.norm(x), x.var(0), x.argmin(1)),
        (jnp.cumsum(x, 1), x.prod(), (x > 0).any(0), abs(jnp.fft.rfft(x) * 1j), x.max(0)),
    ),
    "moves": lambda x: (
        (x.T, x[::-1, 1::2], jnp.pad(x, 1), jnp.tile(x, 2), jnp.stack([x, -x], 1), jnp.roll(x, 1)),
        (jnp.split(x, 2, 1), jnp.unstack(x), jnp.eye(3), jnp.tril(x), jnp.sort(x), lax.top_k(x, 2)),
        (x[x[0].argmax() % 3], x[np.array([2, 0])], x.at[np.array([5])].get(mode="fill")),
        (x.at[1].set(0), x.at[np.array([0, 0])].add(1), x.at[:, 1].max(0), x.argsort(0)),
        lax.dynamic_update_slice(x, jnp.ones((1, 2)), (x.argmax() % 3, 1)),
    ),
    "windows": lambda x: (
        lax.conv_transpose(x[None], jnp.ones((2, 4, 2)), (2,), "SAME"),
        lax.conv_general_dilated(
            x.T[None], TABLE.T[:, None, :2], (1,), "SAME", None, (2,), None, 4
        ),
        lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), "SAME"),
        lax.reduce_window(x, jnp.inf, lax.min, (2, 2), (1, 1), "VALID"),
    ),
    "control": lambda x: (
        lax.scan(lambda c, row: (c * x[0] + row, c.sum()), x[1], x + TABLE, reverse=True),
        lax.while_loop(lambda y: y.sum() < 9 * abs(x).sum(), lambda y: y + x * x, abs(x)),
        lax.switch(x.argmax() % 3, [jnp.sin, jnp.cos, lambda y: y + TABLE], x),
        lax.cond(x[0, 0] > 0, lambda: x, lambda: lax.stop_gradient(-x)),
        lax.fori_loop(0, 3, lambda i, y: y + i, jax.checkpoint(jnp.tanh)(x)),
    ),
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_replay_matches_the_function_on_other_inputs(name):
    program, constants = record(GROUPS[name], TABLE)
    batch = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    replayed = jax.jit(jax.vmap(lambda x: replay(program, constants, x)))(batch)
    expected = jax.tree.leaves(jax.jit(jax.vmap(GROUPS[name]))(batch))
    for found, wanted in zip(replayed, expected, strict=True):
        assert found.dtype == wanted.dtype
        np.testing.assert_allclose(np.float32(found), np.float32(wanted), rtol=1e-5, atol=1e-6)


def test_a_recording_can_name_no_function_outside_the_table():
    program, constants = record(jnp.sin, TABLE)
    with pytest.raises(SaneJaxError, match="damaged"):
        replay(program.replace('"sin"', '"infeed"'), constants, TABLE)
