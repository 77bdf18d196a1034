"""One number for an experiment, by which sweeps and reports rank it. Lower is better."""

import numpy as np

from sane_jax.training.result import Result

OBJECTIVES = ("auto", "episodes", "test_fitness", "test_return", "generalization")
#: Far above any budget, so that neither a small budget nor quick other runs can hide a failure.
UNSOLVED = 1e12


def objective_of(result: Result, objective: str = "auto") -> str:
    """The name of the figure that is ranked. "auto" is the one that the search optimised."""
    if objective == "auto" and result.stops_at_success:
        return "episodes"
    return result.score_name if objective in ("auto", "test_fitness") else objective


def cost(result: Result, objective: str = "auto") -> float:
    """The mean over the runs. One with no score is worse than all others."""
    name, scores = objective_of(result, objective), result.scores
    costs = result.episodes if name == "episodes" else -getattr(result, name)
    if _needs_success(result, objective):
        # Their scores order the failures, which gives a hyperparameter search something to climb.
        failed = UNSOLVED - np.clip(scores, -UNSOLVED / 2, UNSOLVED / 2)
        costs = np.where(result.solved, costs, failed)
    return float(np.where(np.isnan(scores + costs), 2 * UNSOLVED, costs).mean())


def describe_ranking(result: Result, objective: str = "auto") -> str:
    """Words to follow "Ranked by"."""
    first = "fewest unsolved runs, then by " if _needs_success(result, objective) else ""
    return first + objective_of(result, objective)


def _needs_success(result: Result, objective: str) -> bool:
    if objective in ("auto", "test_fitness"):
        return result.seeks_success and result.can_succeed
    return objective != "test_return" or result.can_succeed
