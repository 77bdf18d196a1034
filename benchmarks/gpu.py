"""Everything that needs a real GPU: its tests, then its speed. Writes the tables to a file.

Each measurement has a process of its own, so one failure loses no other. They all compile at once,
which is most of the time, and are then timed one after another with the card to themselves.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measuring import ROOT, machine, table

TESTS = ["tests/test_steppers.py", "tests/test_gpu_paths.py", "-k", "on_a_gpu"]
OURS = [
    "many_runs:auto",
    "many_runs:portable",
    "full_card:auto",
    "full_card:portable",
    "one_run:auto",
    "landing:auto",
    "wide_mlp:auto",
    "data_set:auto",
    "minatar:auto",
]
#: A gymnax task and a population, for a generation beside evosax's.
BESIDE_EVOSAX = ["Pendulum-v1:1024", "Pendulum-v1:65536", "Acrobot-v1:4096"]
GENERATIONS = 50
REPEATS = 3

Figures = dict[str, Any]


def our_case(name: str, kernel: str) -> Callable[[int], Figures]:
    from gpu_cases import CASES

    import sane_jax

    def run(seed: int) -> Figures:
        experiment = CASES[name]()
        began = time.perf_counter()
        [result] = sane_jax.train_many(
            [experiment.replace(kernel=kernel, seed=seed * experiment.runs)]
        )
        call, steps = time.perf_counter() - began, result.history.generations.steps.sum(dtype=float)
        figures = {"call": call, "search": result.seconds.search, "path": result.path}
        return figures | {"rate": steps / result.seconds.search}

    return run


def beside_evosax(name: str, population: str) -> Callable[[int], Figures]:
    from gymnax_generation import PEERS, evosax_run, sane_jax_run

    shape = (name, int(population), GENERATIONS)
    ours, peers = sane_jax_run(*shape), [evosax_run(*shape, kind) for kind in PEERS]

    def run(seed: int) -> Figures:
        return {"ours": ours(seed), "peer": min(peer(seed) for peer in peers)}

    return run


def work(case: str) -> None:
    """Compiles, says so, waits for a line, and then prints the figures of each repeat."""
    began = time.perf_counter()
    run = (our_case if case not in BESIDE_EVOSAX else beside_evosax)(*case.split(":"))
    run(0)
    print(json.dumps(time.perf_counter() - began), flush=True)
    input()
    repeats, began = [], time.perf_counter()
    while len(repeats) < REPEATS and time.perf_counter() - began < 5:
        repeats.append(run(1 + len(repeats)))
    print(json.dumps(repeats), flush=True)


def start(*arguments: str) -> subprocess.Popen[str]:
    pipe, shared_card = subprocess.PIPE, os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=shared_card)


def answer(worker: subprocess.Popen[str], deadline: float) -> Any:
    """Its next line, or None if it fails or runs out of time."""
    timer = threading.Timer(max(deadline - time.monotonic(), 0.1), worker.kill)
    timer.start()
    line = worker.stdout.readline()
    timer.cancel()
    return json.loads(line) if line else None


def measure(cases: list[str], compile_seconds: float) -> tuple[dict[str, Any], str]:
    """Each case's time to a first result and its repeats, and the outcome of the tests."""
    deadline = time.monotonic() + compile_seconds
    tests = start("-m", "pytest", "-n", "3", "--tb=short", *TESTS)
    workers = {case: start(__file__, "--worker", case) for case in cases}
    first = {case: answer(worker, deadline) for case, worker in workers.items()}
    try:
        outcome = tests.communicate(timeout=max(deadline - time.monotonic(), 0.1))[0]
    except subprocess.TimeoutExpired:
        tests.terminate()
        outcome = f"{tests.communicate()[0]}\nout of time"
    print(outcome[-6_000:])
    measured = {}
    for case, worker in workers.items():
        with contextlib.suppress(OSError):
            print(file=worker.stdin, flush=True)
        if repeats := answer(worker, time.monotonic() + 40):
            measured[case] = first[case], repeats
            print(case, first[case], repeats, flush=True)
        worker.wait()
    return measured, outcome.strip().splitlines()[-1]


def tables(cases: list[str], measured: dict[str, Any]) -> str:
    ours, peers = [], []
    for case in cases:
        name, setting = case.split(":")
        if case not in measured:
            (peers if case in BESIDE_EVOSAX else ours).append([name, setting, "failed", "", "", ""])
        elif case in BESIDE_EVOSAX:
            (own, own_return), (peer, peer_return) = (
                sorted(each[side] for each in measured[case][1])[len(measured[case][1]) // 2]
                for side in ("ours", "peer")
            )
            times = [f"{1e3 * seconds / GENERATIONS:.2f} ms" for seconds in (own, peer)]
            returns = f"{own_return:,.0f}, {peer_return:,.0f}"
            peers.append([name, f"{int(setting):,}", *times, f"{peer / own:.1f}x", returns])
        else:
            first, repeats = measured[case]
            middle = sorted(repeats, key=lambda each: each["search"])[len(repeats) // 2]
            times = [f"{seconds:.3g} s" for seconds in (first, middle["call"], middle["search"])]
            ours.append([name, middle["path"], *times, f"{middle['rate'] / 1e6:,.3g} million"])
    return "\n\n".join(
        [
            table(
                ["Case", "Path", "First call", "Later call", "Its search", "Steps a second"], ours
            ),
            table(["Task", "Population", "sane_jax", "evosax", "Ratio", "Last returns"], peers),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=OURS + BESIDE_EVOSAX)
    parser.add_argument("--output", type=Path, default=Path("outputs/gpu.md"))
    parser.add_argument("--compile-seconds", type=float, default=420, help="for all cases at once")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options.worker)
        return

    measured, tested = measure(options.cases, options.compile_seconds)
    import jax

    heading = f"{jax.devices()[0].device_kind}, JAX {jax.__version__}; host {machine()}"
    report = f"{heading}\n\n{tables(options.cases, measured)}\n\nTests: {tested}\n"
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(report)
    print(report)


if __name__ == "__main__":
    main()
