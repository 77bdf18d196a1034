"""Rewritten functions against JAX's own evaluation of the originals."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

from sane_jax.engine.backends.cpu import COMPILER_OPTIONS
from sane_jax.engine.backends.lowering import high_product
from sane_jax.engine.compiler import jaxprs, single_function, unroll
from sane_jax.engine.compiler.functions import sine
from sane_jax.engine.compiler.steppers import CPU_OVERRIDES
from sane_jax.engine.scheduling.queues import for_each_block

TABLE = np.arange(12, dtype=np.float32).reshape(3, 4)
FUNCTIONS = {
    "arithmetic": lambda m, v, i: (jnp.tanh(m * v[None]) / 2, ~(v > 0), jax.nn.relu(v) ** 3),
    "angles": lambda m, v, i: (jnp.sin(9 * m), jnp.cos(v), lax.optimization_barrier((m, i))),
    "reductions": lambda m, v, i: (m.sum(0), m.max(1), m.prod(), (m > 0).all(0), m.mean()),
    "extrema": lambda m, v, i: (m.round().argmax(1), m.argmin(0), jnp.log(v).argmax()),
    "products": lambda m, v, i: (m @ v, m @ m.T, jnp.einsum("ij,ij->j", m, m), TABLE @ v),
    "shapes": lambda m, v, i: (m.T.reshape(2, 6), m[::2, 1:], v[::-1], jnp.tile(v, 2), *m),
    "joins": lambda m, v, i: (jnp.stack([v, -v], 1), jnp.append(v, 1.0), *jnp.split(v, [1])),
    "lookups": lambda m, v, i: (v[i], m[i], jnp.asarray(TABLE)[i, i], jax.nn.one_hot(i, 3)),
    "random": lambda m, v, i: (
        jax.random.normal(jax.random.split(jax.random.key(i))[1], (3,)) + v[0]
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_unrolling_keeps_the_result(name):
    generator = np.random.default_rng(0)
    batch = (
        generator.normal(size=(16, 3, 4)).astype(np.float32),
        generator.normal(size=(16, 4)).astype(np.float32),
        np.arange(16, dtype=np.int32) % 7 - 2,
    )
    traced = jaxprs.trace(FUNCTIONS[name], *(each[0] for each in batch))
    assert unroll.can_unroll(traced)

    def unrolled(*arguments):
        scalars = unroll.call_on_scalars(traced, unroll.to_scalars(arguments), CPU_OVERRIDES)
        return unroll.from_scalars(scalars, traced.outputs)

    results, expected = (jax.jit(jax.vmap(each))(*batch) for each in (unrolled, FUNCTIONS[name]))
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "function", [jnp.sort, lambda v: jnp.outer(jnp.tile(v, 50), jnp.tile(v, 50)) + 1]
)
def test_what_is_large_or_not_scalar_is_left_alone(function):
    assert not unroll.can_unroll(jaxprs.trace(function, np.ones(4, np.float32)))


def test_loops_become_single_functions_around_what_cannot_join_them():
    def function(values, unused, constant):
        def body(carry):
            count, values = carry
            values = lax.fori_loop(0, 3, lambda _, v: jnp.sin(v) * constant + 0 * unused, values)
            return count + 1, jnp.sort(values).at[count].add(1)

        return lax.while_loop(lambda carry: carry[0] < 4, body, (0, values))[1]

    values = np.linspace(3, -3, 4_096, dtype=np.float32)
    rewritten = (
        jax.jit(lambda v: single_function.in_few_functions(function)(v, 7, 2.0))
        .lower(values)
        .compile()
    )

    np.testing.assert_allclose(rewritten(values), function(values, 7, 2.0), atol=1e-4)


def test_a_single_function_is_one_piece_of_machine_code(tmp_path):
    def function(values):
        def body(carry):
            return carry[0] + 1, jnp.cos(carry[1]) * carry[1].sum()

        return lax.while_loop(lambda carry: carry[0] < carry[1][0] + 5, body, (0, values))[1]

    def operations_dispatched(function, name):
        compiled = jax.jit(function).lower(values).compile(COMPILER_OPTIONS | unasked)
        with jax.profiler.trace(tmp_path / name):
            compiled(values).block_until_ready()
        profile = jax.profiler.ProfileData.from_file(str(next((tmp_path / name).rglob("*.pb"))))
        events = (e for plane in profile.planes for line in plane.lines for e in line.events)
        return sum("hlo_op" in dict(event.stats) for event in events)

    unasked = {"xla_disable_hlo_passes": "small-while-loop-hoisting"}  # XLA's own such rewrite
    values = jax.device_put(np.full(512, 1e-6, np.float32), jax.devices("cpu")[0])
    assert operations_dispatched(function, "plain") > 15
    assert 0 < operations_dispatched(single_function.in_few_functions(function), "rewritten") < 6


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_the_high_product_is_exact(x, y):
    assert int(high_product(jnp.uint32(x), jnp.uint32(y))) == x * y >> 32


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("fixed", [0, 1, 2, 3])
def test_hoisting_keeps_the_result(name, fixed):
    arguments = (TABLE / 7 - 1, np.float32([0.5, 2, 1, 3]), np.int32(1))
    before, inside = jaxprs.hoist(jaxprs.trace(FUNCTIONS[name], *arguments), fixed)
    results = jaxprs.call(inside, jaxprs.call(before, *arguments[:fixed]), *arguments[fixed:])
    chex.assert_trees_all_close(results, FUNCTIONS[name](*arguments), rtol=1e-6)


def test_hoisting_leaves_only_what_changes():
    traced = jaxprs.trace(lambda m, v: jnp.sum(jnp.exp(2 * m) * v[None]), TABLE, TABLE[0])
    before, inside = jaxprs.hoist(traced, 1)
    assert [each.shape for each in before.outputs] == [TABLE.shape]
    assert "exp" in str(before.jaxpr) and "exp" not in str(inside.jaxpr)


@given(st.sampled_from([1, 32, 77, 700]), st.floats(0, 1), st.integers(0, 99))
def test_blocks_visit_what_the_mask_picks_in_order(size, share, seed):
    mask = np.random.default_rng(seed).random(size) < share
    visited, blocks = visit_in_fives(mask)
    wanted = np.flatnonzero(mask)
    assert blocks == -(-len(wanted) // 5)
    assert visited[:blocks].ravel().tolist() == [*wanted, *[size] * (-len(wanted) % 5)]


@jax.jit
def visit_in_fives(mask):
    def visit(index, carry):
        return carry[0].at[carry[1]].set(index), carry[1] + 1

    return for_each_block(mask, 5, visit, (jnp.zeros((len(mask), 5), jnp.int32), 0))


@pytest.mark.parametrize("largest", [1e-3, 7, 1e4, 1e5, 1e7, 1e12, 1e21, 1e30, 3e38])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_sines_agree_with_double_precision(largest):
    angles = np.random.default_rng(0).uniform(-largest, largest, 100_000).astype(np.float32)
    angles[:3] = np.inf, np.nan, -np.finfo(np.float32).max
    for quarter_turns, exact in enumerate((np.sin, np.cos)):
        ours = jax.jit(sine, static_argnums=1)(angles, quarter_turns)
        np.testing.assert_allclose(ours, exact(angles.astype(float)), rtol=0, atol=2e-7)
