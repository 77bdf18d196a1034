"""Results in words."""

import numpy as np

from sane_jax import trees
from sane_jax.training.assessment import Scores
from sane_jax.training.result import Result


def summarize(result: Result) -> str:
    lines = [_outcome(result)]
    if result.has_champion.any():
        columns = (getattr(result, name) for name in Scores._fields)
        scores = trees.take(Scores._make(columns), result.has_champion)
        test = result.settings["test_episodes"], result.settings["test_steps"]
        lines.append(describe_scores(scores, *test))
        if result.seeks_success and result.solved.all() and scores.generalization.mean() < 0.5:
            lines.append(
                "The search stops at its first success. goal=robust trains for all starts."
            )
    lines += result.experiment.algorithm.remarks(result.state.search)
    if result.nan_episodes.any():
        lines.append(
            f"Warning: {result.nan_episodes.sum():,} episodes had a NaN or infinite fitness, and "
            "ranked last."
        )
    if not result.has_champion.all():
        lines.append(f"{(~result.has_champion).sum():,} of the runs ended with no champion.")
    seconds = result.seconds
    lines.append(
        f"Took {seconds.total:.2f} s on the {result.device} device: {seconds.compile:.2f} s to "
        f"compile and {seconds.search:.2f} s to search."
    )
    return "\n".join(lines)


def describe_scores(scores: Scores, episodes: int, steps: int) -> str:
    several = len(scores.test_return) > 1
    subject = "On average, a champion" if several else "The champion"
    test_return, fitness = (finite_mean(each) for each in (scores.test_return, scores.test_fitness))
    means = f"a mean return of {test_return:,.6g}"
    if not np.isclose(fitness, test_return, 1e-6, 0, equal_nan=True):
        means += f" and a mean fitness of {fitness:,.6g}"
    text = f"{subject} has {means} on {episodes:,} fresh starts."
    if not np.isnan(scores.generalization).all():
        length = f"{steps:,} step{'s' * (steps != 1)}"
        passed = f"{scores.generalization.mean() * episodes:,.{int(several)}f} of {episodes:,}"
        text = f"{subject} succeeds from {passed} fresh starts for {length}, with {means}."
    if nans := scores.test_nan_episodes.sum():
        text += f" The means leave out {nans:,} test episodes that had no finite fitness."
    return text


def finite_mean(values: np.ndarray) -> float:
    kept = values[np.isfinite(values)]
    return float(kept.mean()) if len(kept) else np.nan


def _outcome(result: Result) -> str:
    solved, episodes, runs = result.solved, result.episodes, len(result.solved)
    generations = round(result.generations.mean())
    plural = "s" * (generations != 1)
    effort = f"{episodes.mean():,.0f} episodes ({generations:,} generation{plural})"
    if not result.stops_at_success:
        spent = f"Trained for {effort}" + (f" in each of {runs:,} runs." if runs > 1 else ".")
        if not result.can_succeed:
            return spent
        return f"{spent} Solved {solved.sum():,} of {runs:,}."
    advice = "Raise max_episodes to search for longer."
    if runs == 1:
        return f"Solved after {effort}." if solved[0] else f"Not solved in {effort}. {advice}"
    if not solved.any():
        return f"Solved none of {runs:,} runs, in {effort} each. {advice}"
    needed = episodes[solved]
    return (
        f"Solved {len(needed):,} of {runs:,} runs, after {needed.mean():,.0f} episodes on average "
        f"(best {needed.min():,}, worst {needed.max():,})."
    )
