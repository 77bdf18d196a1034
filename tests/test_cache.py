"""Programs kept on disk must be the ones that tracing would give, and their folder sound."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest

import sane_jax
from sane_jax import SANE, CartPole, Experiment
from sane_jax.engine import kept_traces, program
from sane_jax.engine.backends.cpu import CPU
from sane_jax.engine.backends.gpu import GPU
from sane_jax.engine.scheduling import scheduler
from sane_jax.engine.tracing import trace_job
from sane_jax.storage.cache import Cache, use_cache


@pytest.fixture
def cached_in(tmp_path):
    before = kept_traces.store._path
    use_cache(tmp_path)
    yield tmp_path
    use_cache(before)
    program._programs.clear()


def walk(table=None, stride=0.1, goal=0.0, noisy=False):
    """Classes of one name that differ only in their code, as a user's file does between edits."""
    table = np.zeros(500, np.float32) if table is None else table
    look_up = jax.jit(lambda row: jnp.asarray(table)[row])

    class Walk(sane_jax.Task):
        observation_space = sane_jax.Box(-1, [1])
        action_space = sane_jax.Discrete(2)

        def reset(self, key):
            return jax.random.uniform(key)

        def step(self, state, action, key):
            if noisy:
                jax.debug.callback(print, state)
            return state + stride * action, jax.nn.relu(look_up(state.astype(int))), state > 1

        def succeeded(self, episode):
            return episode.state > goal

    return Walk()


def name_of(task, algorithm=None, backend=None, **settings):
    job = trace_job(Experiment(algorithm=algorithm or SANE(), task=task, **settings).search)
    return kept_traces.name_of(job, (backend or CPU()).schedule(job, 1, "portable"))


def test_kept_programs_give_the_same_result_and_damaged_ones_are_made_again(cached_in, monkeypatch):
    def train():
        program._programs.clear()
        result = sane_jax.train(SANE(), CartPole(), runs=30, device="cpu")
        return result.state, result.history, result.test_return

    def files():
        return {path.name: path.stat().st_ino for path in cached_in.iterdir()}

    with monkeypatch.context() as patch:
        patch.setattr(kept_traces, "store", None)
        expected = train()
    jax.clear_caches()
    for path in cached_in.iterdir():
        path.unlink()
    assert plain.same(train(), expected)

    # A flipped bit in a traced and in a compiled program, and one that is cut short.
    smallest = sorted(cached_in.iterdir(), key=lambda path: path.stat().st_size)
    traced = next(path for path in smallest if path.name.startswith("opening"))
    compiled = [path for path in smallest if path.name.startswith("jit_call")]
    for path in (traced, compiled[0]):
        contents = bytearray(path.read_bytes())
        contents[len(contents) // 2] ^= 1
        path.write_bytes(contents)
    compiled[1].write_bytes(compiled[1].read_bytes()[:999])
    damaged = files()
    monkeypatch.delattr(scheduler, "advance")
    assert plain.same(train(), expected)
    healed = files()
    assert {name for name in damaged if damaged[name] != healed[name]} == {
        path.name for path in (traced, *compiled[:2])
    }


def test_any_change_of_code_shape_or_platform_is_another_program():
    names = [
        name_of(walk()),
        name_of(walk(table=np.float32(np.arange(500) == 250))),
        name_of(walk(stride=np.nextafter(np.float32(0.1), 1))),
        name_of(walk(goal=0.5)),
        name_of(walk(), SANE(population_size=201)),
        name_of(walk(), sane_jax.GA()),
        name_of(walk(), starts=2),
        name_of(walk(), backend=GPU(memory=10**10)),
    ]
    assert None not in names and len(set(names)) == len(names)
    assert name_of(walk(), SANE(weight_range=1.0), seed=5, max_steps=9) == names[0]


def test_large_data_is_no_part_of_a_program():
    assert name_of(walk(np.zeros(5_000, np.float32))) == name_of(walk(np.ones(5_000, np.float32)))


def test_a_program_with_a_callback_is_not_kept():
    assert name_of(walk(noisy=True)) is None


def test_a_program_is_traced_for_its_own_platform_whatever_the_default(cached_in, monkeypatch):
    monkeypatch.setattr("jax._src.export._export.default_export_platform", lambda: "cuda")
    kept = kept_traces.kept("double", "cpu", jax.jit(lambda x: 2 * x), np.float32(0))
    with jax.default_device(jax.devices("cpu")[0]):
        assert kept(np.float32(3)) == 6


def test_the_entries_used_longest_ago_make_room(tmp_path):
    cache = Cache(tmp_path, largest_bytes=3_500)
    for age, key in enumerate("abc"):
        cache.put(key, key.encode() * 1_000)
        os.utime(tmp_path / key, (age, age))
    assert cache.get("a") == b"a" * 1_000
    cache.put("d", b"d" * 1_000)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c", "d"]
    cache.put("huge", bytes(4_000))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c", "d"]
