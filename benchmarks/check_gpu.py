"""Compiles the real programs for H100s on a machine with no card, and prints XLA's account of them.

It fails if a program doesn't compile, spills registers, or outgrows the card. Nothing is run.
"""

import argparse
import json
import operator
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiled_code import CompiledCode
from measuring import python, table

CARD = Path(__file__).with_name("h100.txtpb")
CARD_BYTES = 63 * 10**9  # the three quarters that JAX may take
# XLA caps its own kernels' registers to keep more threads resident, at the price of a few words.
XLAS_OWN_SPILL_BYTES = 128
WITHOUT_A_CARD = {
    "JAX_PLATFORMS": "cpu",
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
    # Both have the assembler report each kernel's registers.
    "MOSAIC_GPU_DUMP_PTXAS": "1",
    "TF_CPP_VMODULE": "subprocess_compilation=2",
    "TF_CPP_MIN_LOG_LEVEL": "0",
}
QUICK = ["many_runs:fused:4", "landing:fused:1", "wide_mlp:portable:4", "data_set:portable:1"]
COLUMNS = [
    "Case",
    "Path",
    "Cards",
    "Lanes",
    "Memory",
    "Launches a step",
    "Bytes a step",
    "Registers",
    "Spilled bytes",
    "Verdict",
]


def compile_one(name: str, kernel: str, cards: int) -> dict[str, object]:
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    import jax
    from gpu_cases import CASES
    from jax.experimental import topologies

    from sane_jax.engine.backends import kernel_check
    from sane_jax.engine.backends.gpu import GPU
    from sane_jax.engine.compiler import fused
    from sane_jax.engine.program import Program
    from sane_jax.engine.tracing import trace_job

    devices = topologies.get_topology_desc(
        "h100", "cuda", target_config=CARD.read_text(), topology=f"1x1x{cards}"
    ).devices
    experiment = CASES[name]()
    job = trace_job(experiment.search)
    if kernel == "fused":
        try:
            fused.scalar_step(job.functions.step, len(jax.tree.leaves(job.shapes.player)))
        except NotImplementedError as reason:
            return {"skipped": f"the step {reason}"}
        kernel_check.prepare(job, devices[0])[0].compile()
    replicas = cards if experiment.runs < cards else 1  # as under shard=population
    schedule = GPU(CARD_BYTES).schedule(
        job, -(-experiment.runs * replicas // cards), kernel, replicas
    )
    program = Program(schedule, tuple(devices)).compile(job)
    step = CompiledCode(program.stages[1].as_text()).step_cost()
    return {"lanes": schedule.lanes, "memory": program.needed_bytes, "step": step}


def check(case: str) -> tuple[list[str], bool]:
    """A row of the table, and whether it passes."""
    row = case.split(":")
    try:
        process = python("benchmarks/check_gpu.py", "--worker", case, **WITHOUT_A_CARD)
    except subprocess.CalledProcessError as error:
        print(error.output[-4_000:], file=sys.stderr)
        return [*row, *[""] * 6, "FAILS to compile"], False
    [figures] = map(json.loads, re.findall(r"^figures (.*)", process.output, re.MULTILINE))
    if "skipped" in figures:
        return [*row, *[""] * 6, f"doesn't apply: {figures['skipped']}"], True
    registers = max(map(int, re.findall(r"Used (\d+) registers", process.output)))
    spills = re.findall(r"properties for (\S+)\s+.* (\d+) bytes spill stores", process.output)
    allowed = [0 if "mosaic" in name else XLAS_OWN_SPILL_BYTES for name, _ in spills]
    spilled = [int(size) for _, size in spills]
    faults = ["SPILLS"] * any(map(operator.gt, spilled, allowed))
    faults += ["OUTGROWS the card"] * (figures["memory"] > CARD_BYTES)
    launches, moved = figures["step"] or (0, 0)
    row += [f"{figures['lanes']:,}", f"{figures['memory'] / 1e6:,.0f} MB", f"{launches:,.4g}"]
    row += [
        f"{moved / figures['lanes']:,.0f}",
        str(registers),
        f"{max(spilled):,}",
        ", ".join(faults) or "passes",
    ]
    print(*row, sep="  ", file=sys.stderr, flush=True)
    return row, not faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="each as NAME:PATH:CARDS; by default, all")
    parser.add_argument("--quick", action="store_true", help="a selection of a few minutes")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        name, kernel, cards = options.worker.split(":")
        print(f"\nfigures {json.dumps(compile_one(name, kernel, int(cards)))}")
        return

    from gpu_cases import CASES

    every = [
        f"{n}:{kernel}:{cards}"
        for n in CASES
        for kernel in ("portable", "fused")
        for cards in (1, 4)
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        rows, passed = zip(
            *pool.map(check, options.cases or (QUICK if options.quick else every)), strict=True
        )
    print(table(COLUMNS, rows))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
