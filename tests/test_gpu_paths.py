"""Both GPU paths. Without a GPU they are lowered for CUDA, and their logic is run on the CPU."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from test_engine import SMALL, Countdown

import sane_jax
from sane_jax import SANE, CartPole, Experiment, SettingError, trees
from sane_jax.engine.backends import fused
from sane_jax.engine.backends.lowering import lower_portably
from sane_jax.engine.driver import DeviceRunner
from sane_jax.engine.layout import choose_layout
from sane_jax.engine.player import Player
from sane_jax.engine.program import Program
from sane_jax.engine.scheduling.burst import Patience, burst
from sane_jax.engine.shapes import signature

ON_GPU = jax.default_backend() == "gpu"
CPU = tuple(jax.devices("cpu")[:1])
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
needs_mosaic = pytest.mark.skipif(jax.__version_info__ < fused.OLDEST_JAX, reason="needs newer JAX")
KERNELS = ["portable", pytest.param("fused", marks=needs_mosaic)]


class Glider(sane_jax.Task):
    """A user's task, written with ordinary arrays."""

    drag: float = 0.1

    observation_space = sane_jax.Box(-1, [1, 1])
    action_space = sane_jax.Box(-1, [1])

    def reset(self, key):
        return jax.random.uniform(key, (2,), minval=-0.5, maxval=0.5)

    def step(self, state, action, key):
        state += 0.1 * jnp.array([state[1], action[0] - self.drag * jnp.sin(state[1])])
        return state, -state @ state, jnp.abs(state).max() > 1


SEARCHES = {
    "cartpole": lambda: Experiment(algorithm=SANE(), task=CartPole()),
    "double_pole": lambda: Experiment(
        algorithm=sane_jax.CoSyNE(), task=sane_jax.DoublePole(velocities=False)
    ),
    "users_task": lambda: Experiment(algorithm=SANE(hidden_units=2), task=Glider()),
}


def gpu_layout(search, kernel, runs=50):
    return choose_layout(signature(search), "cuda", runs, kernel == "fused")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", SEARCHES)
def test_it_lowers_for_cuda(name, kernel):
    search = SEARCHES[name]().search
    _, advance = Program(signature(search), gpu_layout(search, kernel), CPU).trace()
    text = lower_portably(advance, "cuda").as_text()
    assert ("mosaic_gpu" in text) == (kernel == "fused")
    assert "xla_cpu" not in text


def test_the_gpus_schedule_gives_the_cpus_results():
    expected = sane_jax.train(SMALL, Countdown(), runs=21, device="cpu")
    search = expected.experiment.search
    # Narrower than on a card, so that both widths and several groups come into play.
    layout = dataclasses.replace(
        gpu_layout(search, "portable", 21), lanes=256, few_lanes=128, group_size=8
    )
    program = Program(signature(search), layout, CPU)
    program.compile()
    jobs = trees.stack_on_host([search.replace(seed=np.uint32(seed)) for seed in range(21)])
    *_, last = DeviceRunner(program).drive(jobs)
    assert plain.same(last.runs, expected.state)


@needs_mosaic
@pytest.mark.parametrize("name", SEARCHES)
def test_the_kernel_agrees_with_the_portable_path_in_the_interpreter(name):
    from jax._src.pallas.mosaic_gpu.interpret.params import force_gpu_interpret_mode

    search = SEARCHES[name]().search
    encoding, lanes = search.encoding, 2 * fused.THREADS

    def start(genome, key_data, limit):
        parameters = encoding.decode(genome)
        player = Player(search.task, encoding.policy, parameters, key_data, limit, jnp.array(True))
        return player, player.begin()

    def play(kernel):
        genomes = encoding.sample(jax.random.key(0), lanes)
        keys = np.arange(2 * lanes, dtype=np.uint32).reshape(lanes, 2)
        limits = np.where(np.arange(lanes) < 100, np.arange(lanes) % 40, 0).astype("i4")
        players, episodes = jax.vmap(start, out_axes=-1)(genomes, keys, limits)
        return burst(gpu_layout(search, kernel), players, episodes, Patience(10**6, 10**6))[0]

    with jax.default_device(CPU[0]):
        expected = jax.jit(play, static_argnums=0)("portable")
        with force_gpu_interpret_mode():
            episodes = jax.jit(play, static_argnums=0)("fused")

    assert expected.terminated.any() and not expected.terminated[:100].all()
    for ours, theirs in zip(jax.tree.leaves(episodes), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3, strict=True)


def test_a_step_that_the_kernel_cannot_hold_is_refused():
    with pytest.raises(SettingError, match=r"^kernel.*random draws"):
        gpu_layout(Experiment(algorithm=SMALL, task=Countdown()).search, "fused")


def test_the_kernel_is_refused_on_a_cpu():
    with pytest.raises(SettingError, match=r"^kernel.*Hopper"):
        sane_jax.train(SANE(), CartPole(), kernel="fused", device="cpu")


@pytest.mark.skipif(ON_GPU, reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(SettingError, match=r"^device is cuda"):
        sane_jax.train(SANE(), CartPole(), device="cuda")


@needs_gpu
@pytest.mark.parametrize("kernel", KERNELS)
def test_on_a_gpu_runs_repeat_and_learn_as_on_the_cpu(kernel):
    runs = 1_000
    first, second = (
        sane_jax.train(SANE(), CartPole(), runs=runs, device="cuda", kernel=kernel)
        for _ in range(2)
    )
    on_cpu = sane_jax.train(SANE(), CartPole(), runs=runs, device="cpu")

    assert (first.device, first.path) == ("cuda", kernel) and first.solved.all()
    assert plain.same((first.state, first.history), (second.state, second.history))
    for name in ("episodes", "generalization", "diversity"):
        ours, theirs = getattr(first, name), getattr(on_cpu, name)
        assert abs(ours.mean() - theirs.mean()) < 3 * theirs.std() * (2 / runs) ** 0.5, name
