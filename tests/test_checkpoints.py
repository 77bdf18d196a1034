import csv
import errno
import os
import random
import shutil
import signal
import tracemalloc

import jax
import numpy as np
import pytest
import safetensors.numpy
from commands import outcome, snapshot
from hypothesis import given
from hypothesis import strategies as st

import sane_jax
from sane_jax import SaneJaxError, SettingError, trees
from sane_jax.engine import driver
from sane_jax.storage import durable, files, history
from sane_jax.storage.archive import write_archive
from sane_jax.storage.checkpoints import read_checkpoint
from sane_jax.storage.durable import FolderJob, train_each_into_folder, train_into_folders
from sane_jax.storage.signals import SignalGuard
from sane_jax.training.progress import History, join
from sane_jax.training.run import Generation

EXPERIMENT = sane_jax.Experiment(
    algorithm=sane_jax.SANE(),
    task=sane_jax.CartPole(),
    runs=3,
    max_episodes=8_000,
    max_steps=200,
    stop_at_success=False,
)


class Crash(BaseException):
    """As sudden as a kill: nothing catches it to save."""


@pytest.fixture(autouse=True, scope="module")
def many_updates_and_segments():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "SECONDS_PER_UPDATE", 1e-9)
        patch.setattr(history, "SEGMENT_ROWS", 16)
        patch.setattr(history, "_ROWS_SORTED_AT_ONCE", 50)
        yield


@pytest.fixture(scope="module")
def broken_off(tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken_off")
    break_off(folder, 90)
    return folder


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """Trained in memory, with none of the code under test."""
    folder = tmp_path_factory.mktemp("unbroken")
    [result] = sane_jax.train_many([EXPERIMENT])
    sane_jax.save_result(result, folder)
    return result, (folder / "history.csv").read_text()


def run(folder, experiment=EXPERIMENT, observe=None, **options):
    job = FolderJob(experiment, folder, **{"checkpoint_seconds": 0} | options)
    return train_into_folders([job], observe=observe)[0]


def after(updates, act):
    seen = []

    def observe(progresses):
        seen.append(1)
        if len(seen) == updates:
            act()

    return observe


def crash():
    raise Crash


def break_off(folder, updates=30, **options):
    with pytest.raises(Crash):
        run(folder, observe=after(updates, crash), **options)


def assert_same(result, expected):
    def parts(each):
        return each.state, each.history, each.diversity, each.test_return, each.generalization

    jax.tree.map(np.testing.assert_array_equal, parts(result), parts(expected))


def test_crashing_at_random_writes_changes_nothing(tmp_path, unbroken, monkeypatch):
    rng, fsync, crashes = random.Random(0), os.fsync, 0

    def unreliable(descriptor):
        if crashes < 20 and rng.random() < 0.2:
            raise Crash
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", unreliable)
    while True:
        try:
            result = run(tmp_path)
            break
        except Crash:
            crashes += 1
    assert crashes == 20
    assert len(list((tmp_path / "history").iterdir())) > 2
    assert_same(result, unbroken[0])
    assert (tmp_path / "history.csv").read_text() == unbroken[1]


def test_history_csv_holds_the_history(unbroken):
    result, text = unbroken
    rows = list(csv.DictReader(text.splitlines()))
    assert [int(row["seed"]) for row in rows] == np.repeat(range(3), 40).tolist()
    for name, column in result.history.generations._asdict().items():
        np.testing.assert_array_equal(np.array([row[name] for row in rows], column.dtype), column)
    np.testing.assert_array_equal(result.diversity, result.history.generations.diversity[39::40])


@pytest.mark.parametrize("stop_at_success", [False, True])
def test_a_raised_budget_gives_the_longer_run(tmp_path, stop_at_success):
    longer = EXPERIMENT.replace(
        stop_at_success=stop_at_success, max_steps=5_000, max_episodes=1_700
    )
    assert not run(tmp_path, longer.replace(max_episodes=500)).solved.all()
    assert_same(run(tmp_path, longer), sane_jax.train_many([longer])[0])


def test_a_budget_can_fall_only_to_what_is_spent(tmp_path):
    break_off(tmp_path)
    spent = int(read_checkpoint(tmp_path).state["episodes"].max())
    with pytest.raises(SettingError, match=f"max_episodes must be at least {spent:,}"):
        run(tmp_path, EXPERIMENT.replace(max_episodes=spent - 1))
    shorter = EXPERIMENT.replace(max_episodes=spent)
    assert_same(run(tmp_path, shorter), sane_jax.train_many([shorter])[0])


def test_an_ended_run_is_only_read(tmp_path, unbroken):
    run(tmp_path)
    before = snapshot(tmp_path)
    assert_same(run(tmp_path, observe=after(1, crash)), unbroken[0])
    assert snapshot(tmp_path) == before
    expected = outcome(tmp_path)
    (tmp_path / "results.json").write_text("{}")
    run(tmp_path, observe=after(1, crash))
    assert outcome(tmp_path) == expected


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("task.pole_length", {"task": sane_jax.CartPole(pole_length=1)}),
        ("algo.mutation_rate", {"algorithm": sane_jax.SANE(mutation_rate=0.5)}),
        ("algo", {"algorithm": sane_jax.GA()}),
        ("seed", {"seed": 1}),
        ("runs", {"runs": 4}),
        ("max_steps", {"max_steps": 201}),
        ("goal", {"goal": "robust"}),
        ("stop_at_success", {"stop_at_success": True}),
    ],
)
def test_a_changed_setting_is_refused_by_name(tmp_path, broken_off, key, change):
    shutil.copytree(broken_off, tmp_path, dirs_exist_ok=True)
    before = snapshot(tmp_path)
    with pytest.raises(SettingError, match="init_from") as refusal:
        run(tmp_path, EXPERIMENT.replace(**change), config="changed")
    assert refusal.value.key == key
    assert snapshot(tmp_path) == before


def test_first_populations_outlive_their_source(tmp_path):
    first = run(tmp_path / "first", EXPERIMENT.replace(runs=2, max_episodes=600))
    expected = sane_jax.train(**EXPERIMENT.fields(), init_from=first)
    break_off(tmp_path / "second", 1, init_from=tmp_path / "first")
    shutil.rmtree(tmp_path / "first")
    assert_same(run(tmp_path / "second"), expected)


def from_the_future(path):
    safetensors.numpy.save_file({}, path, {"kind": "checkpoint", "format_version": "99"})


def flip_a_bit(path):
    path.write_bytes(path.read_bytes()[:-9] + bytes([path.read_bytes()[-9] ^ 1]) + bytes(8))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"\x80\x04cos\nsystem\n."), "damaged"),
        (flip_a_bit, "checksum"),
        (lambda path: safetensors.numpy.save_file({"x": np.ones(1)}, path), "not a sane_jax"),
        (from_the_future, "newer format"),
        (lambda path: write_archive(path, "checkpoint", {}), "lacks"),
        (lambda path: shutil.rmtree(path.parent / "history"), "000000.safetensors does not exist"),
        (
            lambda path: shutil.copy(*sorted((path.parent / "history").iterdir())[:2]),
            "not that of its checkpoint",
        ),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(tmp_path, broken_off, damage, message):
    shutil.copytree(broken_off, tmp_path, dirs_exist_ok=True)
    damage(tmp_path / "checkpoint.safetensors")
    before = snapshot(tmp_path)
    with pytest.raises(SaneJaxError, match=message):
        run(tmp_path)
    assert snapshot(tmp_path) == before


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, unbroken, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SaneJaxError, match="No space left"):
        run(tmp_path, observe=after(10, lambda: patch.setattr(os, "fsync", full)))
    assert read_checkpoint(tmp_path).state["episodes"].any()
    assert not list(tmp_path.rglob("*.partial"))
    assert_same(run(tmp_path), unbroken[0])


def test_a_folder_in_use_is_refused(tmp_path):
    with files.locked(tmp_path), pytest.raises(SaneJaxError, match="in use by another process"):
        run(tmp_path)
    assert not snapshot(tmp_path)


def test_results_with_no_checkpoint_are_never_overwritten(tmp_path, unbroken):
    sane_jax.save_result(unbroken[0], tmp_path)
    with pytest.raises(SaneJaxError, match="no checkpoint"):
        run(tmp_path)


def test_a_job_that_loses_its_folder_stops_no_other(tmp_path, unbroken, monkeypatch):
    monkeypatch.setattr(durable, "_MOST_FOLDERS", 2)
    jobs = [FolderJob(EXPERIMENT, tmp_path / name, checkpoint_seconds=0) for name in "abc"]
    outcomes = {}
    observe = after(3, lambda: shutil.rmtree(tmp_path / "a"))
    train_each_into_folder(jobs, outcomes.__setitem__, observe=observe)
    assert isinstance(outcomes[0], SaneJaxError | OSError)
    assert_same(outcomes[1], unbroken[0])
    assert_same(outcomes[2], unbroken[0])


def test_a_signal_saves_and_then_acts_as_before(tmp_path, unbroken):
    def interrupt():
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, observe=after(10, interrupt), checkpoint_seconds=1e6)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert read_checkpoint(tmp_path).state["episodes"].any()
    assert_same(run(tmp_path), unbroken[0])


def test_a_signal_waits_for_a_held_block():
    guard, events = SignalGuard(), []
    with pytest.raises(SystemExit) as stop, guard.saving(lambda: events.append("saved")):  # noqa: SIM117
        with guard.held():
            signal.raise_signal(signal.SIGUSR1)
            events.append("whole")
    assert events == ["whole", "saved"]
    assert stop.value.code == 128 + signal.SIGUSR1


def test_segments_are_written_once_and_leave_memory(tmp_path):
    written, held = {}, []

    def observe(progresses):
        held.append(sum(len(chunk.run) for chunk in progresses[0].history_chunks))
        for path in tmp_path.glob("history/0*"):
            assert written.setdefault(path, path.stat().st_ino) == path.stat().st_ino

    run(tmp_path, observe=observe)
    assert len(written) > 2
    assert max(held) < history.SEGMENT_ROWS


def made_up_history(runs):
    generation = np.zeros(len(runs), np.int32)
    for each in np.unique(runs):
        generation[runs == each] = 1 + np.arange((runs == each).sum())
    arrival = np.arange(len(runs), dtype=np.float32)
    return History(runs, Generation(generation, *[arrival] * 5))


@given(st.lists(st.integers(0, 4), max_size=300), st.integers(1, 40))
def test_sorting_in_parts_is_sorting(runs, size):
    rows = made_up_history(np.array(runs, int))
    chunks = [trees.take(rows, slice(i, i + size)) for i in range(0, len(runs) + 1, size)]
    counts = np.bincount(rows.run, minlength=5)
    ordered = join(history.sorted_parts(lambda: iter(chunks), counts))
    assert ordered.generations.steps.tolist() == sorted(range(len(runs)), key=runs.__getitem__)


def test_sorting_a_long_history_holds_a_small_share_of_it():
    rows = made_up_history(np.arange(400_000) % 4)
    chunks = [trees.take(rows, slice(i, i + 10_000)) for i in range(0, 400_000, 10_000)]
    tracemalloc.start()
    parts = history.sorted_parts(lambda: iter(chunks), np.full(4, 100_000))
    assert sum(len(part.run) for part in parts) == 400_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < trees.count_bytes(rows) / 5


def test_tensorboard_gets_each_point_once(tmp_path, unbroken):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    break_off(tmp_path, tensorboard=True)
    run(tmp_path, tensorboard=True)
    log = events.EventAccumulator(str(tmp_path / "tensorboard"), purge_orphaned_data=False).Reload()
    runs, rows = unbroken[0].history
    points = log.Scalars("mean_fitness/seed_1")
    assert [point.step for point in points] == rows.episodes[runs == 1].tolist()
    assert [point.value for point in points] == rows.mean_fitness[runs == 1].tolist()
    [tested] = log.Scalars("all_runs/test_return")
    assert tested.value == pytest.approx(unbroken[0].test_return.mean())
