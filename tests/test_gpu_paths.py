"""The GPU's paths. Without a card they are lowered for CUDA, and their logic is run on the CPU."""

import dataclasses
import sys

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from conftest import ROOT
from test_engine import SMALL, Countdown

import sane_jax
from sane_jax import SANE, CartPole, Experiment, SettingError
from sane_jax.engine import driver
from sane_jax.engine.backends import kernel_check
from sane_jax.engine.backends.gpu import GPU
from sane_jax.engine.compiler import fused
from sane_jax.engine.compiler.steppers import Hoisted
from sane_jax.engine.program import Program
from sane_jax.engine.tracing import stack_jobs, trace_job
from sane_jax.training import trainer

sys.path.append(str(ROOT / "examples"))
from landing import Landing

ON_GPU = jax.default_backend() == "gpu"
CPU = tuple(jax.devices("cpu")[:1])
H100 = GPU(memory=63 * 10**9)
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
needs_mosaic = pytest.mark.skipif(
    jax.__version_info__ < kernel_check.OLDEST_JAX, reason="needs newer JAX"
)
KERNELS = ["portable", pytest.param("fused", marks=needs_mosaic)]
EXPERIMENTS = {
    "cartpole": lambda: Experiment(algorithm=SANE(), task=CartPole()),
    "double_pole": lambda: Experiment(
        algorithm=sane_jax.CoSyNE(), task=sane_jax.DoublePole(velocities=False)
    ),
    "landing": lambda: Experiment(algorithm=sane_jax.Grow(), task=Landing()),
}


class Rehearsal(GPU):
    """A card's schedule, compiled for the CPU."""

    platform = "cpu"


REHEARSAL = Rehearsal(memory=H100.memory)


def driven(search, schedule, runs):
    runner = driver.DeviceRunner(trace_job(search), schedule, CPU)
    jobs = stack_jobs([search.replace(seed=np.uint32(seed)) for seed in range(runs)])
    *_, last = runner.drive(jobs)
    return last.runs


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_it_lowers_for_cuda(name, kernel):
    job = trace_job(EXPERIMENTS[name]().search)
    _, advance = Program(H100.schedule(job, 50, kernel), CPU).lower(job)
    text = advance.as_text()
    assert ("mosaic_gpu" in text) == (kernel == "fused")
    assert "xla_cpu" not in text


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "Pendulum-v1"])
def test_the_kernel_holds_the_classic_control_tasks(name):
    pytest.importorskip("gymnax")
    job = trace_job(Experiment(algorithm=sane_jax.ES(), task=sane_jax.GymnaxTask(name=name)).search)
    step = fused.scalar_step(job.functions.step, len(jax.tree.leaves(job.shapes.player)))
    assert all(not each.aval.shape for each in step.inside.jaxpr.invars)


@pytest.mark.parametrize(
    "goal", [pytest.param("first_success", marks=pytest.mark.showcase), "robust"]
)
def test_the_gpus_schedule_gives_the_cpus_results(goal):
    settings = {"goal": goal, "starts": 3, "validation_starts": 6, "max_episodes": 400}
    expected = sane_jax.train(SMALL, Countdown(), runs=21, device="cpu", **settings)
    search = expected.experiment.search
    # Narrower than on a card, so that both widths and several groups come into play.
    schedule = dataclasses.replace(
        REHEARSAL.schedule(trace_job(search), 21, "portable"),
        lanes=240,
        few_lanes=120,
        group_size=8,
    )
    if goal == "robust":
        schedule = dataclasses.replace(schedule, stepper=Hoisted(starts=search.starts_per_genome))
    found = driven(search, schedule, 21)
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, rtol=1e-6), found, expected.state)


def test_the_kernels_schedule_gives_the_cpus_results(interpreted_kernel):
    settings = {"runs": 9, "max_steps": 1_200, "max_episodes": 42}
    expected = sane_jax.train(SMALL, Countdown(), device="cpu", **settings)
    search = expected.experiment.search
    schedule = REHEARSAL.schedule(trace_job(search), 9, "fused")
    found = driven(search, dataclasses.replace(schedule, few_lanes=fused.THREADS), 9)
    assert expected.solved.any()
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, rtol=1e-6), found, expected.state)


def test_the_check_passes_a_sound_kernel_and_no_other(interpreted_kernel, monkeypatch):
    from sane_jax.engine.compiler import mosaic

    class Laden(Landing):
        def step(self, state, action, key):
            load = jnp.mean(np.linspace(0, 0.01, 2_000) * self.gravity)
            return super().step(state, action - load, key)

    job = trace_job(Experiment(algorithm=sane_jax.ES(hidden_units=2), task=Laden()).search)
    assert kernel_check.failure(*kernel_check.prepare(job, CPU[0])) is None
    monkeypatch.setitem(mosaic._INSTRUCTIONS, "tanh", mosaic._INSTRUCTIONS["sin"])
    assert "differs from plain JAX" in kernel_check.failure(*kernel_check.prepare(job, CPU[0]))


@pytest.mark.showcase
def test_a_cards_populations_are_copied_only_when_they_are_asked_for(monkeypatch):
    def runner_for(job, devices, runs, *settings):
        runner = driver.DeviceRunner(job, REHEARSAL.schedule(job, runs, "portable"), CPU)
        runner.device, runner.program.speed = "cuda", 1
        return runner

    def observe(progresses):
        [progress] = progresses
        seen.append((progress.figures.generations.copy(), progress.figures.search.copy()))
        if len(seen) == 5:
            seen.append((progress.state.generations.copy(), progress.state.search.copy()))

    def train(**settings):
        return sane_jax.train(SMALL, Countdown(), max_steps=50, stop_at_success=False, **settings)

    seen = []
    with monkeypatch.context() as patch:
        patch.setattr(driver, "SECONDS_PER_UPDATE", 0)
        patch.setattr(trainer, "runner_for", runner_for)
        result = train(observe=observe)
    (generations, stale), (_, current) = seen[4:6]
    assert 0 < generations[0] < result.generations[0] and not stale.any()
    assert plain.same(current, train(max_episodes=21 * int(generations[0])).state.search)
    assert plain.same(result.state, train().state)


def test_a_block_is_no_wider_than_its_episodes():
    wide = sane_jax.ES(population_size=128, hidden_units=256)
    job = trace_job(Experiment(algorithm=wide, task=Landing()).search)
    schedule = H100.schedule(job, 1, "portable")
    assert (schedule.lanes, schedule.stepper.starts) == (job.shapes.slots, 8) == (1_088, 8)


def test_a_data_set_gets_blocks_that_fit_the_card():
    rows = np.zeros((20_000, 64), np.float32)
    task = sane_jax.FitnessTask.of(
        lambda network: jnp.mean(network(rows)),
        observation_space=sane_jax.Box(0, np.ones(64)),
        action_space=sane_jax.Discrete(10),
    )
    algorithm = sane_jax.ES(population_size=512, hidden_units=64)
    job = trace_job(Experiment(algorithm=algorithm, task=task).search)
    hidden_layer = 20_000 * 64 * 4
    assert (
        H100.memory / 32 < H100.schedule(job, 50, "portable").lanes * hidden_layer < H100.memory / 4
    )


def test_a_program_that_does_not_fit_is_narrowed_or_refused(monkeypatch):
    rows = np.linspace(0, 1, 40_000, dtype=np.float32).reshape(-1, 2)
    task = sane_jax.FitnessTask.of(
        lambda network: -jnp.abs(network(rows)[:, 0] - rows[:, 0]).mean(),
        observation_space=sane_jax.Box(0, [1, 1]),
        action_space=sane_jax.Box(0, [1]),
    )
    job = trace_job(Experiment(algorithm=sane_jax.ES(population_size=4), task=task).search)
    schedule = dataclasses.replace(REHEARSAL.schedule(job, 1, "plain"), lanes=2, few_lanes=2)
    runner = driver.DeviceRunner(job, schedule, CPU)
    needed = runner.program.needed_bytes
    monkeypatch.setattr(driver, "free_bytes", lambda device: needed * 3 // 4)
    runner.wait()
    assert runner.program.schedule.lanes == 1 and runner.program.needed_bytes < needed * 3 // 4
    monkeypatch.setattr(driver, "free_bytes", lambda device: 1_000)
    with pytest.raises(SettingError, match=r"^task needs .* for the smallest block"):
        runner.wait()


def test_products_keep_full_precision():
    class Spring(Landing):
        def step(self, state, action, key):
            return jnp.outer(state, state) @ jnp.eye(2) @ state, action[0], jnp.array(False)

    job = trace_job(Experiment(algorithm=sane_jax.ES(), task=Spring()).search)
    _, advance = Program(H100.schedule(job, 1, "plain"), CPU).lower(job)
    products = [line for line in advance.as_text().splitlines() if "stablehlo.dot_general" in line]
    assert len(products) >= 2 and all("HIGHEST, HIGHEST" in line for line in products)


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
    runs, settings = 1_000, {"max_steps": 5_000}
    first, second = (
        sane_jax.train(SANE(), CartPole(), runs=runs, device="cuda", kernel=kernel, **settings)
        for _ in range(2)
    )
    on_cpu = sane_jax.train(SANE(), CartPole(), runs=runs, device="cpu", **settings)

    assert (first.device, first.path) == ("cuda", kernel) and first.solved.all()
    assert plain.same((first.state, first.history), (second.state, second.history))
    for name in ("episodes", "generalization", "diversity"):
        ours, theirs = getattr(first, name), getattr(on_cpu, name)
        assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * (2 / runs) ** 0.5, name


@needs_gpu
@needs_mosaic
def test_on_a_gpu_a_users_task_takes_the_kernel_and_scores_as_on_the_cpu():
    result = sane_jax.train(sane_jax.ES(), Landing(), runs=4, max_episodes=20_000)
    champions = [result.champion(run) for run in range(4)]
    on_cpu = sane_jax.evaluate(champions, Landing(), device="cpu")
    assert result.path == "fused" and (result.test_return > 50).all()
    np.testing.assert_allclose(result.test_return, on_cpu.test_return, rtol=1e-2)


@needs_gpu
@needs_mosaic
def test_on_a_gpu_a_kernel_that_computes_something_else_is_not_used(monkeypatch):
    from sane_jax.engine.compiler import mosaic

    class Drift(Landing):
        def step(self, state, action, key):
            return jnp.cbrt(state + 100), action[0], jnp.array(False)

    monkeypatch.setitem(mosaic._INSTRUCTIONS, "cbrt", mosaic._INSTRUCTIONS["sqrt"])
    with pytest.warns(UserWarning, match="portable path.*differs from plain JAX"):
        assert sane_jax.train(sane_jax.ES(), Drift(), max_episodes=600).path == "portable"
    with pytest.raises(SettingError, match=r"^kernel=fused differs"):
        sane_jax.train(sane_jax.ES(), Drift(), max_episodes=600, kernel="fused")


@needs_gpu
def test_on_a_gpu_a_host_simulator_stays_on_the_cpu():
    result = sane_jax.train(sane_jax.ES(), sane_jax.GymnasiumTask(), max_episodes=64, max_steps=20)
    assert (result.device, result.path) == ("cpu", "host")
