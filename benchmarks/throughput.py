"""Useful cart-pole steps a second with the device full, and the gain over vmap and scan.

Populations of 200 evolve for 100 generations of 1,000-step episodes, without stopping at success.
The baseline plays the same number of episodes with the same step function, each for the full 1,000
steps as a fixed-length scan must, and does no breeding. Prints its figures as JSON.
"""

import argparse
import json
import time

import jax
import jax.numpy as jnp

import sane_jax
from sane_jax.engine.player import Player
from sane_jax.protocols.algorithm import Encoding
from sane_jax.protocols.task import Task

POPULATION, GENERATIONS, STEPS = 200, 100, 1_000


def scan_seconds(task: Task, encoding: Encoding, episodes: int) -> float:
    def play(genome: jax.Array, key_data: jax.Array) -> jax.Array:
        player = Player(task, encoding.policy, encoding.decode(genome), key_data, STEPS, False)
        return jax.lax.fori_loop(0, STEPS, lambda _, each: player.step(each), player.begin())[-2]

    genomes = encoding.sample(jax.random.key(0), episodes)
    keys = jnp.arange(2 * episodes, dtype=jnp.uint32).reshape(-1, 2)
    compiled = jax.jit(jax.vmap(play)).lower(genomes, keys).compile()
    compiled(genomes, keys).block_until_ready()
    began = time.perf_counter()
    compiled(genomes, keys).block_until_ready()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--kernel", default="auto")
    options = parser.parse_args()

    result = sane_jax.train(
        sane_jax.GA(population_size=POPULATION),
        sane_jax.CartPole(start="centered"),
        max_episodes=POPULATION * GENERATIONS,
        max_steps=STEPS,
        stop_at_success=False,
        **vars(options),
    )
    search, seconds = result.experiment.search, result.seconds.search
    with jax.default_device(jax.devices(result.device)[0]):
        scan = GENERATIONS * scan_seconds(search.task, search.encoding, options.runs * POPULATION)
    steps = result.history.generations.steps.sum(dtype=float)
    print(json.dumps({"rate": steps / seconds, "speedup": scan / seconds}))


if __name__ == "__main__":
    main()
