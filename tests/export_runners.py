"""Running each exported format as its users would: a trajectory in, the actions out."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

_PYTHON = """
import json, sys
sys.path.insert(0, sys.argv[1])
import champion
memory, actions = champion.INITIAL_MEMORY, []
for observation, noise in json.load(sys.stdin):
    action, memory = champion.step(observation, memory, noise[: champion.NOISE_SIZE])
    assert memory.dtype == champion.REAL
    actions.append(champion.np.asarray(action).tolist())
assert not {"jax", "sane_jax"} & set(sys.modules)
print(json.dumps(actions))
"""
_C = """
#include <stdio.h>
#include "champion.h"
int main(void) {
    champion_real observation[CHAMPION_OBSERVATION_SIZE], noise[DRAWS];
    champion_real memory[CHAMPION_MEMORY_SIZE + 1];
    champion_action action[CHAMPION_ACTION_SIZE];
    champion_reset(memory);
    while (fread(observation, sizeof observation, 1, stdin)
           && fread(noise, sizeof noise, 1, stdin)) {
        champion_act(observation, memory, noise, action);
        for (int i = 0; i < CHAMPION_ACTION_SIZE; i++) printf("%.17g ", (double)action[i]);
        printf("\\n");
    }
    return 0;
}
"""
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow"]


def output_of(command, stdin=b""):
    process = subprocess.run(command, input=stdin, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode()


def compiler(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def run_numpy(path, observations, noise):
    steps = json.dumps(list(zip(observations.tolist(), noise.tolist(), strict=True)))
    command = [sys.executable, "-I", "-B", "-W", "error", "-c", _PYTHON, path.parent]
    return np.array(json.loads(output_of(command, steps.encode())))


def run_c(path, observations, noise):
    source, program = path.with_name("main.c"), path.with_name("main")
    source.write_text(f"#define DRAWS {noise.shape[1]}\n{_C}")
    output_of([compiler("cc"), "-std=c99", *STRICT, source, "-o", program, "-lm"])
    printed = output_of([program], np.hstack([observations, noise]).tobytes())
    return np.loadtxt(printed.splitlines())


def run_onnx(path, observations, noise):
    """The trajectory is the second row of a batch, beside one that runs backwards."""
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    shape = session.get_inputs()[0].shape[1:]
    observations = observations.reshape(-1, *shape)
    sizes = {each.name: each.shape[1] for each in session.get_inputs()}
    initial = json.loads(session.get_modelmeta().custom_metadata_map["initial_memory"])
    memory, actions = [np.array([initial, initial], observations.dtype)], []
    for step in range(len(observations)):
        rows = [-1 - step, step]
        feed = {"observation": observations[rows], "noise": noise[rows, : sizes.get("noise", 0)]}
        feed["memory"] = memory[0] if memory else None
        action, *memory = session.run(None, {name: feed[name] for name in sizes})
        actions.append(action[1])
    return np.array(actions)


RUNNERS = {".py": run_numpy, ".h": run_c, ".onnx": run_onnx}
