"""The experiments that are compiled for a card by check_gpu.py, and timed on one by gpu.py."""

import sys
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from measuring import ROOT

import sane_jax
from sane_jax import ES, MLP, CartPole, Experiment, GymnaxTask

sys.path.append(str(ROOT / "examples"))
from landing import Landing

METHODS = """SANE GA CCGA ESP CoSyNE SANEBlueprints GENITOR ES CMA Grow AHC1 AHC2 QLearning
    Evosax""".split()  # noqa: SIM905


def data_set() -> sane_jax.Task:
    """20,000 rows of 64 inputs, in ten classes."""
    generator = np.random.default_rng(0)
    rows = generator.random((20_000, 64), np.float32)
    labels = ((rows - 0.5) @ generator.normal(size=(64, 10))).argmax(axis=1)
    return sane_jax.FitnessTask.of(
        lambda network: jnp.mean(network(rows) == labels),
        observation_space=sane_jax.Box(0, np.ones(64)),
        action_space=sane_jax.Discrete(10),
    )


def flax_module() -> Any:
    from flax import linen

    return linen.Sequential([linen.Dense(32), linen.LayerNorm(), linen.relu, linen.Dense(1)])


def on_cartpole(method: str) -> Callable[[], Experiment]:
    return lambda: Experiment(algorithm=getattr(sane_jax, method)(), task=CartPole(), runs=1_000)


def on_landing(policy: Callable[[], Any]) -> Callable[[], Experiment]:
    return lambda: Experiment(algorithm=ES(), task=Landing(), policy=policy(), runs=100)


def on_foraging(algorithm: Callable[[], Any]) -> Callable[[], Experiment]:
    return lambda: Experiment(algorithm=algorithm(), task=sane_jax.Foraging(), runs=10)


CASES: dict[str, Callable[[], Experiment]] = {
    "one_run": lambda: Experiment(algorithm=sane_jax.SANE(), task=CartPole()),
    "many_runs": lambda: Experiment(algorithm=sane_jax.SANE(), task=CartPole(), runs=10_000),
    "full_card": lambda: Experiment(
        algorithm=sane_jax.GA(),
        task=CartPole(start="centered"),
        runs=2_000,
        max_episodes=20_000,
        max_steps=1_000,
        stop_at_success=False,
    ),
    "landing": lambda: Experiment(algorithm=sane_jax.Grow(), task=Landing()),
    "wide_mlp": lambda: Experiment(
        algorithm=ES(population_size=1_024),
        task=GymnaxTask(name="Reacher-misc"),
        policy=MLP(hidden=(256, 256)),
        max_episodes=100_000,
    ),
    "data_set": lambda: Experiment(
        algorithm=ES(population_size=512, hidden_units=64),
        task=data_set(),
        runs=50,
        max_episodes=1_100,
    ),
    "minatar": lambda: Experiment(
        algorithm=ES(population_size=256),
        task=GymnaxTask(name="Breakout-MinAtar"),
        policy=sane_jax.Conv(),
        max_episodes=50_000,
    ),
    "mjx_body": lambda: Experiment(
        algorithm=ES(population_size=1_024), task=sane_jax.BraxTask(name="hopper", backend="mjx")
    ),
    **{method.lower(): on_cartpole(method) for method in METHODS},
    "samuel": on_foraging(sane_jax.SAMUEL),
    "ccga_samuel": on_foraging(lambda: sane_jax.CCGA(inner=sane_jax.SAMUEL())),
    "linear": on_landing(sane_jax.Linear),
    "mlp": on_landing(MLP),
    "recurrent": on_landing(sane_jax.Recurrent),
    "flax": on_landing(flax_module),
}
