"""The example's search, against a recursive one that checks every window of every later slot."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"
SAMPLE = EXAMPLES / "car_sequencing.txt"
CARS, CLASSES = 9, 5
LIMITS, WINDOWS = (1, 2, 1), (2, 3, 4)

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("car_sequencing")
    problem = importlib.import_module("car_sequencing_search")


def overloaded(instance, slots):
    """Whether a station gets too many cars, given the classes in some of the slots."""
    stations = enumerate(zip(instance.limits, instance.windows, strict=True))
    return any(
        sum(instance.needs[kind, option] for at, kind in slots.items() if 0 <= at - first < window)
        > limit
        for option, (limit, window) in stations
        for first in slots
    )


def plain_search(instance, cars, order):
    """A solution or None, and the number of cars that were taken back."""
    backtracks = 0

    def candidates(line, slot):
        left = instance.demand - np.bincount(line, minlength=len(instance.demand))
        placed = dict(enumerate(line))
        return [k for k in order if left[k] and not overloaded(instance, placed | {slot: k})]

    def leaves_room(line):
        left = instance.demand - np.bincount(line, minlength=len(instance.demand))
        slots = np.arange(cars - len(line))[:, None]
        packed = (slots % instance.windows[None] < instance.limits[None]).sum(axis=0)
        return np.all(left @ instance.needs <= packed)

    def extend(line):
        nonlocal backtracks
        if len(line) == cars:
            return line
        if not all(candidates(line, slot) for slot in range(len(line), cars)):
            return None
        for kind in candidates(line, len(line)):
            if leaves_room([*line, kind]):
                if solution := extend([*line, kind]):
                    return solution
                backtracks += 1
        return None

    return extend([]), backtracks


def has_solution(instance, line=()):
    """By trying every line, with no look-ahead."""
    if overloaded(instance, dict(enumerate(line))):
        return False
    left = [kind for kind, count in enumerate(instance.demand) if line.count(kind) < count]
    return not left or any(has_solution(instance, (*line, kind)) for kind in left)


def last_class_first(search, key):
    return jnp.arange(len(search.left), dtype=float)


def test_search_matches_a_plain_one():
    random, outcomes, total = np.random.default_rng(0), set(), 0
    for _ in range(40):
        needs = random.random((CLASSES, len(LIMITS))) < 0.35
        demand = random.multinomial(CARS, np.ones(CLASSES) / CLASSES).astype(np.int32)
        instance = problem.Instance(np.array(LIMITS), np.array(WINDOWS), needs, demand)
        start = problem.begin(instance, CARS)
        end = problem.solve(start, last_class_first, 10**6, jax.random.key(0))
        solution, backtracks = plain_search(instance, CARS, range(CLASSES)[::-1])
        assert (end.line.tolist() if end.depth == CARS else None) == solution
        assert end.backtracks == backtracks
        assert (solution is not None) == has_solution(instance)
        outcomes.add(int(end.depth))
        total += backtracks
    assert outcomes == {-1, CARS}
    assert total > 100


def test_generated_instances_can_be_solved():
    task = example.CarSequencing(cars=CARS, classes=CLASSES, limits=LIMITS, windows=WINDOWS, load=1)
    generate = jax.jit(task.generate)
    for seed in range(10):
        instance = jax.device_get(generate(jax.random.key(seed)))
        assert instance.demand.sum() == CARS
        assert len(np.unique(instance.needs, axis=0)) == CLASSES
        assert has_solution(instance)


def test_the_heuristic_counts_the_classes_left_open():
    needs = np.array([[1, 0, 0], [1, 0, 1], [0, 0, 1], [0, 1, 0], [0, 0, 0]], bool)
    instance = problem.Instance(*map(jnp.array, (LIMITS, WINDOWS, needs, [1, 1, 1, 1, 36])))
    scores = jax.jit(problem.most_options_open)(problem.begin(instance, 40), None)
    assert scores.tolist() == [3, 2, 3, 4, 5]


def test_reads_collections_as_people_save_them(tmp_path):
    text = "3 2 2\n1 2\n2 3\n0 1 1 0\n1 2 0 1  # the common class\n"
    path = tmp_path / "two.txt"
    path.write_text(f"Two problems.\n\n#---\n{text}\n{text}", "utf-8-sig", newline="\r\n")
    expected = [[1, 2], [2, 3], [[True, False], [False, True]], [1, 2]]
    instances, incomplete = problem.read_instances(path)
    assert [[x.tolist() for x in each] for each in instances.values()] == [expected] * 2
    assert (list(instances), incomplete) == (["Instance 1", "Instance 2"], [])


def test_instances_without_capacities_are_named_and_the_others_read(tmp_path):
    """As in CSPLib's main file, whose first nine are like that."""

    def entry(heading, capacities, common):
        classes = f"0 {9 - common} 1 0\n1 {common} 0 1\n"
        return f"#-----\n{heading}\n# Satisfiable\n#-----\n9 2 2\n{capacities}{classes}\n"

    text = "\n\nEach has 9 cars (see 1/2 and\nothers).\n\n"
    text += entry("# Problem 1/2  (From a paper #1)", "", 1) + entry("#Problem 3/4", "", 2)
    text += "".join(entry(f"# Problem 60-0{n}", "1 2\n2 3\n", n) for n in (3, 4))
    (tmp_path / "data.txt").write_text(text)
    instances, incomplete = problem.read_instances(tmp_path / "data.txt")
    assert incomplete == ["Problem 1/2", "Problem 3/4"]
    demands = {name: each.demand.tolist() for name, each in instances.items()}
    assert demands == {"Problem 60-03": [6, 3], "Problem 60-04": [5, 4]}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "ends before the numbers of cars"),
        ("3 2 2\n0 1 1 0\n1 2 0 1\n", "no instance has its two capacity lines"),
        ("3 2 2\n1 2\n0 1 1 0\n1 2 0 1\n", "line 3 should be each of 2 options' block size"),
        ("3 2 2\n1 2\n2 3\n0 1 1 0\n", "ends before the index 1"),
        ("3 2 2\n1 2\n2 3\n0 1 1 0\n1 2 0 2\n", "line 5 should be"),
        ("3 2 2\n1 2\n2 3\n0 1 1 0\n1 1 0 1\n", "2 cars in its classes, and 3"),
    ],
)
def test_explains_bad_files(tmp_path, text, complaint):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(ValueError, match=complaint):
        problem.read_instances(tmp_path / "bad.txt")


@pytest.mark.showcase
def test_the_script_learns_to_sequence_the_sample(tmp_path):
    command = [sys.executable, EXAMPLES / "car_sequencing.py", SAMPLE, "--episodes", "10000"]
    cache = {"JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir}
    process = subprocess.run(
        command, cwd=tmp_path, env=os.environ | cache, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    *table, answer = process.stdout.splitlines()[-5:]
    means = {row[:18].strip(): float(row[18:].split()[0].replace(",", "")) for row in table}
    assert means["evolved"] < min(means["random"], means["most options open"])
    line = list(map(int, answer.split(":")[1].split()))
    [instance] = jax.device_get(list(problem.read_instances(SAMPLE)[0].values()))
    assert np.bincount(line).tolist() == instance.demand.tolist()
    assert not overloaded(instance, dict(enumerate(line)))
