"""Time a generation on gymnax's classic control tasks, beside evosax, over a whole run.

Both sides evolve one hidden layer of tanh units, with one episode for each network, and neither
is charged for compiling. evosax has its quickest settings: deterministic actions, no observation
normalisation, no stored trajectories, the whole run in one scan, and the better of two algorithms.
"""

import argparse
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from evosax.algorithms import SNES, SimpleGA
from evosax.problems import GymnaxProblem
from evosax.problems.networks import MLP
from measuring import machine, table

import sane_jax

TARGETS = {"CartPole-v1": 2.0, "Acrobot-v1": 2.0, "MountainCar-v0": 2.0, "Pendulum-v1": 1.0}
HIDDEN_UNITS = 8
PEERS = (SNES, SimpleGA)

Timing = tuple[float, float]  # seconds for the run, and the last generation's mean return


def sane_jax_run(name: str, size: int, generations: int) -> Callable[[int], Timing]:
    def run(seed: int) -> Timing:
        result = sane_jax.train(
            sane_jax.ES(population_size=size, hidden_units=HIDDEN_UNITS),
            sane_jax.GymnaxTask(name=name),
            goal="first_success",  # with no target, every episode of the budget is search
            max_episodes=size * generations,
            seed=seed,
        )
        return result.seconds.search, float(result.history.generations.mean_fitness[-1])

    return run


def evosax_run(name: str, size: int, generations: int, kind: type) -> Callable[[int], Timing]:
    space = sane_jax.GymnaxTask(name=name).action_space
    network = MLP((HIDDEN_UNITS, space.size), output_fn=lambda outputs, key: space.choose(outputs))
    problem = GymnaxProblem(name, network, use_normalize_obs=False)
    example, problem_state = problem.sample(jax.random.key(0)), problem.init(jax.random.key(0))
    algorithm = kind(population_size=size, solution=example)
    params = algorithm.default_params

    def generation(state: object, keys: jax.Array) -> tuple[object, jax.Array]:
        population, state = algorithm.ask(keys[0], state, params)
        returns = problem.eval(keys[1], population, problem_state)[0]
        return algorithm.tell(keys[2], population, -returns, state, params)[0], returns.mean()

    def whole_run(key: jax.Array) -> jax.Array:
        if kind is SimpleGA:
            population = jax.vmap(problem.sample)(jax.random.split(key, size))
            state = algorithm.init(key, population, jnp.full(size, jnp.inf), params)
        else:
            state = algorithm.init(key, example, params)
        return jax.lax.scan(generation, state, jax.random.split(key, (generations, 3)))[1]

    options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else {}
    compiled = jax.jit(whole_run, compiler_options=options).lower(jax.random.key(0)).compile()

    def run(seed: int) -> Timing:
        key = jax.random.key(seed)
        began = time.perf_counter()
        returns = compiled(key).block_until_ready()
        return time.perf_counter() - began, float(returns[-1])

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", nargs="+", default=list(TARGETS), choices=list(TARGETS))
    parser.add_argument("--population", type=int, default=200)
    parser.add_argument("--generations", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")

    columns = "sane_jax ms", "evosax ms", "speed-up", "target", "sane_jax return", "evosax return"
    rows = []
    for name in arguments.names:
        shape = (name, arguments.population, arguments.generations)
        runs = [sane_jax_run(*shape), *(evosax_run(*shape, kind) for kind in PEERS)]
        timings = jnp.array([[run(seed) for run in runs] for seed in range(arguments.seeds)])
        seconds, returns = timings.mean(axis=0).T
        ours, theirs = 1e3 * jnp.array([seconds[0], seconds[1:].min()]) / arguments.generations
        figures = f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x", f"{TARGETS[name]:.0f}x"
        rows.append([name, *figures, f"{returns[0]:.0f}", f"{returns[1:].max():.0f}"])
    print(f"One generation, averaged over whole runs, on {machine()}")
    print(table(["task", *columns], rows))


if __name__ == "__main__":
    main()
