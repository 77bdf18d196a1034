"""Every way of stepping against ordinary vmap, on steps that are made from JAX's operations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from operations import OPERATIONS, OTHERS, SCALAR

import sane_jax
from sane_jax import trees
from sane_jax.engine.backends.cpu import COMPILER_OPTIONS
from sane_jax.engine.compiler import fused, jaxprs, unroll
from sane_jax.engine.compiler.lanes import allows_lanes_last
from sane_jax.engine.compiler.single_function import in_few_functions
from sane_jax.engine.compiler.steppers import Hoisted, LanesLast, Plain, Unrolled
from sane_jax.engine.compiler.straighten import straightened
from sane_jax.engine.player import Player
from sane_jax.protocols.policy import Policy

LANES = fused.THREADS
CPU = jax.devices("cpu")[0]


class Constant(Policy):
    def act(self, parameters, memory, observation, key):
        return parameters, memory


class Applying(sane_jax.Task):
    """Its state is the input, each operation's result, and some leaves that engines trip over."""

    names: tuple

    action_space = sane_jax.Box(-1, np.ones(4))

    def reset(self, key):
        results = (jnp.zeros(4),) * len(self.names)
        return jax.random.uniform(key, (4,), minval=-2, maxval=2), results, jnp.zeros((0, 3))

    def step(self, state, action, key):
        results = tuple(OPERATIONS[name](state[0] + action, key) for name in self.names)
        return (state[0], jax.tree.map(lambda x: x.astype(float), results), state[2]), 0.1, False


@functools.cache
def block(names):
    def start(number):
        key_data, weights = jnp.stack([number, number]), (number % 8 / 8 + jnp.arange(4)) / 4
        limit = (number % 3).astype(jnp.int32)
        player = Player(Applying(names=names), Constant(), weights, key_data, limit, number < 0)
        return player, player.begin()

    with jax.default_device(CPU):
        players, episodes = jax.device_get(jax.vmap(start)(np.arange(LANES, dtype=np.uint32)))
    step = jaxprs.trace(Player.step, *trees.one_row((players, episodes)))
    return step, players, episodes


def stepped(stepper, names, device=CPU):
    step, *arguments = block(names)

    def play(players, episodes):
        stepping = stepper.begin(step, *trees.move_axis((players, episodes), 0, stepper.lane_axis))
        after = stepping.episodes(stepping.advance(stepping.carried, jnp.int32(4)))
        return trees.move_axis(after, stepper.lane_axis, 0)

    on_cpu = isinstance(stepper, LanesLast | Unrolled)
    options = COMPILER_OPTIONS if on_cpu else None
    program = jax.jit(in_few_functions(play) if on_cpu else play, compiler_options=options)
    return jax.device_get(program(*jax.device_put(arguments, device)))


def assert_same(found, names):
    expected = stepped(Plain(), names)
    assert expected.steps.tolist() == (np.arange(LANES) % 3).tolist()
    for name, ours, theirs in zip(names, found.state[1], expected.state[1], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=3e-5, atol=3e-5, err_msg=name, strict=True)
    for ours, theirs in zip(found[2:], expected[2:], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def in_groups(operations, size):
    names = tuple(operations)
    return [names[first : first + size] for first in range(0, len(names), size)]


@pytest.mark.parametrize("names", in_groups(SCALAR, 4), ids="+".join)
def test_unrolled_operations(names):
    assert not unroll.obstacle(straightened(block(names)[0]), fused.MOST_OPERATIONS)
    assert_same(stepped(Unrolled(), names), names)


@pytest.mark.parametrize(
    "names", in_groups([name for name in OPERATIONS if "bitcast" not in name], 10), ids="+".join
)
def test_operations_with_the_lanes_last(names):
    assert_same(stepped(LanesLast(), names), names)


def test_half_precision_is_summed_in_single_precision():
    names = ("half_products",)
    assert_same(stepped(Unrolled(), names), names)


@settings(max_examples=8)
@given(st.lists(st.sampled_from(list(OPERATIONS)), min_size=2, max_size=3), st.booleans())
def test_chains_of_operations(chain, double):
    def chained(v, key):
        for name in chain:  # on a grid, so that a last bit can't tip the next one's rounding
            v = OPERATIONS[name](v, key).astype(float)
            v = jnp.round(2 * jnp.tanh(jnp.nan_to_num(v) * 0.731) * 4) / 4 + 0.0313
        return v

    names = (f"{chain} {double}",)
    OPERATIONS[names[0]] = chained
    try:
        with jax.enable_x64(double):
            can_unroll = unroll.can_unroll(straightened(block(names)[0]))
            others = LanesLast() if allows_lanes_last(block(names)[0]) else Hoisted()
            assert_same(stepped(Unrolled() if can_unroll else others, names), names)
    finally:
        del OPERATIONS[names[0]]


def test_sharing_a_genome_between_starts_changes_nothing():
    step, players, episodes = block(("products", "normal"))
    shared = players._replace(parameters=players.parameters[::4])
    expected = Plain().play(
        step, players._replace(parameters=shared.parameters.repeat(4, 0)), episodes
    )
    found = Hoisted(starts=4).play(step, shared, episodes)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), found, expected)


@pytest.mark.parametrize("names", in_groups(SCALAR, 9), ids="+".join)
def test_operations_in_the_kernels_code(names, interpreted_kernel):
    assert_same(stepped(fused.Fused(), names), names)


@pytest.mark.parametrize("name", OTHERS)
def test_the_kernel_names_what_it_cannot_hold(name):
    step, players, _ = block((name,))
    with pytest.raises(NotImplementedError, match=r"^(uses|works on|computes in) \w"):
        fused.scalar_step(step, len(jax.tree.leaves(players)))


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("names", in_groups(SCALAR, 9), ids="+".join)
def test_on_a_gpu_operations_in_the_kernel(names, double):
    block.cache_clear()
    with jax.enable_x64(double):
        assert_same(stepped(fused.Fused(), names, jax.devices()[0]), names)
    block.cache_clear()
