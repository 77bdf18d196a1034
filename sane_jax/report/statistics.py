"""Confidence intervals, tests and verdicts. Intervals are 95%, and NaNs are left out."""

import enum
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE = 0.95
RESAMPLES = 2_000


class Estimate(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def has_interval(self) -> bool:
        return not (math.isnan(self.low) or math.isnan(self.high))

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(*(factor * each for each in self))


class Sample(NamedTuple):
    """All that a t-test needs, and all that a paper usually gives."""

    mean: float
    deviation: float
    size: int

    @classmethod
    def of(cls, values: "ArrayLike | Sample") -> "Sample":
        if isinstance(values, Sample):
            return values
        kept = finite(values)
        mean = kept.mean() if len(kept) else math.nan
        return cls(float(mean), float(kept.std(ddof=1)) if len(kept) > 1 else math.nan, len(kept))


class Verdict(enum.StrEnum):
    REPRODUCED = "reproduced"
    CLOSE = "within 2x"
    BETTER = "better than published"
    NOT_REPRODUCED = "not reproduced"
    SUPPORTED = "supported"  # of a conjecture
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"


def finite(values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, float).ravel()
    return numbers[np.isfinite(numbers)]


def mean_interval(values: ArrayLike | Sample) -> Estimate:
    """Student's interval. A single value has none."""
    mean, deviation, count = Sample.of(values)
    if count < 2:
        return Estimate(mean)
    margin = stats.t.interval(CONFIDENCE, count - 1)[1] * deviation / math.sqrt(count)
    return Estimate(mean, mean - float(margin), mean + float(margin))


def bootstrap_interval(values: ArrayLike) -> Estimate:
    """The mean with a percentile interval, which suits skewed counts such as episodes."""
    kept = finite(values)
    if len(kept) < 2 or len(kept) > RESAMPLES:  # so many that Student's is as good
        return mean_interval(kept)
    drawn = stats.bootstrap(
        [kept],
        np.mean,
        n_resamples=RESAMPLES,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return Estimate(float(kept.mean()), *map(float, drawn.confidence_interval))


def share_interval(successes: int, count: int) -> Estimate:
    """Clopper and Pearson's exact interval."""
    interval = stats.binomtest(successes, count).proportion_ci()
    return Estimate(successes / count, *map(float, interval))


def correlation(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Pearson's r, with Fisher's interval."""
    pairs = np.array([first, second], float)
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < 4 or not np.ptp(pairs, axis=1).all():
        return Estimate(math.nan)
    r = stats.pearsonr(*pairs)
    return Estimate(float(r.statistic), *map(float, r.confidence_interval()))


def welch_p(first: ArrayLike | Sample, second: ArrayLike | Sample) -> float:
    """The two-sided p-value of a difference in means, or NaN if either has under two values."""
    one, other = Sample.of(first), Sample.of(second)
    if min(one.size, other.size) < 2:
        return math.nan
    if one.deviation == other.deviation == 0:
        return float(one.mean == other.mean)
    return float(stats.ttest_ind_from_stats(*one, *other, equal_var=False).pvalue)


def rank_p(first: ArrayLike, second: ArrayLike) -> float:
    """Mann and Whitney's two-sided p-value. Give unsolved runs as infinity: they rank last."""
    return float(stats.mannwhitneyu(first, second).pvalue)


def shares_p(first: int, first_count: int, second: int, second_count: int) -> float:
    """Fisher's exact two-sided p-value of a difference between two shares."""
    table = [[first, first_count - first], [second, second_count - second]]
    return float(stats.fisher_exact(table).pvalue)


def median_with_unsolved(episodes: ArrayLike, solved: ArrayLike) -> float:
    """Unsolved runs count as slower than all others, so it is NaN unless most were solved."""
    median = float(np.median(np.where(solved, episodes, np.inf)))
    return median if math.isfinite(median) else math.nan


def judge_figure(
    ours: ArrayLike, published: float | Sample, *, lower_is_better: bool | None = True
) -> Verdict:
    """Reproduced if our mean can't be told from the published one at the 5% level.

    `lower_is_better` is None for a figure that is no better either way.
    """
    mean = Sample.of(ours).mean
    if not isinstance(published, Sample):
        published = Sample(published, 0.0, 2)
    p = welch_p(ours, published)
    if math.isnan(p):
        return Verdict.INCONCLUSIVE
    if p >= 1 - CONFIDENCE:
        return Verdict.REPRODUCED
    if (mean < published.mean) == lower_is_better:
        return Verdict.BETTER
    is_close = published.mean / 2 <= mean <= published.mean * 2
    return Verdict.CLOSE if is_close else Verdict.NOT_REPRODUCED


def judge_less(smaller: ArrayLike, larger: ArrayLike) -> Verdict:
    """The verdict on a claim that the first mean is significantly below the second."""
    p = welch_p(smaller, larger)
    if math.isnan(p):
        return Verdict.INCONCLUSIVE
    return judge(p < 1 - CONFIDENCE and Sample.of(smaller).mean < Sample.of(larger).mean)


def judge(holds: bool) -> Verdict:
    return Verdict.REPRODUCED if holds else Verdict.NOT_REPRODUCED
