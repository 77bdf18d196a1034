"""Results in words."""

import numpy as np

from sane_jax.training.assessment import Scores
from sane_jax.training.result import Result


def summarize(result: Result) -> str:
    lines = [_outcome(result)]
    if result.has_champion.any():
        search, crowned = result.experiment.search, result.has_champion
        scores = Scores(result.test_return[crowned], result.generalization[crowned])
        steps = search.task.test_steps or int(search.max_steps)
        lines.append(describe_scores(scores, search.task.test_episodes, steps))
        if not search.robust and result.solved.all() and scores.generalization.mean() < 0.5:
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
    mean_return = f"a mean return of {scores.test_return.mean():,.6g}"
    if np.isnan(scores.generalization).all():
        return f"{subject} has {mean_return} on {episodes:,} fresh starts."
    passed = f"{scores.generalization.mean() * episodes:,.{int(several)}f}"
    return (
        f"{subject} succeeds from {passed} of {episodes:,} fresh starts for {steps:,} steps, "
        f"with {mean_return}."
    )


def _outcome(result: Result) -> str:
    solved, episodes, runs = result.solved, result.episodes, len(result.solved)
    effort = f"{episodes.mean():,.0f} episodes ({result.generations.mean():,.0f} generations)"
    if result.experiment.search.robust or not result.experiment.search.stop_at_success:
        spent = f"Trained for {effort}" + (f" in each of {runs:,} runs." if runs > 1 else ".")
        if np.isnan(result.generalization).all():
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
