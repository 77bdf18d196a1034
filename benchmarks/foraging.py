"""The CCGA paper's two systems at full size, for a part of their trials."""

import argparse
import resource

from measuring import machine, table

import sane_jax
from sane_jax.papers.ccga import experiments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--trials", type=int, default=1_500)
    parser.add_argument("--quick", action="store_true", help="small rule sets and short trials")
    options = parser.parse_args()
    rows = []
    for name, full in experiments(options.quick).items():
        [result] = sane_jax.train_many(
            [full.replace(runs=options.runs, max_episodes=options.trials)]
        )
        seconds, steps = result.seconds, result.history.generations.steps.sum()
        figures = seconds.compile, seconds.search, steps / 1e6, 1e9 * seconds.search / steps
        rows.append([name, *(f"{figure:,.1f}" for figure in figures)])
    print(f"{machine()}; {options.runs} runs of {options.trials:,} trials\n")
    print(table(["System", "Compile, s", "Search, s", "Million steps", "ns a step"], rows))
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main()
