"""Evolve the value ordering of a backtracking search for car sequencing (CSPLib problem 001).

    python examples/car_sequencing.py                               # on generated instances
    python examples/car_sequencing.py examples/car_sequencing.txt   # on the instances in a file

Cars go down a line past stations. A station fits one option, to at most `limit` of any `window`
cars in a row. The search fills the line from the front, and a network says what to try first.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from car_sequencing_search import (
    Instance,
    Ordering,
    Search,
    at_random,
    begin,
    busiest_stations,
    fits,
    is_over,
    most_options_open,
    move,
    place,
    read_instances,
    recent_use,
    solve,
    total_weight,
    utilization,
)
from jaxtyping import Array, Bool, Float, PRNGKeyArray

import sane_jax


class CarSequencing(sane_jax.Task):
    """An episode is the search of one new instance, and a step is one of its moves.

    Observation: each option's recent use and utilization.
    Action: a weight for each option. Classes are tried in order of their options' total weight.
    Reward: -1 for each backtrack.
    """

    cars: int = 50
    classes: int = 25
    limits: tuple[int, ...] = (1, 2, 1, 2, 1)
    windows: tuple[int, ...] = (2, 3, 3, 5, 5)
    load: float = 0.0  # above 0, instances have more cars with many options, and are harder
    skew: float = 0.0  # above 0, a few classes of each instance have most of its cars

    default_max_steps = 150  # enough for 50 backtracks

    @property
    def observation_space(self) -> sane_jax.Box:
        return sane_jax.Box(0, np.ones(2 * len(self.limits)))

    @property
    def action_space(self) -> sane_jax.Box:
        return sane_jax.Box(-1, np.ones(len(self.limits)))

    def generate(self, key: PRNGKeyArray) -> Instance:
        """The demand of a random valid line, so that there is always a solution."""
        class_key, line_key = jax.random.split(key)
        options = len(self.limits)
        # One class needs no option, which lets the line always go on.
        codes = jnp.append(
            1 + jax.random.permutation(class_key, 2**options - 1)[: self.classes - 1], 0
        )
        needs = (codes[:, None] >> jnp.arange(options)[None]) & 1 == 1
        plenty = jnp.full(len(codes), self.cars)
        instance = Instance(jnp.array(self.limits), jnp.array(self.windows), needs, plenty)

        def extend(search: Search, preference: Array) -> tuple[Search, None]:
            return place(search, jnp.argmax(jnp.where(fits(search), preference, -jnp.inf))), None

        preferences = jax.random.uniform(line_key, (self.cars, len(codes)))
        popularity = jax.random.uniform(jax.random.fold_in(line_key, 0), (len(codes),))
        preferences += (self.load * needs.sum(axis=1) + self.skew * popularity)[None]
        filled, _ = jax.lax.scan(extend, begin(instance, self.cars), preferences)
        return instance._replace(demand=plenty - filled.left)

    def reset(self, key: PRNGKeyArray) -> Search:
        return begin(self.generate(key), self.cars)

    def observe(self, state: Search) -> Float[Array, " inputs"]:
        return jnp.concatenate([recent_use(state) / state.instance.limits, utilization(state)])

    def step(
        self, state: Search, action: Float[Array, " options"], key: PRNGKeyArray
    ) -> tuple[Search, Float[Array, ""], Bool[Array, ""]]:
        after = move(state, total_weight(state, action))
        return after, jnp.float32(state.backtracks - after.backtracks), is_over(after)


def evolved(task: CarSequencing, champion: sane_jax.Controller) -> Ordering:
    return lambda search, key: total_weight(search, champion.act((), task.observe(search), key)[0])


def compare(
    searches: Sequence[Search], orderings: dict[str, Ordering], patience: int
) -> dict[str, list[Search]]:
    """Print each ordering's backtracks. A search that is given up counts as `patience`."""
    row = "{:<18} {:>9} {:>7} {:>7} {:>11} {:>9}".format
    print(row("Backtracks", "mean", "median", "solved", "impossible", "given up"))
    ends = {}
    for name, ordering in orderings.items():
        ends[name] = jax.device_get(
            [solve(each, ordering, patience, jax.random.key(n)) for n, each in enumerate(searches)]
        )
        backtracks = [end.backtracks for end in ends[name]]
        solved = sum(end.depth == len(end.line) for end in ends[name])
        impossible = sum(end.depth < 0 for end in ends[name])
        averages = f"{np.mean(backtracks):,.2f}", f"{np.median(backtracks):,.0f}"
        print(row(name, *averages, solved, impossible, len(searches) - solved - impossible))
    return ends


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("file", nargs="?", type=Path, help="instances in CSPLib's format")
    option("--seed", type=int, default=0, help="of the evolution (default %(default)s)")
    option("--episodes", type=int, default=50_000, help="of training (default %(default)s)")
    option(
        "--instances", type=int, default=200, help="to generate for the test (default %(default)s)"
    )
    option(
        "--patience",
        type=int,
        default=2_000,
        help="backtracks before giving up (default %(default)s)",
    )
    option("--load", type=float, default=0.0, help="above 0 generates harder instances; try 0.15")
    arguments = parser.parse_args()
    if not (0 < arguments.instances <= 10**5 and 0 < arguments.patience <= 10**9):
        parser.error("--instances must be from 1 to 100,000, and --patience from 1 to 10^9")

    task = CarSequencing(load=arguments.load)
    if arguments.file:
        try:
            named, incomplete = read_instances(arguments.file)
        except (OSError, ValueError) as error:
            sys.exit(f"Error: Can't read {arguments.file}: {getattr(error, 'strerror', error)}.")
        if incomplete:
            print(f"Left out, as they lack their two capacity lines: {', '.join(incomplete)}.")
        instances = list(named.values())
        stations = {
            (tuple(each.limits.tolist()), tuple(each.windows.tolist())) for each in instances
        }
        if len(stations) > 1:
            sys.exit("Error: The instances' stations differ. Put each set in a file of its own.")
        [(limits, windows)] = stations
        task = task.replace(limits=limits, windows=windows, skew=1.0)  # as in CSPLib's own
    else:
        # Training draws its instances from other keys, so these are unseen.
        keys = jax.random.split(jax.random.key(2**31 - 1), arguments.instances)
        instances = list(map(jax.jit(task.generate), keys))

    print(f"Training on {arguments.episodes:,} searches of generated instances.", flush=True)
    result = sane_jax.train(
        sane_jax.SANE(), task, seed=arguments.seed, max_episodes=arguments.episodes
    )
    orderings = {
        "random": at_random,
        "most options open": most_options_open,
        "busiest stations": busiest_stations,
        "evolved": evolved(task, result.champion(0)),
    }
    print(
        f"Testing on {len(instances):,} unseen, for up to {arguments.patience:,} backtracks each."
    )
    searches = [begin(each, int(each.demand.sum())) for each in instances]
    ends = compare(searches, orderings, arguments.patience)
    for number, title in enumerate(named if arguments.file else ()):
        name = min(reversed(ends), key=lambda name: ends[name][number].backtracks)
        end = ends[name][number]
        outcome = "impossible" if end.depth < 0 else "given up"
        line = " ".join(map(str, end.line)) if end.depth == len(end.line) else outcome
        print(f"{title} ({name}, {end.backtracks:,} backtracks): {line}")


if __name__ == "__main__":
    try:
        main()
    except sane_jax.SaneJaxError as error:
        sys.exit(f"Error: {error}")
