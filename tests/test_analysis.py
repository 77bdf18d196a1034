"""Statistics, the page's files and escaping, and the curves' arithmetic."""

import csv
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sane_jax import SaneJaxError, load_result
from sane_jax.report import sections, statistics
from sane_jax.report.curves import curves_of
from sane_jax.report.networks import Wiring, influences, network_figure, specialization_figure
from sane_jax.report.page import Page
from sane_jax.report.report import SavedJob, build_report
from sane_jax.report.statistics import Estimate, Sample, Verdict
from sane_jax.report.sweep_plots import swept_settings

HOSTILE = '<script>alert("x")</script> $\\frac{$'
seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(4, 40), st.integers(2, 40))
def test_intervals_and_tests_leave_out_nans_and_take_summaries(seed, count, other_count):
    random = np.random.default_rng(seed)
    first, paired = random.normal(size=(2, count))
    second = random.normal(0.5, 3, other_count)
    mean = statistics.mean_interval([*first, np.nan])
    assert mean[1:] == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert statistics.welch_p(first, Sample.of(second)) == pytest.approx(expected)
    r = statistics.correlation([*first, np.nan], [*paired, 1])
    assert r.low < r.value == pytest.approx(np.corrcoef(first, paired)[0, 1])
    assert statistics.share_interval(0, count) == pytest.approx((0, 0, 1 - 0.025 ** (1 / count)))


def test_the_bootstrap_interval_covers_a_skewed_mean():
    samples = np.random.default_rng(1).exponential(size=(200, 50))
    intervals = map(statistics.bootstrap_interval, samples)
    assert 0.88 < np.mean([each.low < 1 < each.high for each in intervals]) < 0.99


@pytest.mark.parametrize(
    ("mean", "verdict"),
    [
        (101, Verdict.REPRODUCED),
        (60, Verdict.BETTER),
        (180, Verdict.CLOSE),
        (250, Verdict.NOT_REPRODUCED),
        (np.nan, Verdict.INCONCLUSIVE),
    ],
)
def test_verdicts(mean, verdict):
    assert statistics.judge_figure(mean + np.linspace(-9, 9, 30), Sample(100, 5, 50)) == verdict


class Contents(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def read_table(folder, name):
    with (folder / "report" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_text_stays_text_and_tables_keep_their_digits(tmp_path):
    page = Page(HOSTILE)
    for add in (page.heading, page.text, page.code):
        add(HOSTILE)
    row = {HOSTILE: "=1+1", "x": Estimate(1234.5678, 1, 2), "y": np.nan, "z": -2.5}
    page.table("../a table", [row], HOSTILE)
    contents = Contents(page.save(tmp_path))
    assert "script" not in contents.tags
    assert contents.text.count(HOSTILE) == 8  # the title and the heading each appear twice
    assert read_table(tmp_path, "a_table") == [
        {HOSTILE: "'=1+1", "x": "1234.5678", "x, low": "1", "x, high": "2", "y": "", "z": "-2.5"}
    ]


def test_a_page_is_never_written_through_a_link(tmp_path):
    folder, elsewhere = tmp_path / "downloaded", tmp_path / "elsewhere"
    folder.mkdir()
    elsewhere.mkdir()
    (elsewhere / "notes").write_text("mine")
    (folder / ".report.html.partial").symlink_to(elsewhere / "notes")
    (folder / "report").symlink_to(elsewhere)
    with pytest.raises(SaneJaxError, match="report is a link"):
        Page("").save(folder)
    (folder / "report").unlink()
    Page("").save(folder)
    assert [path.read_text() for path in elsewhere.iterdir()] == ["mine"]


def save_runs(folder, runs, history="0,1,10,0,5,2,\n", goal="first_success"):
    """`runs` are pairs of whether a run was solved, and its episodes. Later seeds test better."""
    blank = dict.fromkeys(("best_fitness", "generalization", "diversity"))
    rows = [
        blank
        | {"seed": seed, "solved": solved, "episodes": episodes}
        | {"generations": 1, "nan_episodes": 0, "test_return": seed}
        for seed, (solved, episodes) in enumerate(runs)
    ]
    folder.mkdir(exist_ok=True)
    results = json.loads((ROOT / "tests/version_1/ga/results.json").read_text())
    (folder / "results.json").write_text(json.dumps(results | {"goal": goal, "runs": rows}))
    titles = "seed,generation,episodes,steps,best_fitness,mean_fitness,diversity\n"
    (folder / "history.csv").write_text(titles + history)
    return load_result(folder)


def test_the_best_run_is_a_solved_one_if_success_was_the_goal(tmp_path):
    runs = [(True, 5), (True, 5), (False, 9)]
    assert save_runs(tmp_path, runs).best_run == 1
    assert save_runs(tmp_path, runs, goal="robust").best_run == 2
    assert save_runs(tmp_path, [(False, 9)] * 3).best_run == 2


def test_unsolved_runs_are_counted(tmp_path):
    some = save_runs(tmp_path, [(True, 100), (True, 300), (False, 1_000)])
    few = save_runs(tmp_path, [(True, 10), (False, 1_000), (False, 1_000)])
    page = Page("")
    sections.comparison_table(page, "both", [("some", some), ("few", few)])
    page.save(tmp_path)
    columns = ("Solved", "Mean episodes", "Median", "Episodes per success")
    assert [[row[column] for column in columns] for row in read_table(tmp_path, "both")] == [
        ["2", "200.0", "300.0", "700.0"],
        ["1", "10.0", "", "2010.0"],
    ]


def test_curves_keep_a_finished_run_and_wait_for_all_to_begin(tmp_path):
    history = "0,1,4,0,99,50,\n1,1,10,0,5,2,0.5\n1,2,20,0,,,\n1,3,30,0,3,1,0.25\n"
    curves = curves_of(save_runs(tmp_path, [(True, 4), (False, 30)], history))
    assert curves.episodes.tolist() == [10, 20, 30]
    assert curves.best_so_far.tolist() == [[99, 99, 99], [5, 5, 5]]
    assert curves.mean_fitness.tolist() == [[50, 50, 50], [2, 2, 1]]
    np.testing.assert_equal(curves.diversity, [[np.nan] * 3, [0.5, 0.5, 0.25]])


@pytest.mark.parametrize("text", ["{", "[]", '{"format_version": 1, "runs": [{}]}'])
def test_damaged_results_are_named(tmp_path, text):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(SaneJaxError, match=r"results\.json is damaged"):
        load_result(tmp_path)


def test_only_keys_that_were_swept_are_found():
    def config(method, size, length):
        own = {"algo._target_": f"a.{method}", "algo.size": size, f"algo.only_{method}": 1}
        return own | {"length": length, "task.length": "${length}"}

    by_method = [config("A", 200, 1), config("B", 50, 1), config("B", 50, 2)]
    assert swept_settings(by_method)[0] == {"algo": "A", "length": 1}
    by_size = [config("A", 200, 1), config("A", 50, 1)]
    assert swept_settings(by_size) == [{"algo.size": 200}, {"algo.size": 50}]


def test_a_sweep_with_odd_values_and_no_champions_still_has_a_page(tmp_path):
    jobs = []
    for number, (name, rate) in enumerate([(HOSTILE, 0.001), (HOSTILE, 1), (None, 1)]):
        save_runs(tmp_path / str(number), [(number > 0, 10)])
        jobs.append(SavedJob(tmp_path / str(number), {"name": name, "rate": rate}))
    contents = Contents(build_report(tmp_path, jobs, [tmp_path / "7"]).save(tmp_path))
    assert "script" not in contents.tags
    assert all(address.startswith(("data:", "#")) for address in contents.addresses)
    assert "not finished: jobs 7" in contents.text
    assert "champions.safetensors does not exist" in contents.text
    pictures = {path.stem for path in (tmp_path / "report").glob("*.png")}
    assert pictures == {"outcome_by_name", "outcome_by_rate", "learning"}


def test_a_page_holds_no_absolute_path_and_nothing_from_the_environment(tmp_path):
    jobs = []
    for number in range(2):
        folder = tmp_path / "sweep" / str(number)
        folder.parent.mkdir(exist_ok=True)
        save_runs(folder, [(True, 10)])
        notes = {"overrides": ["key=${oc.env:KEY}"], "from_environment": ["task.token"]}
        (folder / "provenance.json").write_text(json.dumps(notes))
        config = {"task.token": f"secret{number}", "key": "secret", "task.key": "secret"}
        config |= {"task.data": [f"{tmp_path}/my data/{number}.csv"], "task.name": "ALE/Pong"}

        def build_task():
            raise SaneJaxError(f"{tmp_path}/task.py refuses the token secret0.")

        jobs.append(SavedJob(folder, config, build_task))
    page = build_report(tmp_path / "sweep", jobs).save(tmp_path / "sweep")
    text = Contents(page).text + (page.parent / "report" / "outcome.csv").read_text()
    assert "secret" not in text and tmp_path.name not in text and "my data" not in text
    assert "task.data=['1.csv']" in text and "ALE/Pong" in text


def test_an_unfinished_extension_shows_the_budget_that_gave_the_results(tmp_path):
    save_runs(tmp_path, [(False, 48)])
    page = build_report(tmp_path, [SavedJob(tmp_path, {"max_episodes": 7_777})]).save(tmp_path)
    text = Contents(page).text
    assert "max_episodes=48" in text and "7777" not in text and "has not finished since" in text


def test_influence_is_the_path_to_the_choice():
    incoming = np.array([[2.0, -1.0, 9.0]])
    assert influences(incoming, np.array([[1.0, 4.0]]), 2).tolist() == [[6, -3]]
    assert influences(incoming, np.array([[1.0, -4.0, 2.0]]), 2).tolist() == [[-8, 4]]


def test_a_large_network_is_drawn_as_matrices():
    names = [f"input {index}" for index in range(400)]
    wiring = Wiring(names, [], ["output"], np.ones((256, 400)), np.zeros((256, 1)))
    figure, _ = network_figure(wiring)
    assert figure.axes[0].images[0].get_array().shape == (256, 400)
    figure, _ = specialization_figure(wiring, wiring[3:5])
    assert "256 neurons" in figure.axes[1].get_title()
