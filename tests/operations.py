"""JAX's operations as users write them. Each maps a vector of four floats and a key to another."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

MATRIX = np.float32([[1, -2, 0.5, 0], [0.25, 1, -1, 2], [3, 0, 1, -0.5], [-1, 0.5, 2, 1]])
TABLE = np.sin(np.arange(5_000, dtype=np.float32))


def whole(v, dtype=jnp.int32):
    return jnp.floor(v * 8).astype(dtype)


def halves(v, dtype):
    # In half precision, a one added to 2,048 is lost.
    row = jnp.concatenate([jnp.array([2_048.0]), jnp.ones(7), jnp.array([-2_048.0])]).astype(dtype)
    return v + row @ jnp.tile(v[0] == v[0], 9).astype(dtype)


# Those that the fused kernel takes.
SCALAR = {
    "arithmetic": lambda v, k: (v * v[::-1] - v) / (2 + v**2) + jnp.square(-v) + v**-2 * 1e-3,
    "modulo": lambda v, k: v % 6.28 + v // 0.37 + jnp.fmod(v, 0.7),
    "rounding": lambda v, k: (
        jnp.floor(v) + jnp.ceil(v) + jnp.round(v) + lax.round(v) + jnp.trunc(v)
    ),
    "angles": lambda v, k: jnp.sin(v) + jnp.cos(v) + jnp.tan(v / 4) + jnp.arctan2(v, v[::-1]),
    "far_angles": lambda v, k: jnp.sin(whole(v) * 2.0**14) + jnp.cos(whole(v) * 2.0**70),
    "inverses": lambda v, k: (
        jnp.arcsin(v / 8) + jnp.arccos(v / 8) + jnp.arctan(v) + jnp.arctanh(v / 8)
    ),
    "hyperbolic": lambda v, k: jnp.sinh(v) - jnp.cosh(v) + jnp.arcsinh(v) + jnp.arccosh(2 + abs(v)),
    "saturation": lambda v, k: v + (3 * jnp.tanh(whole(v) * 20.0)).astype(jnp.int32),
    "exponents": lambda v, k: (
        jnp.exp(v) + jnp.expm1(v) + jnp.exp2(v) + jnp.log1p(abs(v)) + jnp.log(1 + v * v)
    ),
    "powers": lambda v, k: (
        abs(v) ** 1.5 + 2.0**v + jnp.sqrt(abs(v)) + jnp.cbrt(v) + lax.rsqrt(1 + v * v)
    ),
    "error_function": lambda v, k: lax.erf(v) + lax.erfc(v) + lax.erf_inv(v / 8) + jax.nn.gelu(v),
    "activations": lambda v, k: (
        jax.nn.sigmoid(v) + jax.nn.softplus(v) + jax.nn.softmax(v) + jax.nn.elu(v)
    ),
    "limits": lambda v, k: (
        jnp.clip(v, -1, 0.5) + lax.clamp(-(v[0] ** 2), v, v[1] ** 2) + jnp.sign(v)
    ),
    "not_finite": lambda v, k: (
        jnp.nan_to_num(jnp.log(v))
        + jnp.isfinite(1 / whole(v))
        + jnp.isnan(jnp.maximum(jnp.sqrt(v), 0))
    ),
    "integers": lambda v, k: (
        v
        + whole(v) // 3
        + whole(v) % 5
        + abs(whole(v)) * jnp.sign(-whole(v))
        + lax.div(whole(v), whole(v[::-1]) % 2)
    ),
    "overflow": lambda v, k: v + lax.div(whole(v, jnp.int8) * 64, -(v > 0).astype(jnp.int8)),
    "bytes": lambda v, k: (
        v + (whole(abs(v), jnp.uint8) * 77 + 200).astype(jnp.int8) // 3 + (whole(v, jnp.int16) > 3)
    ),
    "bits": lambda v, k: (
        v
        + ((whole(v) << 3 ^ ~whole(v) >> 1 | 4) & 255)
        + lax.population_count(whole(v))
        + lax.clz(whole(v))
        + (whole(v) >> 40 * (v > 0))
    ),
    "casts": lambda v, k: (
        v
        + (v * 1e12).astype(jnp.int32) // 2**29
        + jnp.log(v).astype(jnp.int32)
        + whole(v).astype(bool)
    ),
    "logic": lambda v, k: (
        v + ((v > 0) & ~(v >= 1) | (v <= -1) ^ (v != v[0])) + jnp.any(v < 0) + jnp.all(v < 2)
    ),
    "reductions": lambda v, k: (
        v.sum() + v.max() * v.min() + v.prod() + v.argmax() + v.std() + jnp.linalg.norm(v) + v
    ),
    "products": lambda v, k: (
        MATRIX @ v
        + v @ MATRIX
        + jnp.outer(v, v) @ MATRIX @ v
        + jnp.einsum("ij,ij->i", v[:, None] * MATRIX, MATRIX)
    ),
    "bool_product": lambda v, k: v + (jnp.outer(v, v) > 0.3) @ (v > 0),
    "cross_product": lambda v, k: jnp.append(jnp.cross(v[:3], v[1:]), v[0]),
    "lookup": lambda v, k: v + v[v.argmin()] + jnp.asarray(MATRIX)[whole(v[0]) % 4],
    "set": lambda v, k: v.at[1].set(v[0]).at[2:].add(1).at[0].multiply(2),
    "take": lambda v, k: (
        v[jnp.array([3, -1, 0, 1])] + jnp.roll(v, 1) + jnp.pad(v[:2], 1) + jnp.diag(v).sum(0)
    ),
    "running_sum": lambda v, k: jnp.cumsum(v) + lax.cumsum(v, reverse=True),
    "branch": lambda v, k: (
        lax.cond(v[0] > 0, jnp.sin, jnp.abs, v)
        + lax.switch(whole(v[1]), [jnp.cos, jnp.negative, jnp.exp], v)
    ),
    "substeps": lambda v, k: lax.fori_loop(0, 3, lambda i, v: v + 0.1 * i * jnp.sin(v[::-1]), v),
    "scan": lambda v, k: lax.scan(lambda total, x: (total / 2 + x, total), v[0], v, reverse=True)[
        1
    ],
    "empty": lambda v, k: jnp.concatenate([v[:0] * 2, v]),
    "normal": lambda v, k: v + jax.random.normal(k, (4,)),
    "draws": lambda v, k: (
        v
        + jax.random.uniform(jax.random.split(k)[1])
        + jax.random.randint(k, (), 0, 5)
        + jax.random.bernoulli(jax.random.fold_in(k, 7))
    ),
    "new_key": lambda v, k: (
        v + jax.random.uniform(jax.random.key(whole(v[0]), impl="philox4x32"), (4,))
    ),
}
OTHERS = {
    "half_products": lambda v, k: halves(v, jnp.float16) + halves(v, jnp.bfloat16),
    "narrowing_bitcast": lambda v, k: v + lax.bitcast_convert_type(whole(v), jnp.uint8)[:, 0],
    "widening_bitcast": lambda v, k: (
        v + lax.bitcast_convert_type(whole(v, jnp.int8), jnp.int32) % 7
    ),
    "empty_sum": lambda v, k: v + v[:0].sum() + v[:0] @ v[:0],
    "sort": lambda v, k: jnp.sort(v) + lax.top_k(v, 2)[0].sum(),
    "loop_of_sorts": lambda v, k: lax.while_loop(
        lambda v: v.max() > 0.1, lambda v: 0.5 * jnp.sort(v), v
    ),
    "loop": lambda v, k: lax.while_loop(lambda v: abs(v).sum() > 1, lambda v: 0.5 * v, v),
    "long_loop": lambda v, k: lax.fori_loop(0, 50, lambda _, v: v + 0.01 * jnp.cos(v), v),
    "scatter": lambda v, k: v.at[whole(v) % 4].add(1).at[v.argmax()].set(0),
    "table": lambda v, k: (
        jnp.asarray(TABLE)[whole(v) * 100] + jnp.interp(v, np.arange(4.0), MATRIX[0])
    ),
    "solve": lambda v, k: jnp.linalg.solve(MATRIX + 4 * np.eye(4) + jnp.diag(v) / 8, v),
    "convolution": lambda v, k: jnp.convolve(v, v[:2], "same"),
    "complex": lambda v, k: jnp.exp(1j * v).real + jnp.abs(jnp.fft.fft(v)),
    "wide": lambda v, k: jnp.tanh(v @ np.resize(TABLE, (4, 200))) @ np.resize(TABLE, (200, 4)) / 50,
    "shuffle": lambda v, k: jax.random.permutation(k, v) + jax.random.choice(k, MATRIX[0]),
    "checkpoint": lambda v, k: (
        jax.checkpoint(jnp.sin)(v) + jax.grad(lambda v: jnp.tanh(v).prod())(v)
    ),
}
OPERATIONS = SCALAR | OTHERS
